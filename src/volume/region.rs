//! Sets of voxels, kept as lists so that work on a lesion costs the lesion's size.

use glam::{DVec3, IVec3};
use itertools::{Itertools, iproduct};

use super::{Grid, Volume, Voxel};

/// A non-empty set of one grid's voxels, in storage order.
#[derive(Clone, Debug, PartialEq)]
pub struct Region {
    grid: Grid,
    voxels: Vec<Voxel>,
}

impl Region {
    pub const FACES: [IVec3; 6] = [IVec3::X, IVec3::NEG_X, IVec3::Y, IVec3::NEG_Y, IVec3::Z, IVec3::NEG_Z];

    pub fn new(grid: Grid, voxels: impl IntoIterator<Item = Voxel>) -> Option<Self> {
        let mut voxels: Vec<_> = voxels.into_iter().filter(|voxel| grid.contains(*voxel)).collect();
        voxels.sort_by_key(|voxel| grid.offset(*voxel));
        voxels.dedup();
        (!voxels.is_empty()).then_some(Self { grid, voxels })
    }

    /// The voxels whose value is `wanted`.
    pub fn of<T: Copy>(volume: &Volume<T>, wanted: impl Fn(T) -> bool) -> Option<Self> {
        let offsets = volume.values().iter().positions(|value| wanted(*value));
        Self::new(*volume.grid(), offsets.map(|offset| volume.grid().voxel(offset)))
    }

    pub fn union<'a>(parts: impl IntoIterator<Item = &'a Region>) -> Option<Self> {
        let mut parts = parts.into_iter().peekable();
        let grid = parts.peek()?.grid;
        Self::new(grid, parts.flat_map(|part| part.voxels.iter().copied()))
    }

    pub fn filter(&self, keep: impl Fn(Voxel) -> bool) -> Option<Self> {
        Self::new(self.grid, self.voxels.iter().copied().filter(|voxel| keep(*voxel)))
    }

    pub fn grid(&self) -> &Grid {
        &self.grid
    }

    pub fn voxels(&self) -> &[Voxel] {
        &self.voxels
    }

    pub fn contains(&self, voxel: Voxel) -> bool {
        let order = |voxel: &Voxel| (voxel.z, voxel.y, voxel.x);
        self.voxels.binary_search_by_key(&order(&voxel), order).is_ok()
    }

    /// How many voxels it shares with `other`.
    pub fn overlap(&self, other: &Region) -> usize {
        let (few, many) = if self.voxels.len() < other.voxels.len() { (self, other) } else { (other, self) };
        few.voxels.iter().filter(|voxel| many.contains(**voxel)).count()
    }

    pub fn slice(&self, z: i32) -> &[Voxel] {
        let from = |z| self.voxels.partition_point(|voxel| voxel.z < z);
        &self.voxels[from(z)..from(z.saturating_add(1))]
    }

    /// Each occupied slice's index and voxels.
    pub fn slices(&self) -> impl Iterator<Item = (usize, &[Voxel])> {
        self.voxels.chunk_by(|a, b| a.z == b.z).map(|voxels| (voxels[0].z as usize, voxels))
    }

    pub fn volume_ml(&self) -> f64 {
        self.voxels.len() as f64 * self.grid.voxel_ml()
    }

    pub fn centroid(&self) -> DVec3 {
        let sum: DVec3 = self.voxels.iter().map(|voxel| voxel.as_dvec3()).sum();
        self.grid.to_patient.transform_point3(sum / self.voxels.len() as f64)
    }

    /// The region as a mask on its own box with one empty voxel all round, and that box's first
    /// voxel.
    pub fn boxed(&self) -> (Volume<bool>, Voxel) {
        let bounds = (IVec3::MAX, IVec3::MIN);
        let (low, high) = self.voxels.iter().fold(bounds, |(low, high), v| (low.min(*v), high.max(*v)));
        let first = low - 1;
        let mut mask = Volume::filled(self.grid.window(first, high - low + 3), false);
        self.voxels.iter().for_each(|voxel| mask.set(*voxel - first, true));
        (mask, first)
    }

    /// The voxels that have a face on the outside.
    pub fn surface(&self) -> Vec<Voxel> {
        let (mask, first) = self.boxed();
        let exposed = |voxel: &Voxel| Self::FACES.iter().any(|face| !mask.at(*voxel - first + *face));
        self.voxels.iter().copied().filter(exposed).collect()
    }
}

/// The parts of `region` that touch by face, edge or corner, the largest first.
pub fn components(region: &Region) -> Vec<Region> {
    let (mut unvisited, first) = region.boxed();
    let frame = *unvisited.grid();
    let centre = frame.offset(IVec3::ONE) as isize;
    let neighbours: Vec<isize> = iproduct!(0..3, 0..3, 0..3)
        .map(|(x, y, z)| frame.offset(IVec3::new(x, y, z)) as isize - centre)
        .collect();
    let unvisited = unvisited.values_mut();
    let mut parts = Vec::new();
    for seed in region.voxels.iter().map(|voxel| frame.offset(*voxel - first)) {
        if !std::mem::take(&mut unvisited[seed]) {
            continue;
        }
        let (mut members, mut next) = (vec![seed], 0);
        while let Some(&offset) = members.get(next) {
            let around = neighbours.iter().map(|step| offset.wrapping_add_signed(*step));
            members.extend(around.filter(|neighbour| std::mem::take(&mut unvisited[*neighbour])));
            next += 1;
        }
        members.sort_unstable();
        let voxels = members.into_iter().map(|offset| frame.voxel(offset) + first).collect();
        parts.push(Region { grid: region.grid, voxels });
    }
    parts.sort_by_key(|part| std::cmp::Reverse(part.voxels.len()));
    parts
}
