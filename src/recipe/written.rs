//! A recipe as its file has it. docs/recipes.md describes each key.

use std::num::NonZeroUsize;

use glam::DVec3;
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RecipeFile {
    pub name: String,
    #[serde(default)]
    pub tracers: Vec<String>,
    #[serde(default)]
    pub not_assessed: Vec<String>,
    pub steps: Vec<Named>,
}

#[derive(Deserialize)]
pub struct Named {
    pub name: String,
    #[serde(flatten)]
    pub step: Written,
}

#[derive(Deserialize)]
#[serde(tag = "do", rename_all = "snake_case", deny_unknown_fields)]
pub enum Written {
    Crop {
        size_mm: DVec3,
    },
    Predict {
        model: String,
        mask: Option<String>,
        within: Option<String>,
    },
    Average {
        from: Vec<String>,
    },
    Gate {
        models: Vec<String>,
        threshold: f32,
    },
    Classify {
        from: String,
        labels: Option<Vec<String>>,
        gate: Option<String>,
    },
    Threshold {
        suv: Option<f32>,
        liver: Option<String>,
        share_of_max: Option<f32>,
        except: Option<String>,
    },
    Merge {
        from: Vec<String>,
    },
    Intersect {
        from: [String; 2],
        by: Fusion,
    },
    SplitSides {
        from: String,
        label: String,
    },
    KeepComponents {
        from: String,
        largest: Option<NonZeroUsize>,
        #[serde(default)]
        min_ml: f64,
    },
    ClearEnds {
        from: String,
        slices: u8,
    },
    DropIfSmall {
        from: String,
        voxels: usize,
    },
    KernelDensity {
        from: String,
        model: String,
    },
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Fusion {
    /// The voxels that both mark.
    Voxel,
    /// Each whole part of the first that meets the second.
    Component,
}
