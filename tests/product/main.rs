//! Tests that need no outside program. One binary, since each would link the whole product.

mod command_line;
mod configuration;
mod contours;
mod datasets;
mod fixtures;
mod geometry;
mod manual;
mod measurements;
mod node;
mod pixels;
mod recipes;
mod selection;
mod suv;
mod tiling;
