//! What each step does, as functions of masks and images.

pub mod masks;
pub mod threshold;
