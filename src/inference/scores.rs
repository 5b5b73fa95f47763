//! What a voxel's logits mean.

use crate::models::Output;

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

pub fn classify_probabilities(output: Output, probabilities: &[f32]) -> [u8; 2] {
    winner(output, probabilities, 0.5).map_or([0, 0], |(class, probability)| [class, in_255ths(probability)])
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

fn sigmoid(logit: f32) -> f32 {
    1.0 / (1.0 + (-logit).exp())
}

fn in_255ths(probability: f32) -> u8 {
    (probability * 255.0 + 0.5).max(1.0) as u8
}
