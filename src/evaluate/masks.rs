//! A file's structures, whatever its format, and the grid on which two files are compared.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::{Path, PathBuf};

use itertools::{Itertools, iproduct};

use super::contours::Contours;
use super::{EvaluationError, seg};
use crate::dicom::{Attributes, DicomFile, tags, uids};
use crate::failure::{AtPath, Failure};
use crate::results::{REPORT_FILE, Report};
use crate::volume::{Grid, MAX_VOXELS, Region, TIE, Voxel, nifti};

pub struct Structure {
    /// Its value in a label map, or its segment or region number.
    pub number: u32,
    pub name: Option<String>,
    pub shape: Shape,
}

pub enum Shape {
    Voxels(Region),
    Contours(Contours),
}

#[derive(Default)]
pub struct MaskFile {
    pub path: PathBuf,
    pub structures: Vec<Structure>,
    /// Only a label map says how far it reaches.
    pub extent: Option<Grid>,
    /// A label map whose values have no names can only be matched by number.
    pub is_nameless: bool,
    frame_of_reference: Option<String>,
}

impl MaskFile {
    pub fn read(path: Option<&Path>) -> Result<Self, Failure> {
        let Some(path) = path else {
            return Ok(Self::default());
        };
        let name = path.to_string_lossy().to_ascii_lowercase();
        if name.ends_with(".nii") || name.ends_with(".nii.gz") {
            return Self::read_label_map(path);
        }
        let refused = |why: String| EvaluationError::NotAMask(path.to_owned(), why);
        let parsed =
            DicomFile::read(path).reading(path)?.and_then(|file| Ok((file.dataset()?, file.syntax()?)));
        let (dataset, syntax) = parsed.map_err(|error| refused(error.to_string()))?;
        let structures = match dataset.text(tags::SOP_CLASS_UID) {
            Some(uids::RT_STRUCTURE_SET_STORAGE) => Contours::read_all(&dataset),
            _ if dataset.text(tags::MODALITY) == Some("SEG") => seg::read(&dataset, syntax),
            _ => Err("it is another kind of DICOM object".into()),
        };
        let frame = dataset.item(tags::REFERENCED_FRAME_OF_REFERENCE_SEQUENCE).unwrap_or(&dataset);
        Ok(Self {
            path: path.to_owned(),
            structures: structures.map_err(refused)?,
            extent: None,
            is_nameless: false,
            frame_of_reference: frame.text(tags::FRAME_OF_REFERENCE_UID).map(str::to_owned),
        })
    }

    fn read_label_map(path: &Path) -> Result<Self, Failure> {
        let (map, mut voxels) = (nifti::read(path)?, BTreeMap::<u32, Vec<Voxel>>::new());
        for (offset, value) in map.values().iter().enumerate().filter(|(_, value)| **value != 0.0) {
            if !(1.0..=65535.0).contains(value) || value.fract() != 0.0 {
                return Err(EvaluationError::NotAMask(
                    path.to_owned(),
                    format!("it holds the value {value}"),
                )
                .into());
            }
            voxels.entry(*value as u32).or_default().push(map.grid().voxel(offset));
        }
        let names = names_beside(path)?;
        let structures = voxels.into_iter().filter_map(|(number, voxels)| {
            Some(Structure {
                number,
                name: names.get(&number).cloned(),
                shape: Shape::Voxels(Region::new(*map.grid(), voxels)?),
            })
        });
        Ok(Self {
            path: path.to_owned(),
            structures: structures.collect(),
            extent: Some(*map.grid()),
            is_nameless: names.is_empty(),
            frame_of_reference: None,
        })
    }

    /// The union of the structures at these positions, on `grid`.
    pub fn region(&self, positions: &[usize], grid: &Grid) -> Option<Region> {
        let regions = positions.iter().filter_map(|position| match &self.structures[*position].shape {
            Shape::Voxels(region) => nearest(region, grid),
            Shape::Contours(contours) => nearest(&contours.fill(grid)?, grid),
        });
        Region::union(&regions.collect_vec())
    }

    fn lattice(&self) -> Option<Grid> {
        self.extent.or_else(|| match &self.structures.first()?.shape {
            Shape::Voxels(region) => Some(*region.grid()),
            Shape::Contours(_) => None,
        })
    }

