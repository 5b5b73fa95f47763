//! Reads an RT Structure Set's regions, and fills their contours.

use glam::{DVec3, IVec3};
use itertools::Itertools;

use super::masks::{Shape, Structure};
use crate::dicom::{Attributes, Charset, DataSet, tags};
use crate::volume::{Grid, Region, Voxel};

/// Contours closer than this lie on one slice.
const SAME_SLICE_MM: f64 = 0.05;
/// No scan has slices farther apart, so a wider gap lies between two parts.
const WIDEST_SLICE_MM: f64 = 10.0;
/// Where neither file has voxels, contours are filled with pixels of this size.
const PIXEL_MM: f64 = 1.0;
const FARTHEST_MM: f64 = 5000.0;

type Polygon = Vec<DVec3>;

pub struct Contours {
    normal: DVec3,
    /// `None` if no two contours in the file lie on neighbouring slices.
    thickness_mm: Option<f64>,
    /// Each slice's height along the normal, rising, with its polygons.
    slices: Vec<(f64, Vec<Polygon>)>,
}

impl Contours {
    pub fn read_all(dataset: &DataSet) -> Result<Vec<Structure>, String> {
        let regions = dataset.items(tags::ROI_CONTOUR_SEQUENCE).iter().map(|region| {
            let closed = region.items(tags::CONTOUR_SEQUENCE).iter().filter(|contour| {
                contour.term(tags::CONTOUR_GEOMETRIC_TYPE).is_some_and(|kind| kind.starts_with("CLOSED"))
            });
            Some((
                region.number(tags::REFERENCED_ROI_NUMBER)?,
                closed.map(polygon).collect::<Option<Vec<_>>>()?,
            ))
        });
        let regions: Vec<_> =
            regions.collect::<Option<_>>().ok_or("a contour's points are not numbers within 5 m")?;
        let polygons = || regions.iter().flat_map(|(_, polygons)| polygons);
        let largest =
            polygons().map(|polygon| area(polygon)).max_by(|a, b| a.length().total_cmp(&b.length()));
        let Some(normal) = largest.and_then(DVec3::try_normalize) else {
            return Ok(Vec::new());
        };
        let height = |polygon: &Polygon| polygon[0].dot(normal);
        if polygons()
            .any(|polygon| polygon.iter().any(|point| (point.dot(normal) - height(polygon)).abs() > 0.5))
        {
            return Err("its contours do not lie in parallel planes".into());
        }
        let gaps = polygons().map(height).sorted_by(f64::total_cmp).tuple_windows().map(|(a, b)| b - a);
        let gaps = gaps.filter(|gap| (4.0 * SAME_SLICE_MM..=WIDEST_SLICE_MM).contains(gap)).collect_vec();
        // Positions are rounded, so the mean of the smallest gaps is better than the least one.
        let least = gaps.iter().copied().fold(f64::MAX, f64::min);
        let single = gaps.into_iter().filter(|gap| *gap < 1.2 * least).collect_vec();
        let thickness_mm = (!single.is_empty()).then(|| single.iter().sum::<f64>() / single.len() as f64);

        let (charset, names) = (Charset::of(dataset), dataset.items(tags::STRUCTURE_SET_ROI_SEQUENCE));
        let structures =
            regions.into_iter().filter(|(_, polygons)| !polygons.is_empty()).map(|(number, mut polygons)| {
                polygons.sort_by(|a, b| height(a).total_cmp(&height(b)));
                let slices = polygons.chunk_by(|a, b| height(b) - height(a) < SAME_SLICE_MM);
                let slices = slices.map(|slice| (height(&slice[0]), slice.to_vec())).collect();
                let named = names.iter().find(|region| region.number(tags::ROI_NUMBER) == Some(number));
                Structure {
                    number: number as u32,
                    name: Some(named.map(|region| charset.text(region, tags::ROI_NAME)).unwrap_or_default()),
                    shape: Shape::Contours(Self { normal, thickness_mm, slices }),
                }
            });
        Ok(structures.collect())
    }

