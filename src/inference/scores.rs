//! What a voxel's logits mean.

use crate::models::Output;

/// With this lead in its logit, the background is over 400 times as likely as any class, which is
/// below what a stored probability resolves. A third of a scan leads by only 6 to 9.
const CERTAIN: f32 = 6.0;
/// Keeps every lead that matters above zero, where a union starts.
const LEAD_OFFSET: f32 = 20.0;

/// For each of a plane's `voxels`, whether it may be anything but background.
pub fn doubts(output: Output, logits: &[f32], voxels: usize) -> Vec<bool> {
    let mut classes = logits.chunks(voxels);
    let zeros = vec![0.0; voxels];
    let background = if output == Output::Classes { classes.next().unwrap_or(&zeros) } else { &zeros };
    let mut doubts = vec![false; voxels];
    for class in classes {
        let leads = background.iter().zip(class).map(|(background, class)| background - class);
        doubts.iter_mut().zip(leads).for_each(|(doubt, lead)| *doubt |= lead < CERTAIN);
    }
    doubts
}

/// Scores in which a class is above the background only where it leads all others. The highest of
/// several windows' scores therefore marks the union of what they mark.
pub fn leads(logits: &[f32], voxels: usize) -> Vec<f32> {
    let (mut first, mut second) = (vec![f32::MIN; voxels], vec![f32::MIN; voxels]);
    for class in logits.chunks(voxels) {
        for ((first, second), logit) in first.iter_mut().zip(&mut second).zip(class) {
            (*first, *second) = (first.max(*logit), second.max(first.min(*logit)));
        }
    }
    let mut leads = Vec::with_capacity(logits.len());
    leads.resize(voxels, LEAD_OFFSET);
    for class in logits.chunks(voxels).skip(1) {
        let rivals = class.iter().zip(&first).zip(&second);
        leads.extend(rivals.map(|((logit, first), second)| {
            LEAD_OFFSET + logit - if logit == first { second } else { first }
        }));
    }
    leads
}

/// The voxel's class and that class's probability in 255ths, from its logits. Class 0 is the
/// background, whose probability is not worked out.
pub fn classify_logits(output: Output, logits: &[f32]) -> [u8; 2] {
    match winner(output, logits, 0.0) {
        None => [0, 0],
        Some((class, logit)) => {
            let probability = match output {
                Output::Classes => 1.0 / logits.iter().map(|other| (other - logit).exp()).sum::<f32>(),
                Output::Regions => sigmoid(logit),
            };
            [class, in_255ths(probability)]
        }
    }
}

/// `sums` lack the background's share from each model that was certain of it.
pub fn classify_probabilities(output: Output, sums: &mut [f32]) -> [u8; 2] {
    if output == Output::Classes {
        sums[0] = 1.0 - sums[1..].iter().sum::<f32>();
    }
    winner(output, sums, 0.5).map_or([0, 0], |(class, probability)| [class, in_255ths(probability)])
}

pub fn add_probabilities(output: Output, logits: &[f32], sums: &mut [f32], weight: f32) {
    let peak = logits.iter().copied().fold(f32::MIN, f32::max);
    let total: f32 = logits.iter().map(|logit| (logit - peak).exp()).sum();
    for (sum, logit) in sums.iter_mut().zip(logits) {
        *sum +=
            weight * if output == Output::Classes { (logit - peak).exp() / total } else { sigmoid(*logit) };
    }
}

/// Of classes, the first with the highest score. Of regions, the last above `even`, counted from 1.
fn winner(output: Output, scores: &[f32], even: f32) -> Option<(u8, f32)> {
    match output {
        Output::Classes => {
            let best = scores
                .iter()
                .copied()
                .enumerate()
                .reduce(|best, next| if next.1 > best.1 { next } else { best });
            best.filter(|(class, _)| *class > 0).map(|(class, score)| (class as u8, score))
        }
        Output::Regions => {
            scores.iter().rposition(|score| *score > even).map(|head| (head as u8 + 1, scores[head]))
        }
    }
}

pub fn sigmoid(logit: f32) -> f32 {
    1.0 / (1.0 + (-logit).exp())
}

fn in_255ths(probability: f32) -> u8 {
    (probability * 255.0 + 0.5).max(1.0) as u8
}
