//! Unpacks the few files of a results archive that an import reads.

use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::path::Path;

use super::ImportError;
use crate::failure::{AtPath, Failure};
use crate::progress::Progress;

/// Twice the largest published archive, unpacked.
const MAX_BYTES: u64 = 16 << 30;

/// Refuses the whole archive if any of its paths would leave `folder`. Links are never made.
pub fn unpack(
    archive: &Path,
    folder: &Path,
    is_wanted: impl Fn(&Path) -> bool,
    progress: Progress,
) -> Result<(), Failure> {
    let damaged = |why: &dyn ToString| ImportError::DamagedArchive(archive.to_owned(), why.to_string());
    let mut zip = zip::ZipArchive::new(BufReader::new(File::open(archive).reading(archive)?))
        .map_err(|error| damaged(&error))?;
    // A checkpoint is a zip too, and its index is what is found where the archive's own is cut off.
    if zip.offset() != 0 {
        return Err(damaged(&"its index is missing").into());
    }
    let (mut wanted, mut bytes) = (Vec::new(), 0u64);
    for index in 0..zip.len() {
        let entry = zip.by_index_raw(index).map_err(|error| damaged(&error))?;
        let name = String::from_utf8_lossy(entry.name_raw()).replace('\\', "/");
        if name.starts_with('/') || name.split('/').any(|part| part == "..") {
            return Err(
                ImportError::UnsafeArchive(format!("its entry {name:?} leads out of the archive")).into()
            );
        }
        if entry.is_file() && !name.contains("__MACOSX") && is_wanted(Path::new(&name)) {
            bytes = bytes.saturating_add(entry.size());
            wanted.push((index, folder.join(name)));
        }
    }
    if bytes > MAX_BYTES {
        return Err(ImportError::UnsafeArchive(format!("it unpacks to over {} GiB", MAX_BYTES >> 30)).into());
    }
    for (done, (index, path)) in wanted.iter().enumerate() {
        progress("unpacking", done, wanted.len());
        let entry = zip.by_index(*index).map_err(|error| damaged(&error))?;
        path.parent().map_or(Ok(()), fs::create_dir_all).writing(path)?;
        // One byte more than is declared, so that the end is reached and the checksum is checked.
        let size = entry.size();
        match io::copy(&mut entry.take(size + 1), &mut File::create(path).writing(path)?) {
            Ok(copied) if copied == size => {}
            Ok(_) => return Err(damaged(&"an entry is not the size that it declares").into()),
            Err(error) if error.raw_os_error().is_none() => return Err(damaged(&error).into()),
            Err(error) => return Ok(Err(error).writing(path)?),
        }
    }
    Ok(())
}
