//! Where a volume's voxels lie in the patient.

use glam::{DAffine3, DMat3, DVec3, IVec3};
use itertools::{Itertools, iproduct};

use super::TIE;

/// Column, row and slice.
pub type Voxel = IVec3;

/// A lattice with perpendicular axes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Grid {
    pub size: IVec3,
    /// From a voxel's index to its centre.
    pub to_patient: DAffine3,
}

impl Grid {
    /// `steps` go from one column, row and slice to the next.
    pub fn new(size: IVec3, origin: DVec3, [x, y, z]: [DVec3; 3]) -> Self {
        Self { size, to_patient: DAffine3::from_cols(x, y, z, origin) }
    }

    /// The grid with these steps that is centred on this one and covers it. The same anatomy gets
    /// the same grid however its slices were stored.
    pub fn covering(&self, steps: [DVec3; 3]) -> Self {
        let axes = DMat3::from_cols(steps[0], steps[1], steps[2]);
        let extent = (axes.inverse() * self.to_patient.matrix3).abs() * self.size.as_dvec3();
        // The slack keeps rounding in positions from adding a voxel.
        let size = (extent - 0.01).ceil().max(DVec3::ONE);
        Self::centred(size.as_ivec3(), self.centre(), steps)
    }

    pub fn centred(size: IVec3, centre: DVec3, steps: [DVec3; 3]) -> Self {
        Self::new(size, centre - Self::new(size, DVec3::ZERO, steps).centre(), steps)
    }

    pub fn centre(&self) -> DVec3 {
        self.to_patient.transform_point3((self.size.as_dvec3() - 1.0) / 2.0)
    }

    /// The first and last voxel of this lattice's box around `points`, which may reach outside the grid.
    pub fn span_of(&self, points: impl Iterator<Item = DVec3>) -> (Voxel, Voxel) {
        let to_index = self.to_patient.inverse();
        let indices = points.map(|point| to_index.transform_point3(point));
        let (low, high) =
            indices.fold((DVec3::MAX, DVec3::MIN), |(low, high), at| (low.min(at), high.max(at)));
        ((low + TIE).floor().as_ivec3(), (high - TIE).ceil().as_ivec3())
    }

    /// The first and last of this grid's voxels that `other` spans.
    pub fn bounds_of(&self, other: &Grid) -> (Voxel, Voxel) {
        let (first, last) = self.span_of(other.corners());
        (first.clamp(Voxel::ZERO, self.size - 1), last.clamp(Voxel::ZERO, self.size - 1))
    }

    /// The same voxels, with the axes swapped and reversed to run as nearly as they can along
    /// `directions`.
    pub fn turned_towards(&self, directions: [DVec3; 3]) -> Self {
        let agreement = |axes: &Vec<usize>| -> f64 {
            (0..3).map(|axis| self.step(axes[axis]).normalize().dot(directions[axis]).abs()).sum()
        };
        let axes = (0..3)
            .permutations(3)
            .max_by(|a, b| agreement(a).total_cmp(&agreement(b)))
            .unwrap_or(vec![0, 1, 2]);
        let (mut size, mut first, mut steps) = (IVec3::ZERO, Voxel::ZERO, directions);
        for (axis, &own) in axes.iter().enumerate() {
            (size[axis], steps[axis]) = (self.size[own], self.step(own));
            if steps[axis].dot(directions[axis]) < 0.0 {
                (first[own], steps[axis]) = (size[axis] - 1, -steps[axis]);
            }
        }
        Self::new(size, self.position(first), steps)
    }

    /// The same extent, divided into `size` voxels.
    pub fn resized(&self, size: IVec3) -> Self {
        let scale = self.size.as_dvec3() / size.as_dvec3();
        Self {
            size,
            to_patient: self.to_patient
                * DAffine3::from_translation((scale - 1.0) / 2.0)
                * DAffine3::from_scale(scale),
        }
    }

    /// The part of the lattice that starts at `first`; it may reach outside this grid.
    pub fn window(&self, first: Voxel, size: IVec3) -> Self {
        Self { size, to_patient: self.to_patient * DAffine3::from_translation(first.as_dvec3()) }
    }

    pub fn len(&self) -> usize {
        self.slice_len() * self.size.z as usize
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn slice_len(&self) -> usize {
        self.size.x as usize * self.size.y as usize
    }

    pub fn contains(&self, voxel: Voxel) -> bool {
        voxel.cmpge(IVec3::ZERO).all() && voxel.cmplt(self.size).all()
    }

    pub fn offset(&self, voxel: Voxel) -> usize {
        (voxel.z as usize * self.size.y as usize + voxel.y as usize) * self.size.x as usize + voxel.x as usize
    }

    pub fn voxel(&self, offset: usize) -> Voxel {
        let (columns, in_slice) = (self.size.x as usize, offset % self.slice_len());
        Voxel::new(
            (in_slice % columns) as i32,
            (in_slice / columns) as i32,
            (offset / self.slice_len()) as i32,
        )
    }

    pub fn voxels(&self) -> impl Iterator<Item = Voxel> + use<> {
        iproduct!(0..self.size.z, 0..self.size.y, 0..self.size.x).map(|(z, y, x)| Voxel::new(x, y, z))
    }

    pub fn position(&self, voxel: Voxel) -> DVec3 {
        self.to_patient.transform_point3(voxel.as_dvec3())
    }

    pub fn step(&self, axis: usize) -> DVec3 {
        self.to_patient.matrix3.col(axis)
    }

    pub fn spacing_mm(&self) -> DVec3 {
        DVec3::from_array([0, 1, 2].map(|axis| self.step(axis).length()))
    }

    pub fn voxel_ml(&self) -> f64 {
        self.to_patient.matrix3.determinant().abs() / 1000.0
    }

    /// From this grid's indices to `other`'s.
    pub fn to_indices_of(&self, other: &Grid) -> DAffine3 {
        other.to_patient.inverse() * self.to_patient
    }

    /// The centres of the eight corner voxels.
    pub fn corners(&self) -> impl Iterator<Item = DVec3> + '_ {
        let last = self.size - 1;
        iproduct!([0, last.x], [0, last.y], [0, last.z]).map(|(x, y, z)| self.position(Voxel::new(x, y, z)))
    }
}
