//! Images to a model's input, in nnU-Net's order: turn, crop, normalise, resample.

use glam::{DVec3, IVec3};
use itertools::Itertools;
use rayon::prelude::*;

use crate::models::{Manifest, Normalisation, View};
use crate::volume::{Grid, Interpolation, Region, Taps, Volume, Voxel, resize};

/// Past this ratio of spacings, the coarse axis is not interpolated.
const ANISOTROPY: f64 = 3.0;

/// An image as the scan holds it.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    Real(&'a Volume<f32>),
    Whole(&'a Volume<i16>),
}

impl Source<'_> {
    fn grid(&self) -> &Grid {
        match self {
            Self::Real(volume) => volume.grid(),
            Self::Whole(volume) => volume.grid(),
        }
    }

    /// Reads along the x of `view`, which is the image's own lattice turned, from `start` on.
    fn read_row(&self, view: &Grid, start: Voxel, row: &mut [f32]) {
        let (grid, to_stored) = (self.grid(), view.to_indices_of(self.grid()));
        let first = grid.offset(to_stored.transform_point3(start.as_dvec3()).round().as_ivec3());
        let step = to_stored.matrix3.x_axis.round().dot(DVec3::new(
            1.0,
            grid.size.x.into(),
            grid.slice_len() as f64,
        )) as isize;
        let offsets = (0..).map(|index| first.wrapping_add_signed(step * index));
        match self {
            Self::Real(volume) => {
                row.iter_mut().zip(offsets).for_each(|(value, at)| *value = volume.values()[at])
            }
            Self::Whole(volume) => {
                row.iter_mut().zip(offsets).for_each(|(value, at)| *value = volume.values()[at].into())
            }
        }
    }
}

/// A model's channels, which share a grid, before they are resampled.
pub struct Inputs<'a> {
    manifest: &'a Manifest,
    sources: Vec<Source<'a>>,
    /// The sources' lattice in the model's orientation, cropped if the model asks for that.
    view: Grid,
    /// The same extent at the model's spacing.
    pub resampled: Grid,
    /// Where some channel is not zero, holes included, if a normalisation needs it.
    mask: Option<Volume<bool>>,
}

impl<'a> Inputs<'a> {
    pub fn new(manifest: &'a Manifest, sources: Vec<Source<'a>>, within: Option<Grid>) -> Self {
        let mut view = sources[0].grid().turned_towards(manifest.directions());
        if let Some((first, last)) = within.map(|part| view.bounds_of(&part)) {
            view = view.window(first, last - first + 1);
        }
        let mut mask = None;
        let is_masked =
            manifest.inputs.iter().any(|input| input.normalisation == Normalisation::ZScore { masked: true });
        if manifest.crop_to_nonzero || is_masked {
            let nonzero = nonzero(&sources, &view);
            let bounds =
                super::tiling::bounds(&nonzero, |is_set| is_set).filter(|_| manifest.crop_to_nonzero);
            let (first, last) = bounds.unwrap_or((Voxel::ZERO, view.size - 1));
            view = view.window(first, last - first + 1);
            mask = is_masked
                .then(|| with_holes_filled(&Volume::from_fn(view, |voxel| nonzero.at(voxel + first))));
        }
        let ratio = view.spacing_mm() / wanted_spacing(manifest, &view);
        let size = (ratio * view.size.as_dvec3()).map(f64::round_ties_even).max(DVec3::ONE);
        Self { manifest, sources, resampled: view.resized(size.as_ivec3()), view, mask }
    }

    /// The axis, if any, along which the nearest voxel is taken: on the way in, and on the way back.
    pub fn coarse_axes(&self) -> [Option<usize>; 2] {
        let (own, wanted) = (self.view.spacing_mm(), wanted_spacing(self.manifest, &self.view));
        [[own, wanted], [wanted, own]].map(|spacings| {
            let anisotropic = spacings
                .into_iter()
                .find(|spacing| spacing.max_element() > ANISOTROPY * spacing.min_element() + 1e-6);
            let spacing = anisotropic.filter(|_| self.manifest.nearest_on_coarse_axis)?;
            (0..3).filter(|axis| spacing.max_element() - spacing[*axis] < 1e-6).exactly_one().ok()
        })
    }

