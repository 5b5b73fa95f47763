//! Class probabilities on a model's grid, and the way back to the PET's.

use rayon::prelude::*;

use crate::volume::{Grid, Volume, resample};

const CHUNK: usize = 4096;

/// One volume for each of at least two classes; class 0 is the background.
#[derive(Clone)]
pub struct Scores {
    classes: Vec<Volume<f32>>,
}

impl Scores {
    pub(super) fn from_logits(mut classes: Vec<Volume<f32>>) -> Self {
        let mut chunks: Vec<Vec<&mut [f32]>> = Vec::new();
        for class in &mut classes {
            let parts = class.values_mut().chunks_mut(CHUNK);
            chunks.resize_with(parts.len(), Vec::new);
            chunks.iter_mut().zip(parts).for_each(|(chunk, part)| chunk.push(part));
        }
        chunks.par_iter_mut().for_each(|chunk| softmax(chunk));
        Self { classes }
    }

    /// The mean of `first` and `others`, on the grid of `first`.
    pub fn average(first: &Scores, others: &[&Scores]) -> Self {
        let mut mean = first.clone();
        let count = (others.len() + 1) as f32;
        for (index, class) in mean.classes.iter_mut().enumerate() {
            for theirs in others.iter().filter_map(|other| other.classes.get(index)) {
                let theirs = resample(theirs, *class.grid(), f32::from(index == 0));
                class.values_mut().iter_mut().zip(theirs.values()).for_each(|(sum, value)| *sum += value);
            }
            class.values_mut().iter_mut().for_each(|sum| *sum /= count);
        }
        mean
    }

    /// Each voxel's likeliest class, and that class's probability in 255ths.
    pub fn classify(&self, target: Grid) -> Volume<[u8; 2]> {
        let background = &self.classes[0];
        Volume::sampled(target, background.grid(), [0, u8::MAX], |corners| {
            let mut best = (0, corners.interpolate(background.values()));
            // Past one half, no other class can do better.
            for (class, scores) in self.classes.iter().enumerate().skip(1) {
                if best.1 > 0.5 {
                    break;
                }
                let score = corners.interpolate(scores.values());
                if score > best.1 {
                    best = (class, score);
                }
            }
            [best.0 as u8, (best.1 * 255.0 + 0.5).max(1.0) as u8]
        })
    }
}

fn softmax(classes: &mut [&mut [f32]]) {
    let (mut peaks, mut totals) = ([f32::MIN; CHUNK], [0.0; CHUNK]);
    for class in classes.iter() {
        peaks.iter_mut().zip(class.iter()).for_each(|(peak, logit)| *peak = peak.max(*logit));
    }
    for class in classes.iter_mut() {
        for ((value, peak), total) in class.iter_mut().zip(peaks).zip(&mut totals) {
            // Nearly every voxel is certain, and the exponential is the costly part.
            *value = match *value - peak {
                0.0 => 1.0,
                ..-12.0 => 0.0,
                below_peak => below_peak.exp(),
            };
            *total += *value;
        }
    }
    for class in classes {
        class.iter_mut().zip(totals).for_each(|(value, total)| *value /= total);
    }
}
