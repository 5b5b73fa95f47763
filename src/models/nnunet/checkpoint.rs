//! A PyTorch checkpoint: a zip of one pickle, and a file for each tensor's storage.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use zip::ZipArchive;

use super::pickle::{Id, Object, Pickle};
use super::{damaged, unsupported};
use crate::failure::{AtPath, Failure};
use crate::models::ImportError;

const MAX_PICKLE_BYTES: u64 = 64 << 20;
const MAX_STORAGE_BYTES: u64 = 2 << 30;

pub struct Checkpoint {
    archive: ZipArchive<BufReader<File>>,
    /// The archive's one folder, with its slash.
    prefix: String,
    pickle: Pickle,
    /// The weights that have not been taken yet.
    weights: BTreeMap<String, Id>,
    pub trainer: String,
    pub configuration: String,
    pub mirror_axes: Vec<usize>,
}

pub struct Tensor {
    pub shape: Vec<usize>,
    /// 32-bit floats, little-endian, with the last axis running fastest.
    pub bytes: Vec<u8>,
}

/// Where a tensor's values lie in its storage.
struct Layout<'a> {
    class: &'a str,
    storage: &'a str,
    offset: usize,
    shape: Vec<usize>,
    strides: Vec<usize>,
}

impl Checkpoint {
    pub fn open(path: &Path) -> Result<Self, Failure> {
        let file = BufReader::new(File::open(path).reading(path)?);
        let mut archive = ZipArchive::new(file)
            .map_err(|error| damaged(format!("it is not in PyTorch's zip format: {error}")))?;
        let names = (0..archive.len()).filter_map(|index| {
            Some(String::from_utf8_lossy(archive.by_index_raw(index).ok()?.name_raw()).into_owned())
        });
        let prefix = { names }
            .find_map(|name| name.strip_suffix("data.pkl").map(str::to_owned))
            .ok_or_else(|| damaged("it holds no pickle"))?;
        let pickle = Pickle::read(&read(&mut archive, &format!("{prefix}data.pkl"), MAX_PICKLE_BYTES)?)?;

        let entry = |id, key| {
            pickle
                .entry(id, key)
                .ok_or_else(|| damaged(format!("it has no {key}, so it is not nnU-Net v2's")))
        };
        let text = |id| pickle.text(id).unwrap_or_default().replace(char::is_control, "");
        // Training on several GPUs, or compiled, wraps the network in these.
        let unwrapped =
            |name: &str| name.trim_start_matches("module.").trim_start_matches("_orig_mod.").to_owned();
        let axes = pickle
            .entry(pickle.root, "inference_allowed_mirroring_axes")
            .map_or(&[][..], |axes| pickle.items(axes));
        Ok(Self {
            weights: pickle
                .entries(entry(pickle.root, "network_weights")?)
                .map(|(name, id)| (unwrapped(name), id))
                .collect(),
            trainer: text(entry(pickle.root, "trainer_name")?),
            configuration: text(entry(entry(pickle.root, "init_args")?, "configuration")?),
            mirror_axes: axes.iter().filter_map(|axis| pickle.count(*axis)).collect(),
            archive,
            prefix,
            pickle,
        })
    }

    pub fn has(&self, name: &str) -> bool {
        self.weights.contains_key(name)
    }

    pub fn untaken(&self) -> impl Iterator<Item = &str> {
        self.weights.keys().map(String::as_str)
    }

    pub fn take(&mut self, name: &str) -> Result<Tensor, ImportError> {
        let id = self
            .weights
            .remove(name)
            .ok_or_else(|| unsupported(format!("its weights lack {name}, which its plans call for")))?;
        let layout = layout(&self.pickle, id).ok_or_else(|| damaged(format!("{name} is not a tensor")))?;
        if layout.class != "torch.FloatStorage" {
            return Err(unsupported(format!("{name} is kept in a {}, not in 32-bit floats", layout.class)));
        }
        let storage =
            read(&mut self.archive, &format!("{}data/{}", self.prefix, layout.storage), MAX_STORAGE_BYTES)?;
        let values = gather(storage.as_chunks().0, &layout)
            .ok_or_else(|| damaged(format!("{name} reaches beyond its storage")))?;
        Ok(Tensor { shape: layout.shape, bytes: values.into_flattened() })
    }
}

fn read(archive: &mut ZipArchive<BufReader<File>>, name: &str, limit: u64) -> Result<Vec<u8>, ImportError> {
    let mut bytes = Vec::new();
    let entry = archive.by_name(name).map_err(|error| damaged(format!("{name:?}: {error}")))?;
    entry.take(limit).read_to_end(&mut bytes).map_err(|error| damaged(format!("{name:?}: {error}")))?;
    Ok(bytes)
}

/// From the arguments of `torch._utils._rebuild_tensor_v2`, perhaps wrapped as a parameter.
fn layout(pickle: &Pickle, id: Id) -> Option<Layout<'_>> {
    let arguments_of = |id, wanted: &str| match pickle.get(id) {
        Object::Call { function, arguments } if pickle.text(*function)?.ends_with(wanted) => {
            Some(pickle.items(*arguments))
        }
        _ => None,
    };
    let tensor =
        arguments_of(id, "_rebuild_parameter").and_then(|arguments| arguments.first().copied()).unwrap_or(id);
    let &[storage, offset, shape, strides, ..] = arguments_of(tensor, "_rebuild_tensor_v2")? else {
        return None;
    };
    let Object::Persistent(reference) = pickle.get(storage) else {
        return None;
    };
    let &[_, class, storage, ..] = pickle.items(*reference) else {
        return None;
    };
    let counts = |id| pickle.items(id).iter().map(|item| pickle.count(*item)).collect::<Option<Vec<_>>>();
    let layout = Layout {
        class: pickle.text(class)?,
        storage: pickle.text(storage)?,
        offset: pickle.count(offset)?,
        shape: counts(shape)?,
        strides: counts(strides)?,
    };
    (layout.shape.len() == layout.strides.len() && layout.shape.len() <= 5).then_some(layout)
}

/// A channels-last network stores its weights in another order than their axes'.
fn gather(storage: &[[u8; 4]], layout: &Layout) -> Option<Vec<[u8; 4]>> {
    let count = layout.shape.iter().try_fold(1usize, |count, size| count.checked_mul(*size))?;
    if count == 0 || count > storage.len() {
        return None;
    }
    let mut offsets = vec![layout.offset];
    for (size, stride) in layout.shape.iter().zip(&layout.strides) {
        offsets = offsets
            .into_iter()
            .flat_map(|start| {
                (0..*size).map(move |index| start.saturating_add(index.saturating_mul(*stride)))
            })
            .collect();
    }
    offsets.into_iter().map(|offset| storage.get(offset).copied()).collect()
}
