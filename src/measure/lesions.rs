//! Each lesion's figures, and the study's totals.

use glam::{DVec3, Vec3};
use itertools::Itertools;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::sphere::Sphere;
use super::{Uptake, rounded, rounded_position};
use crate::volume::{Region, Volume};

const ONE_ML_RADIUS_MM: f64 = 6.203_504_909;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lesion {
    #[serde(flatten)]
    pub uptake: Uptake,
    pub suv_peak: f64,
    pub glycolysis_g: f64,
    pub centroid_mm: DVec3,
    pub hottest_mm: DVec3,
    /// `None` if no organ was marked.
    pub site: Option<Site>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Site {
    pub organ: String,
    pub inside: bool,
    /// From the lesion's centroid to the organ; zero if inside.
    pub distance_mm: f64,
}

impl std::fmt::Display for Site {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self.inside {
            true => write!(f, "in {}", self.organ),
            false => write!(f, "{:.0} mm from {}", self.distance_mm, self.organ),
        }
    }
}

struct Organ<'a> {
    name: &'a str,
    region: &'a Region,
    surface_mm: Vec<Vec3>,
}

pub struct LesionMeter<'a> {
    suv: &'a Volume<f32>,
    peak: Sphere,
    organs: Vec<Organ<'a>>,
}

impl<'a> LesionMeter<'a> {
    pub fn new(suv: &'a Volume<f32>, organs: &[(&'a str, &'a Region)]) -> Self {
        let organs = organs.par_iter().map(|&(name, region)| {
            let surface_mm =
                region.surface().into_iter().map(|voxel| suv.grid().position(voxel).as_vec3()).collect();
            Organ { name, region, surface_mm }
        });
        Self { suv, peak: Sphere::new(suv.grid(), ONE_ML_RADIUS_MM), organs: organs.collect() }
    }

    pub fn measure(&self, region: &Region) -> Lesion {
        let (suv, voxels) = (self.suv, region.voxels());
        let hottest = voxels
            .iter()
            .fold(voxels[0], |best, voxel| if suv.at(*voxel) > suv.at(best) { *voxel } else { best });
        let peaks = voxels.par_iter().with_min_len(512).map(|voxel| self.peak.mean_and_sd(suv, *voxel).0);
        Lesion {
            uptake: Uptake::of(region, suv),
            suv_peak: rounded(peaks.reduce(|| f64::MIN, f64::max)),
            glycolysis_g: rounded(
                voxels.iter().map(|voxel| f64::from(suv.at(*voxel))).sum::<f64>() * suv.grid().voxel_ml(),
            ),
            centroid_mm: rounded_position(region.centroid()),
            hottest_mm: rounded_position(suv.grid().position(hottest)),
            site: self.site(region),
        }
    }

    /// A model that gives each voxel one label leaves a lesion as a hole in its organ, so the
    /// lesion's surroundings decide.
    fn site(&self, region: &Region) -> Option<Site> {
        let neighbours =
            region.surface().into_iter().cartesian_product(Region::FACES).map(|(voxel, face)| voxel + face);
        let rim = Region::new(*region.grid(), neighbours.filter(|voxel| !region.contains(*voxel)));
        let rim = rim.as_ref().map_or(&[][..], Region::voxels);
        let surrounds = |organ: &&Organ| {
            2 * rim.iter().filter(|voxel| organ.region.contains(**voxel)).count() > rim.len()
        };
        if let Some(organ) = self.organs.iter().find(surrounds) {
            return Some(Site { organ: organ.name.to_owned(), inside: true, distance_mm: 0.0 });
        }
        let centroid = region.centroid().as_vec3();
        let distances = self.organs.iter().map(|organ| {
            (
                organ,
                organ
                    .surface_mm
                    .iter()
                    .map(|point| point.distance_squared(centroid))
                    .fold(f32::MAX, f32::min)
                    .sqrt(),
            )
        });
        let (organ, distance) = distances.min_by(|(_, a), (_, b)| a.total_cmp(b))?;
        Some(Site {
            organ: organ.name.to_owned(),
            inside: false,
            distance_mm: (f64::from(distance) * 10.0).round() / 10.0,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Burden {
    pub lesion_count: usize,
    pub total_volume_ml: f64,
    pub total_glycolysis_g: f64,
    /// Between the centroids of the two lesions farthest apart.
    pub max_distance_mm: Option<f64>,
}

impl Burden {
    pub fn of(lesions: &[Lesion]) -> Self {
        let farthest = lesions.par_iter().enumerate().filter_map(|(index, lesion)| {
            lesions[..index]
                .iter()
                .map(|other| other.centroid_mm.distance_squared(lesion.centroid_mm))
                .reduce(f64::max)
        });
        let total = |figure: fn(&Lesion) -> f64| {
            rounded(lesions.iter().map(figure).fold(0.0, |sum, value| sum + value))
        };
        Self {
            lesion_count: lesions.len(),
            total_volume_ml: total(|lesion| lesion.uptake.volume_ml),
            total_glycolysis_g: total(|lesion| lesion.glycolysis_g),
            max_distance_mm: farthest.reduce_with(f64::max).map(|squared| rounded(squared.sqrt())),
        }
    }
}
