//! Delivery by C-STORE.

use std::path::PathBuf;

use itertools::Itertools;

use super::{Verdict, read_file};
use crate::dicom::FileMeta;
use crate::dimse::{Client, DimseError, Peer, Proposal};
use crate::failure::Failure;
use crate::progress::Progress;

/// Each kind of file takes up to three of an association's 128 contexts.
const KINDS_PER_ASSOCIATION: usize = 42;

/// A verdict on each file, in order. One that is refused does not stop the others.
pub async fn store_files(
    client: &Client,
    peer: &Peer,
    paths: &[PathBuf],
    progress: Progress<'_>,
) -> Vec<Verdict> {
    let mut verdicts = vec![Verdict::Stored { warning: None }; paths.len()];
    let mut readable = Vec::new();
    for (index, path) in paths.iter().enumerate() {
        match read_file(path) {
            Ok(file) => readable.push((index, file.meta)),
            Err(failure) => verdicts[index] = Verdict::Rejected(failure),
        }
    }
    let kind = |meta: &FileMeta| (meta.sop_class.clone(), meta.transfer_syntax.clone());
    let kinds = readable.iter().map(|(_, meta)| kind(meta)).unique().collect_vec();
    let mut done = 0;
    for kinds in kinds.chunks(KINDS_PER_ASSOCIATION) {
        let files = readable.iter().filter(|(_, meta)| kinds.contains(&kind(meta))).collect_vec();
        let proposals = Proposal::for_files(files.iter().map(|(_, meta)| meta));
        let mut association = client.open(peer, &proposals).await.map_err(Failure::from);
        for (index, _) in files {
            progress("sending", done, paths.len());
            done += 1;
            verdicts[*index] = match (&mut association, read_file(&paths[*index])) {
                (Err(failure), _) => Verdict::TryLater(failure.clone()),
                (_, Err(failure)) => Verdict::Rejected(failure),
                (Ok(open), Ok(file)) => match open.store(&file).await {
                    Ok(status) => status.into(),
                    Err(error @ DimseError::NoPresentationContext(..)) => Verdict::Rejected(error.into()),
                    Err(error) => {
                        let failure = Failure::from(error);
                        association = Err(failure.clone());
                        Verdict::TryLater(failure)
                    }
                },
            };
        }
        if let Ok(association) = association {
            association.release().await;
        }
    }
    verdicts
}
