//! One C-STORE: success is answered only once the object is on disk and in the database.

use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::Bytes;
use sha2::{Digest, Sha256};
use tokio::task::block_in_place;

use super::{Shared, child};
use crate::dicom::{FileMeta, HEAD_BYTES, MAX_OBJECT_BYTES, ParseError, parse_head};
use crate::dimse::{AeTitle, Association, Command, Context, DimseError, Status};
use crate::failure::Failure;
use crate::jobs::{Arrival, Known, Role};
use crate::scan::ImageError;
use crate::spool::{Draft, SpoolError};
use crate::study::{Header, Modality};

/// A database that hangs must not hang the scanner.
const RECORD_TIMEOUT: Duration = Duration::from_secs(90);

/// An object on its way to the spool. Only its head is ever held in memory.
struct Upload {
    header: Header,
    draft: Draft,
    digest: Sha256,
    /// The last piece is hashed while the disk syncs.
    unhashed: Bytes,
}

/// Reads the object that follows `command`. The inner error is the status to refuse it with.
pub async fn receive(
    node: &Shared,
    association: &mut Association,
    context: &Context,
    command: &Command,
    sender: &AeTitle,
) -> Result<Result<Header, Status>, DimseError> {
    let (mut head, mut is_last) = association.receive_piece(context).await?;
    while !is_last && head.len() < HEAD_BYTES {
        let piece;
        (piece, is_last) = association.receive_piece(context).await?;
        head.extend(piece);
    }
    let mut size = head.len();
    let mut upload = block_in_place(|| Upload::begin(node, context, head.into(), is_last));
    while !is_last {
        let piece;
        (piece, is_last) = association.receive_piece(context).await?;
        size += piece.len();
        if size > MAX_OBJECT_BYTES {
            drop(upload);
            let why = format!("the object is refused: {}", ParseError::TooLarge);
            association.respond(context, command, &Status::new(Status::OUT_OF_RESOURCES, &why)).await?;
            return Err(DimseError::ProtocolViolation(why));
        }
        upload = upload.and_then(|upload| block_in_place(|| upload.append(node, piece.into())));
    }
    let upload = match upload {
        Ok(upload) => upload,
        Err(status) => return Ok(Err(status)),
    };
    Ok(match tokio::time::timeout(RECORD_TIMEOUT, upload.commit(node, sender)).await {
        Ok(outcome) => outcome.map_err(|failure| cannot_store(node, &failure)),
        Err(_) => {
            Err(Status::new(Status::OUT_OF_RESOURCES, "the database does not answer; send again later"))
        }
    })
}

fn cannot_store(node: &Shared, failure: &Failure) -> Status {
    tracing::error!("cannot store: {failure}");
    if SpoolError::caused(failure) {
        node.set_spool_fault(Some(failure.clone()));
    }
    node.receiving_paused.store(true, Ordering::Relaxed);
    Status::new(Status::OUT_OF_RESOURCES, format!("{}: send again later", failure.code))
}

impl Upload {
    fn begin(node: &Shared, context: &Context, head: Bytes, is_whole: bool) -> Result<Self, Status> {
        let dataset = parse_head(head.clone(), context.syntax(), is_whole);
        let dataset = dataset
            .map_err(|error| Status::new(Status::CANNOT_UNDERSTAND, format!("not valid DICOM: {error}")))?;
        let header =
            Header::read(&dataset).map_err(|error| Status::new(Status::DOES_NOT_MATCH_CLASS, error))?;
        let meta = FileMeta {
            sop_class: header.sop_class.clone(),
            sop_uid: header.sop_uid.clone(),
            transfer_syntax: context.transfer_syntax.clone(),
        };
        let draft =
            node.spool.begin().and_then(|mut draft| Ok(draft.write(&meta.to_bytes()).map(|()| draft)?));
        let draft = draft.map_err(|failure| cannot_store(node, &failure))?;
        Self { header, draft, digest: Sha256::new(), unhashed: Bytes::new() }.append(node, head)
    }

    fn append(mut self, node: &Shared, bytes: Bytes) -> Result<Self, Status> {
        let written = node.check_space().and_then(|()| Ok(self.draft.write(&bytes)?));
        written.map_err(|failure| cannot_store(node, &failure))?;
        self.digest.update(std::mem::replace(&mut self.unhashed, bytes));
        Ok(self)
    }

    async fn commit(self, node: &Shared, sender: &AeTitle) -> Result<Header, Failure> {
        let Self { header, mut draft, digest, unhashed } = self;
        let looking_up = async {
            let digest = digest.chain_update(unhashed).finalize();
            Ok((digest, node.database.known(&header, &digest).await?))
        };
        let ((), (digest, known)) = tokio::try_join!(biased; node.spool.prepare(&mut draft), looking_up)?;
        let forwarding = node.config.destinations.iter().filter(|destination| destination.forward_source);
        let forward_to: Vec<_> = forwarding.map(|destination| destination.name.clone()).collect();
        let (mut known, mut kept) = (Some(known), None);
        // Another pass is needed only if another association brought the same UID meanwhile.
        loop {
            let known = match known.take() {
                Some(known) => known,
                None => node.database.known(&header, &digest).await?,
            };
            let (role, conflict) = match known {
                Known::OwnResult | Known::Identical => break,
                Known::Nothing => (Role::Used, None),
                Known::Earlier { id, spool_key: None, header: earlier }
                    if earlier.planes == header.planes && earlier.patient == header.patient =>
                {
                    let key = *kept.insert(node.spool.keep(&mut draft).await?);
                    match node.database.restore(id, key, &digest).await? {
                        true => return Ok(header),
                        false => continue,
                    }
                }
                Known::Earlier { .. } if header.series.modality == Modality::Other => (Role::SetAside, None),
                Known::Earlier { spool_key: None, .. } => (Role::Conflict, Some(unlike_purged(&header))),
                Known::Earlier { spool_key: Some(key), .. } => {
                    let earlier = node.spool.files(&[key]).await?;
                    match child::compare(&header.sop_uid, &earlier.paths[0], draft.path()).await? {
                        None => break,
                        difference => (Role::Conflict, difference),
                    }
                }
            };
            let arrival = Arrival {
                header: &header,
                digest: &digest,
                // Kept even if recording fails: that may have committed all the same.
                spool_key: *kept.insert(node.spool.keep(&mut draft).await?),
                sender: sender.as_str(),
                role,
                conflict: conflict.as_ref(),
                forward_to: if role == Role::Used { &forward_to } else { &[] },
            };
            if node.database.record(&arrival).await? {
                return Ok(header);
            }
        }
        node.spool.remove(kept.as_slice()).await?;
        Ok(header)
    }
}

fn unlike_purged(header: &Header) -> Failure {
    let (first, second) = ("a copy that has been purged".into(), "this one".into());
    ImageError::ConflictingCopies { uid: header.sop_uid.clone(), what: "patient or geometry", first, second }
        .into()
}
