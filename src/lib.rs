//! A DICOM node that segments and measures PET/CT. docs/architecture.md explains the layers.

pub mod admin;
pub mod cli;
pub mod config;
pub mod deliver;
pub mod dicom;
pub mod dimse;
pub mod evaluate;
pub mod failure;
pub mod inference;
pub mod jobs;
pub mod measure;
pub mod models;
pub mod node;
pub mod pipeline;
pub mod progress;
pub mod recipe;
pub mod results;
pub mod scan;
pub mod simulation;
pub mod spool;
pub mod study;
pub mod volume;
pub mod web;
