//! Finished planes of logits, interpolated back to the PET's voxels as they become available.

use glam::{DAffine3, DVec3};
use rayon::prelude::*;

use super::scores;
use crate::models::Output;
use crate::volume::{Corners, Grid, TIE, lerp};

pub struct Restorer {
    /// One plane of the model's grid.
    plane: Grid,
    planes: usize,
    target: Grid,
    to_model: DAffine3,
    /// The axis along which the nearest voxel is taken.
    coarse_axis: Option<usize>,
    /// The planes that some voxel still needs, and the first one's index.
    held: Vec<Vec<f32>>,
    first: usize,
    /// If set, voxels among certain background are skipped.
    skipping: Option<Output>,
}

impl Restorer {
    pub fn new(model: Grid, target: Grid, coarse_axis: Option<usize>, skipping: Option<Output>) -> Self {
        Self {
            plane: Grid { size: model.size.with_z(1), ..model },
            planes: model.size.z as usize,
            target,
            to_model: target.to_indices_of(&model),
            coarse_axis,
            held: Vec::new(),
            first: 0,
            skipping,
        }
    }

    /// Takes the next plane, and says how many are now held.
    pub fn push(&mut self, plane: Vec<f32>) -> usize {
        self.held.push(plane);
        self.held.len()
    }

    /// Gives `write` the logits and the `width` outputs of each voxel that lies between the planes
    /// held. The last plane is kept for the voxels beyond it.
    pub fn flush<T: Send>(
        &mut self,
        outputs: &mut [T],
        width: usize,
        write: impl Fn(usize, &[f32], &mut [T]) + Sync,
    ) {
        let Some(classes) = self.held.first().map(|plane| plane.len() / self.plane.len()) else {
            return;
        };
        let last = self.first + self.held.len() - 1;
        let low = if self.first == 0 { -0.5 } else { self.first as f64 };
        let high = if last + 1 == self.planes { last as f64 + 0.5 } else { last as f64 };
        let (columns, along) = (self.target.size.x as usize, self.to_model.matrix3.x_axis);
        let doubts: Option<Vec<_>> = (self.skipping).map(|output| {
            self.held.par_iter().map(|plane| scores::doubts(output, plane, self.plane.len())).collect()
        });
        let rows = outputs.par_chunks_mut(columns * width).enumerate();
        rows.for_each_with(vec![0.0; classes], |logits, (row, outputs)| {
            let start = self.to_model.transform_point3(self.target.voxel(row * columns).as_dvec3());
            let end_z = start.z + along.z * (columns - 1) as f64;
            if start.z.max(end_z) < low - TIE || start.z.min(end_z) > high + TIE {
                return;
            }
            for (x, output) in outputs.chunks_mut(width).enumerate() {
                let at = start + along * x as f64;
                if (low..high).contains(&at.z) && self.interpolate(at, doubts.as_deref(), logits).is_some() {
                    write(row * columns + x, logits, output);
                }
            }
        });
        self.held.drain(..self.held.len() - usize::from(last + 1 < self.planes));
        self.first = last;
    }

    fn interpolate(&self, mut at: DVec3, doubts: Option<&[Vec<bool>]>, logits: &mut [f32]) -> Option<()> {
        if let Some(axis) = self.coarse_axis {
            at[axis] = (at[axis] + 0.5 + TIE).floor();
        }
        let corners = Corners::around(&self.plane, at.with_z(0.0))?;
        let z = (at.z - self.first as f64).clamp(0.0, (self.held.len() - 1) as f64);
        let (below, share) = (z as usize, (z - (z as usize) as f64) as f32);
        let planes = [below, (below + 1).min(self.held.len() - 1)];
        if doubts
            .is_some_and(|doubts| planes.iter().all(|plane| corners.in_slice(&doubts[*plane]) == [false; 4]))
        {
            return None;
        }
        let [below, above] = planes.map(|index| self.held[index].chunks(self.plane.len()));
        for (logit, (below, above)) in logits.iter_mut().zip(below.zip(above)) {
            *logit = lerp(corners.interpolate_in_slice(below), corners.interpolate_in_slice(above), share);
        }
        Some(())
    }
}
