//! An nnU-Net v2 results folder to one ONNX file and a manifest, without Python.

mod checkpoint;
mod dataset;
mod graph;
mod network;
pub mod pickle;
mod plans;

use std::fs;
use std::path::{Path, PathBuf};

use glam::{DVec3, IVec3};
use itertools::Itertools;
use serde::de::DeserializeOwned;

use super::{ImportError, Manifest, Options};
use crate::failure::{AtPath, Failure};
use crate::progress::Progress;
use crate::study::files_under;
use checkpoint::Checkpoint;
use dataset::Dataset;
use graph::Graph;
use plans::Plans;

const CHECKPOINT_FILE: &str = "checkpoint_final.pth";

fn unsupported(what: impl ToString) -> ImportError {
    ImportError::ModelUnsupported(what.to_string())
}

fn damaged(what: impl ToString) -> ImportError {
    ImportError::DamagedCheckpoint(what.to_string())
}

/// The fold that a checkpoint's path belongs to: a number, or `all`.
fn fold_of(checkpoint: &Path) -> Option<&str> {
    checkpoint
        .ends_with(CHECKPOINT_FILE)
        .then_some(checkpoint.parent()?.file_name()?.to_str()?.strip_prefix("fold_")?)
}

/// Whether an import would read this file of an archive.
pub fn is_read(path: &Path, options: &Options) -> bool {
    let is_wanted =
        |fold: &str| options.folds.is_empty() || options.folds.iter().any(|wanted| wanted == fold);
    path.ends_with("plans.json") || path.ends_with("dataset.json") || fold_of(path).is_some_and(is_wanted)
}

/// Writes the network to `onnx`. The notes say what was assumed or dropped.
pub fn import(
    source: &Path,
    onnx: &Path,
    options: &Options,
    progress: Progress,
) -> Result<(Manifest, Vec<String>), Failure> {
    let (folder, folds) = locate(source, options)?;
    let (plans, dataset): (Plans, Dataset) =
        (read_json(&folder.join("plans.json"))?, read_json(&folder.join("dataset.json"))?);
    let first = Checkpoint::open(&folds[0])?;
    let configuration = plans.configuration(&first.configuration)?;
    let (architecture, (output, heads, labels)) = (configuration.architecture()?, dataset.labels()?);
    let mut notes = Vec::new();
    let inputs = dataset.channels(&plans, &configuration, &options.channels)?;
    notes.push(format!(
        "Channels: {}; change them with --channels",
        inputs.iter().map(|input| input.image).join(", ")
    ));
    if !first.trainer.starts_with("nnUNetTrainer") {
        notes.push(format!(
            "Trainer {} is not nnU-Net's own: its network was taken to be the one in the plans",
            first.trainer
        ));
    }

    // nnU-Net lists axes from the tensor's first to its last, and a 2D model leaves out the first.
    let (mut spacing_mm, mut patch, mut mirror) = (DVec3::ZERO, IVec3::ONE, [false; 3]);
    let dimensions = configuration.patch_size.len();
    for (axis, (size, mm)) in configuration.patch_size.iter().zip(&configuration.spacing).rev().enumerate() {
        (patch[axis], spacing_mm[axis]) = ((*size).into(), *mm);
        mirror[axis] = !options.no_mirror && first.mirror_axes.contains(&(dimensions - 1 - axis));
    }
    let mut graph = Graph::new(inputs.len(), &configuration.patch_size);
    for (index, path) in folds.iter().enumerate() {
        progress("converting folds", index, folds.len());
        let dropped = network::add_fold(&mut graph, &architecture, Checkpoint::open(path)?, heads)?;
        notes.extend(
            dropped.into_iter().filter(|_| index == 0).map(|head| format!("Dropped the extra head {head}")),
        );
    }
    notes.push(format!("Folds: {}", folds.iter().filter_map(|path| fold_of(path)).join(", ")));
    fs::write(onnx, graph.into_onnx()?).writing(onnx)?;

    let (interpolation, nearest_on_coarse_axis) = configuration.resampling()?;
    let manifest = Manifest {
        orientation: plans.orientation(options.orientation.as_deref(), &mut notes)?,
        spacing_mm,
        patch,
        interpolation,
        nearest_on_coarse_axis,
        crop_to_nonzero: true,
        align: glam::IVec3::ONE,
        whole_field: !plans.spans_a_body(),
        mirror,
        output,
        labels,
        ..Manifest::plain(&options.name, inputs)
    };
    Ok((manifest, notes))
}

/// The one results folder below `source`, and the checkpoints to use: at least one.
fn locate(source: &Path, options: &Options) -> Result<(PathBuf, Vec<PathBuf>), Failure> {
    let checkpoints = files_under(source)?.into_iter().filter(|path| fold_of(path).is_some());
    let by_folder =
        checkpoints.filter_map(|path| Some((path.parent()?.parent()?.to_owned(), path))).into_group_map();
    let relative = |folder: &Path| folder.strip_prefix(source).unwrap_or(folder).display().to_string();
    let mut found =
        by_folder.into_iter().filter(|(folder, _)| folder.join("plans.json").exists()).sorted().collect_vec();
    let names = found.iter().map(|(folder, _)| relative(folder)).join(", ");
    if let Some(wanted) = &options.configuration {
        let is_exact = found.iter().any(|(folder, _)| relative(folder).ends_with(wanted));
        found.retain(|(folder, _)| {
            if is_exact { relative(folder).ends_with(wanted) } else { relative(folder).contains(wanted) }
        });
    }
    let no_such_fold = |fold: &str| {
        ImportError::ImportAmbiguous(format!("there is no checkpoint for fold {fold}; check --folds"))
    };
    let (folder, mut folds) = match found.into_iter().exactly_one() {
        Ok(found) => found,
        Err(_) if names.is_empty() && !options.folds.is_empty() => {
            return Err(no_such_fold(&options.folds.join(", ")).into());
        }
        Err(_) if names.is_empty() => return Err(ImportError::NotAModel(source.to_owned()).into()),
        Err(_) => {
            return Err(ImportError::ImportAmbiguous(format!(
                "choose one with --configuration, from {names}"
            ))
            .into());
        }
    };
    if let Some(absent) =
        options.folds.iter().find(|wanted| !folds.iter().any(|path| fold_of(path) == Some(wanted)))
    {
        return Err(no_such_fold(absent).into());
    }
    // As in nnU-Net, the fold of all the data does not join the numbered ones unless it is asked for.
    let has_numbered = folds.iter().any(|path| fold_of(path) != Some("all"));
    folds.retain(|path| {
        is_read(path, options) && !(options.folds.is_empty() && has_numbered && fold_of(path) == Some("all"))
    });
    Ok((folder, folds))
}

fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T, Failure> {
    let name = path.file_name().unwrap_or_default().display();
    Ok(serde_json::from_slice(&fs::read(path).reading(path)?)
        .map_err(|error| damaged(format!("{name}: {error}")))?)
}
