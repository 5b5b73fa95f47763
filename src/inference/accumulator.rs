//! Blended logits for the planes that tiles are still adding to.
//!
//! Only one patch's depth of planes is ever open. A model with a hundred classes can make even
//! those too large, so planes beyond a budget are kept in temporary files.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use rayon::prelude::*;

const MEMORY_BYTES: usize = 512 << 20;

/// Class by class, then row by row.
enum Plane {
    Memory(Vec<f32>),
    Spilt(File),
}

pub struct Accumulator {
    classes: usize,
    plane_len: usize,
    /// The index of the first open plane.
    first: usize,
    open: VecDeque<Plane>,
}

impl Accumulator {
    pub fn new(classes: usize, plane_len: usize) -> Self {
        Self { classes, plane_len, first: 0, open: VecDeque::new() }
    }

    pub fn plane_bytes(&self) -> usize {
        self.classes * self.plane_len * size_of::<f32>()
    }

    /// Gives `add` the `part` of each class of each of `planes`, with the plane's index and the class.
    pub fn add(
        &mut self,
        planes: Range<usize>,
        part: Range<usize>,
        add: impl Fn(usize, usize, &mut [f32]) + Sync,
    ) -> io::Result<()> {
        while self.first + self.open.len() < planes.end {
            let in_memory = self.open.iter().filter(|plane| matches!(plane, Plane::Memory(_))).count();
            self.open.push_back(if (in_memory + 1) * self.plane_bytes() <= MEMORY_BYTES {
                Plane::Memory(vec![0.0; self.classes * self.plane_len])
            } else {
                let file = tempfile::tempfile()?;
                file.set_len(self.plane_bytes() as u64)?;
                Plane::Spilt(file)
            });
        }
        let touched = &mut self.open.make_contiguous()[planes.start - self.first..planes.end - self.first];
        touched.par_iter_mut().zip(planes).try_for_each(|(plane, z)| {
            let mut buffer = Vec::new();
            (0..self.classes).try_for_each(|class| {
                let start = class * self.plane_len + part.start;
                match plane {
                    Plane::Memory(values) => add(z, class, &mut values[start..][..part.len()]),
                    Plane::Spilt(file) => {
                        let at = (start * size_of::<f32>()) as u64;
                        buffer.resize(part.len(), 0.0);
                        file.read_exact_at(bytemuck::cast_slice_mut(&mut buffer), at)?;
                        add(z, class, &mut buffer);
                        file.write_all_at(bytemuck::cast_slice(&buffer), at)?;
                    }
                }
                Ok(())
            })
        })
    }

    /// Closes the first open plane and gives its logits, if its index is below `end`.
    pub fn close_before(&mut self, end: usize) -> io::Result<Option<Vec<f32>>> {
        let Some(plane) = self.open.pop_front_if(|_| self.first < end) else {
            return Ok(None);
        };
        self.first += 1;
        Ok(Some(match plane {
            Plane::Memory(values) => values,
            Plane::Spilt(file) => {
                let mut values = vec![0.0; self.classes * self.plane_len];
                file.read_exact_at(bytemuck::cast_slice_mut(&mut values), 0)?;
                values
            }
        }))
    }
}