    fn corners(&self) -> Vec<glam::DVec3> {
        let corners = self.structures.iter().flat_map(|structure| match &structure.shape {
            Shape::Voxels(region) => region.boxed().0.grid().corners().collect_vec(),
            Shape::Contours(contours) => contours.own_grid().corners().collect_vec(),
        });
        corners.collect()
    }
}

/// The names of a label map's values, from the report that `segment` wrote with it or from an
/// nnU-Net data set's description.
fn names_beside(map: &Path) -> Result<HashMap<u32, String>, Failure> {
    #[derive(serde::Deserialize)]
    struct Description {
        labels: HashMap<String, serde_json::Value>,
    }
    let found = [REPORT_FILE, "dataset.json", "../dataset.json"].map(|name| map.with_file_name(name));
    let Some(path) = found.iter().find(|path| path.exists()) else {
        return Ok(HashMap::new());
    };
    let text = fs::read_to_string(path).reading(path)?;
    let text = text.trim_start_matches('\u{feff}');
    if path.ends_with(REPORT_FILE) {
        let recipes = serde_json::from_str::<Report>(text).reading(path)?.recipes;
        let recipe = recipes.into_iter().find(|recipe| map.ends_with(format!("{}.nii.gz", recipe.name)));
        return Ok((1..).zip(recipe.into_iter().flat_map(|recipe| recipe.labels)).collect());
    }
    // nnU-Net takes numbers as text too. A region lists several values, and names none of them.
    let number = |value: serde_json::Value| value.as_f64().or_else(|| value.as_str()?.parse().ok());
    let Description { labels } = serde_json::from_str(text).reading(path)?;
    Ok(labels.into_iter().filter_map(|(name, value)| Some((number(value)? as u32, name))).collect())
}

/// The reference's voxels if it has any, else the prediction's. `None` if neither marks anything.
pub fn common_grid(predicted: &MaskFile, reference: &MaskFile) -> Result<Option<Grid>, EvaluationError> {
    let different =
        |why| Err(EvaluationError::DifferentScans(predicted.path.clone(), reference.path.clone(), why));
    if predicted
        .frame_of_reference
        .as_ref()
        .zip(reference.frame_of_reference.as_ref())
        .is_some_and(|(a, b)| a != b)
    {
        return different("their frames of reference differ");
    }
    if let Some(labelled) = reference.extent {
        let (first, last) = labelled.span_of(predicted.extent.unwrap_or(labelled).corners());
        let meet = first.cmplt(labelled.size).all() && last.cmpge(Voxel::ZERO).all();
        return if meet { Ok(Some(labelled)) } else { different("their images do not overlap") };
    }
    let drawn = || {
        reference.structures.iter().chain(&predicted.structures).find_map(|structure| {
            match &structure.shape {
                Shape::Contours(contours) => Some(contours.own_grid()),
                Shape::Voxels(_) => None,
            }
        })
    };
    let corners = [predicted.corners(), reference.corners()].concat();
    let Some(lattice) =
        reference.lattice().or(predicted.lattice()).or_else(drawn).filter(|_| !corners.is_empty())
    else {
        return Ok(None);
    };
    let (first, last) = lattice.span_of(corners.into_iter());
    match (last.as_dvec3() - first.as_dvec3() + 1.0).element_product() > 8.0 * MAX_VOXELS as f64 {
        true => different("they lie metres apart"),
        false => Ok(Some(lattice.window(first, last - first + 1))),
    }
}

/// The voxels of `grid` whose centres lie in `region`.
fn nearest(region: &Region, grid: &Grid) -> Option<Region> {
    if region.grid() == grid {
        return Some(region.clone());
    }
    let mask = region.boxed().0;
    let ((first, last), to_mask) = (grid.bounds_of(mask.grid()), grid.to_indices_of(mask.grid()));
    let voxels =
        iproduct!(first.z..=last.z, first.y..=last.y, first.x..=last.x).map(|(z, y, x)| Voxel::new(x, y, z));
    let source = |voxel: &Voxel| (to_mask.transform_point3(voxel.as_dvec3()) + 0.5 + TIE).floor().as_ivec3();
    Region::new(*grid, voxels.filter(|voxel| mask.get(source(voxel)) == Some(true)))
}
