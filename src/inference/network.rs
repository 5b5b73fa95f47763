//! One model's session: its checks, its batches, and the memory that tiles pass through.

use itertools::Itertools;
use ort::memory::{AllocationDevice, Allocator, AllocatorType, MemoryInfo, MemoryType};
use ort::session::Session;
use ort::value::{Outlet, Tensor};

use super::InferenceError;
use crate::models::{Manifest, Output};

pub struct Network {
    session: Session,
    /// The most tiles to run at once. It shrinks when a batch does not fit in memory.
    pub batch: usize,
    /// The GPU whose pinned memory tiles pass through, which it can read with no second copy.
    gpu: Option<i32>,
    /// The number of output channels, once it is known.
    pub classes: Option<usize>,
}

fn shape(outlet: &Outlet) -> Option<Vec<i64>> {
    Some(outlet.dtype().tensor_shape()?.to_vec())
}

impl Network {
    pub fn new(session: Session, batch: usize, gpu: Option<i32>) -> Self {
        let stated =
            session.outputs().first().and_then(shape).and_then(|shape| usize::try_from(*shape.get(1)?).ok());
        Self { session, batch, gpu, classes: stated.filter(|classes| (1..=256).contains(classes)) }
    }

    /// Runs whole `tiles`, and gives `read` each one's position among them and its logits.
    pub fn run(
        &mut self,
        manifest: &Manifest,
        tiles: &[f32],
        mut read: impl FnMut(usize, &[f32]),
    ) -> Result<(), InferenceError> {
        let tile_len = manifest.inputs.len() * manifest.patch.element_product() as usize;
        let (count, mut done) = (tiles.len() / tile_len, 0);
        while done < count {
            let batch = self.batch.min(count - done);
            match self.run_batch(
                manifest,
                batch,
                &tiles[done * tile_len..][..batch * tile_len],
                |at, logits| read(done + at, logits),
            ) {
                // A lack of memory has no code of its own, and any other fault comes again for one tile.
                Err(InferenceError::InferenceFailed(..)) if batch > 1 => self.batch = batch / 2,
                outcome => done += outcome.map(|()| batch)?,
            }
        }
        Ok(())
    }

    fn run_batch(
        &mut self,
        manifest: &Manifest,
        batch: usize,
        tiles: &[f32],
        mut read: impl FnMut(usize, &[f32]),
    ) -> Result<(), InferenceError> {
        let name = || manifest.name.clone();
        let failed = |error: ort::Error| InferenceError::InferenceFailed(name(), error.to_string());
        let mismatch = |what: String| InferenceError::ModelMismatch(name(), what);

        let taken = self.session.inputs().iter().filter_map(shape).collect_vec();
        // A 2D network has no axis for the patch's single slice.
        let is_flat = manifest.patch.z == 1 && taken.first().is_some_and(|shape| shape.len() == 4);
        let shape_with = |channels: i64| {
            let sizes = manifest.patch.to_array().into_iter().rev().skip(is_flat.into());
            [batch as i64, channels].into_iter().chain(sizes.map(i64::from)).collect_vec()
        };
        let given = shape_with(manifest.inputs.len() as i64);
        let fits = |shape: &Vec<i64>| {
            shape.len() == given.len()
                && shape.iter().zip(&given).all(|(size, given)| *size < 0 || size == given)
        };
        if !matches!(&taken[..], [shape] if fits(shape)) {
            return Err(mismatch(format!("it takes {taken:?}, not {given:?}")));
        }
        let input_name = self.session.inputs()[0].name().to_owned();
        let output_name = self
            .session
            .outputs()
            .first()
            .ok_or_else(|| mismatch("it has no output".into()))?
            .name()
            .to_owned();

        let memory = |kind| match self.gpu {
            Some(gpu) => MemoryInfo::new(AllocationDevice::CUDA_PINNED, gpu, AllocatorType::Device, kind),
            None => MemoryInfo::new(AllocationDevice::CPU, 0, AllocatorType::Device, MemoryType::Default),
        };
        let allocator = match self.gpu {
            Some(_) => memory(MemoryType::CPUInput).and_then(|pinned| Allocator::new(&self.session, pinned)),
            None => Ok(Allocator::default()),
        };
        let allocator = allocator.map_err(failed)?;
        let bind = || {
            // The tensor must own its data: `ort` deadlocks when it is asked to bind a view.
            let mut input = Tensor::<f32>::new(&allocator, given)?;
            input.extract_tensor_mut().1.copy_from_slice(tiles);
            let mut binding = self.session.create_binding()?;
            binding.bind_input(input_name, &input)?;
            binding.bind_output_to_device(output_name, &memory(MemoryType::CPUOutput)?)?;
            binding.synchronize_inputs().map(|()| binding)
        };
        let binding = bind().map_err(failed)?;
        let outputs = self.session.run_binding(&binding).map_err(failed)?;
        binding.synchronize_outputs().map_err(failed)?;
        let output = outputs.values().next().ok_or_else(|| mismatch("it has no output".into()))?;
        let (shape, logits) = output.try_extract_tensor::<f32>().map_err(failed)?;

        let channels = shape.get(1).copied().unwrap_or_default();
        let last_class = if manifest.output == Output::Regions { channels } else { channels - 1 };
        let labelled = manifest.labels.iter().all(|label| i64::from(label.channel) <= last_class);
        let is_as_stated = self.classes.is_none_or(|classes| classes as i64 == channels);
        match manifest.view.numbers() {
            Some(numbers) if shape[..] != [1, numbers] => {
                return Err(mismatch(format!("it gives {:?}, not [1, {numbers}]", &shape[..])));
            }
            None if shape[..] != shape_with(channels)
                || !labelled
                || !is_as_stated
                || last_class > u8::MAX.into() =>
            {
                return Err(mismatch(format!(
                    "it gives {:?}, not a patch of logits for each label",
                    &shape[..]
                )));
            }
            _ => {}
        }
        if !logits.iter().fold(true, |all, logit| all & logit.is_finite()) {
            return Err(InferenceError::ModelNotFinite(name()));
        }
        self.classes = Some(channels as usize);
        logits.chunks(logits.len() / batch).enumerate().for_each(|(at, logits)| read(at, logits));
        Ok(())
    }
}