    /// A grid around the contours, whose slices are theirs.
    pub fn own_grid(&self) -> Grid {
        let across = DVec3::AXES
            .into_iter()
            .min_by(|a, b| a.dot(self.normal).abs().total_cmp(&b.dot(self.normal).abs()));
        let across = across.unwrap_or(DVec3::X).reject_from(self.normal).normalize();
        let steps = [
            across * PIXEL_MM,
            self.normal.cross(across) * PIXEL_MM,
            self.normal * self.thickness_mm.unwrap_or(PIXEL_MM),
        ];
        self.window_of(&Grid::new(IVec3::ONE, self.normal * self.slices[0].0, steps))
    }

    fn window_of(&self, lattice: &Grid) -> Grid {
        let reach = self.normal * self.thickness_mm.unwrap_or_default() / 2.0;
        let points = self.slices.iter().flat_map(|(_, polygons)| polygons).flatten();
        let (first, last) = lattice.span_of(points.flat_map(|point| [point - reach, point + reach]));
        lattice.window(first, last - first + 1)
    }

    /// The voxels whose centres lie inside an odd number of the nearest slice's polygons. They are
    /// those of `wanted`, if its slices are parallel to the contours.
    pub fn fill(&self, wanted: &Grid) -> Option<Region> {
        let own = self.own_grid();
        let turned = wanted.turned_towards([0, 1, 2].map(|axis| own.step(axis).normalize()));
        let is_parallel = turned.step(2).normalize().cross(self.normal).length() < 1e-3;
        let grid = if is_parallel { self.window_of(&turned) } else { own };
        let (to_index, reach) = (
            grid.to_patient.inverse(),
            self.thickness_mm.unwrap_or(grid.spacing_mm().z) / 2.0 + SAME_SLICE_MM,
        );
        let voxels = (0..grid.size.z).flat_map(|z| {
            let distance =
                |slice: &&(f64, _)| (slice.0 - grid.position(Voxel::new(0, 0, z)).dot(self.normal)).abs();
            let nearest = self
                .slices
                .iter()
                .filter(|slice| distance(slice) <= reach)
                .min_by(|a, b| distance(a).total_cmp(&distance(b)));
            let mut crossings = vec![Vec::new(); grid.size.y as usize];
            for polygon in nearest.iter().flat_map(|(_, polygons)| polygons) {
                for (a, b) in
                    polygon.iter().map(|point| to_index.transform_point3(*point)).circular_tuple_windows()
                {
                    for y in
                        (a.y.min(b.y).ceil() as i32).max(0)..(a.y.max(b.y).ceil() as i32).min(grid.size.y)
                    {
                        crossings[y as usize].push(a.x + (f64::from(y) - a.y) / (b.y - a.y) * (b.x - a.x));
                    }
                }
            }
            (0..).zip(crossings).flat_map(move |(y, xs)| {
                let runs = xs.into_iter().sorted_by(f64::total_cmp).tuples();
                runs.flat_map(move |(from, to)| {
                    (from.ceil() as i32..to.ceil() as i32).map(move |x| Voxel::new(x, y, z))
                })
            })
        });
        Region::new(grid, voxels)
    }
}

fn polygon(contour: &DataSet) -> Option<Polygon> {
    let number = |text: &str| text.trim().parse().ok().filter(|mm: &f64| mm.abs() < FARTHEST_MM);
    let numbers: Vec<_> = contour.text(tags::CONTOUR_DATA)?.split('\\').map(number).collect::<Option<_>>()?;
    let (points, rest) = numbers.as_chunks();
    rest.is_empty().then(|| points.iter().copied().map(DVec3::from_array).collect())
}

/// Twice the area, along the polygon's normal.
fn area(polygon: &[DVec3]) -> DVec3 {
    polygon.iter().circular_tuple_windows().map(|(a, b)| (a - polygon[0]).cross(b - polygon[0])).sum()
}