    /// Each channel on the part of `resampled` that starts at `first`.
    pub fn channels(&self, first: Voxel, size: IVec3) -> Vec<Volume<f32>> {
        let [coarse, _] = self.coarse_axes();
        let taps = [0, 1, 2].map(|axis| {
            let interpolation =
                if coarse == Some(axis) { Interpolation::Nearest } else { self.manifest.interpolation };
            Taps::new(
                self.view.size[axis],
                self.resampled.size[axis],
                first[axis]..first[axis] + size[axis],
                interpolation,
            )
        });
        let channels = self.sources.iter().zip(&self.manifest.inputs).map(|(source, input)| {
            let normalisation = self.fitted(source, input.normalisation);
            let is_masked = input.normalisation == Normalisation::ZScore { masked: true };
            let read_row = |start: Voxel, row: &mut [f32]| {
                source.read_row(&self.view, start, row);
                normalisation.apply(row);
                if let Some(mask) = self.mask.as_ref().filter(|_| is_masked) {
                    row.iter_mut()
                        .zip(&mask.values()[self.view.offset(start)..])
                        .filter(|(_, inside)| !**inside)
                        .for_each(|(value, _)| *value = 0.0);
                }
            };
            let mut channel = resize(self.resampled.window(first, size), &taps, read_row);
            if self.manifest.interpolation == Interpolation::Cubic && self.view.size != self.resampled.size {
                self.clip_overshoot(&mut channel, coarse.map(|axis| (axis, &taps[axis])), &read_row);
            }
            channel
        });
        channels.collect()
    }

    /// Folds each slice's rows, in parallel.
    fn fold_rows<T: Send>(
        &self,
        read_row: impl Fn(Voxel, &mut [f32]) + Sync,
        empty: impl Fn() -> T + Sync,
        add: impl Fn(&mut T, Voxel, &[f32]) + Sync,
    ) -> Vec<T> {
        let slices = (0..self.view.size.z).into_par_iter().map(|z| {
            let (mut total, mut row) = (empty(), vec![0.0; self.view.size.x as usize]);
            for start in (0..self.view.size.y).map(|y| Voxel::new(0, y, z)) {
                read_row(start, &mut row);
                add(&mut total, start, &row);
            }
            total
        });
        slices.collect()
    }

    /// Puts this image's own statistics into a normalisation that asks for them.
    fn fitted(&self, source: &Source, normalisation: Normalisation) -> Normalisation {
        let mask = match normalisation {
            Normalisation::ZScore { masked } => self.mask.as_ref().filter(|_| masked),
            Normalisation::UnitRange => None,
            fixed => return fixed,
        };
        let add = |moments: &mut Moments, start, row: &[f32]| {
            let counts = |x: &usize| mask.is_none_or(|mask| mask.values()[self.view.offset(start) + x]);
            (0..row.len()).filter(counts).for_each(|x| *moments = moments.and(Moments::of(row[x].into())));
        };
        let slices =
            self.fold_rows(|start, row| source.read_row(&self.view, start, row), || Moments::NONE, add);
        let Moments { count, sum, squares, low, high } = slices.into_iter().fold(Moments::NONE, Moments::and);
        let mean = sum / count.max(1.0);
        let (mean, sd) = match normalisation {
            Normalisation::UnitRange => (low, high - low),
            _ => (mean, (squares / count.max(1.0) - mean * mean).max(0.0).sqrt()),
        };
        Normalisation::Standardise { clip: [f32::MIN, f32::MAX], mean: mean as f32, sd: sd.max(1e-8) as f32 }
    }

    /// Keeps the spline within its input's range: the whole image's, or each coarse slice's.
    fn clip_overshoot(
        &self,
        channel: &mut Volume<f32>,
        coarse: Option<(usize, &Taps)>,
        read_row: &(impl Fn(Voxel, &mut [f32]) + Sync),
    ) {
        let widen =
            |range: &mut [f32; 2], [low, high]: [f32; 2]| *range = [range[0].min(low), range[1].max(high)];
        let part = |voxel: Voxel| coarse.map_or(0, |(axis, _)| voxel[axis] as usize);
        let empty = || vec![[f32::MAX, f32::MIN]; part(self.view.size - 1) + 1];
        let add = |ranges: &mut Vec<_>, start: Voxel, row: &[f32]| {
            (0..).zip(row).for_each(|(x, value)| widen(&mut ranges[part(start.with_x(x))], [*value; 2]));
        };
        let mut ranges = empty();
        for slice in self.fold_rows(read_row, empty, add) {
            ranges.iter_mut().zip(slice).for_each(|(range, other)| widen(range, other));
        }
        let ranges =
            coarse.map_or(ranges.clone(), |(_, taps)| taps.firsts().map(|index| ranges[index]).collect());
        let (grid, columns) = (*channel.grid(), channel.grid().size.x as usize);
        channel.values_mut().par_chunks_mut(columns).enumerate().for_each(|(row, values)| {
            let start = grid.voxel(row * columns);
            for (x, value) in (0..).zip(values) {
                let [low, high] = ranges[part(start.with_x(x))];
                *value = value.max(low).min(high);
            }
        });
    }
}

#[derive(Clone, Copy)]
struct Moments {
    count: f64,
    sum: f64,
    squares: f64,
    low: f64,
    high: f64,
}

impl Moments {
    const NONE: Self = Self { count: 0.0, sum: 0.0, squares: 0.0, low: f64::MAX, high: f64::MIN };

    fn of(value: f64) -> Self {
        Self { count: 1.0, sum: value, squares: value * value, low: value, high: value }
    }

    fn and(self, other: Self) -> Self {
        Self {
            count: self.count + other.count,
            sum: self.sum + other.sum,
            squares: self.squares + other.squares,
            low: self.low.min(other.low),
            high: self.high.max(other.high),
        }
    }
}

/// A spacing of zero keeps the image's own.
fn wanted_spacing(manifest: &Manifest, view: &Grid) -> DVec3 {
    if manifest.view == View::Whole {
        return view.resized(manifest.patch).spacing_mm();
    }
    DVec3::select(manifest.spacing_mm.cmpgt(DVec3::ZERO), manifest.spacing_mm, view.spacing_mm())
}

fn nonzero(sources: &[Source], view: &Grid) -> Volume<bool> {
    let (mut mask, columns) = (Volume::filled(*view, false), view.size.x as usize);
    let rows = mask.values_mut().par_chunks_mut(columns).enumerate();
    rows.for_each_with(vec![0.0; columns], |values, (row, flags)| {
        for source in sources {
            source.read_row(view, view.voxel(row * columns), values);
            flags.iter_mut().zip(&*values).for_each(|(flag, value)| *flag |= *value != 0.0);
        }
    });
    mask
}

/// Everything but what can be reached from the faces of the grid without crossing `mask`.
fn with_holes_filled(mask: &Volume<bool>) -> Volume<bool> {
    let grid = *mask.grid();
    let mut filled = Volume::filled(grid, true);
    let mut frontier = grid
        .voxels()
        .filter(|voxel| voxel.min_element() == 0 || (grid.size - *voxel).min_element() == 1)
        .collect_vec();
    while !frontier.is_empty() {
        frontier.retain(|voxel| {
            let is_outside = mask.get(*voxel) == Some(false) && filled.at(*voxel);
            if is_outside {
                filled.set(*voxel, false);
            }
            is_outside
        });
        frontier =
            frontier.into_iter().cartesian_product(Region::FACES).map(|(voxel, face)| voxel + face).collect();
    }
    filled
}
