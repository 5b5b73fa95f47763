//! C-STORE as the sender.

use itertools::Itertools;

use super::{Association, Command, DimseError, Proposal, Status};
use crate::dicom::{Attributes, DicomFile, FileMeta, Syntax, tags, uids};

const PLAIN_SYNTAXES: [(&str, Syntax); 2] = [
    (uids::EXPLICIT_VR_LITTLE_ENDIAN, Syntax::Explicit),
    (uids::IMPLICIT_VR_LITTLE_ENDIAN, Syntax::Implicit),
];

impl Proposal {
    /// Each file's own syntax, then the plain ones that an uncompressed file can be rewritten in.
    pub fn for_files<'a>(files: impl Iterator<Item = &'a FileMeta> + Clone) -> Vec<Self> {
        let proposal = |meta: &FileMeta, syntax: &str| Self {
            sop_class: meta.sop_class.clone(),
            transfer_syntax: syntax.into(),
        };
        let own = files.clone().map(|meta| proposal(meta, &meta.transfer_syntax));
        let rewritable = files.filter(|meta| is_rewritable(meta)).cartesian_product(PLAIN_SYNTAXES);
        own.chain(rewritable.map(|(meta, (syntax, _))| proposal(meta, syntax))).unique().collect()
    }
}

fn is_rewritable(meta: &FileMeta) -> bool {
    !matches!(Syntax::from_uid(&meta.transfer_syntax), None | Some(Syntax::Encapsulated(_)))
}

impl Association {
    /// Sends the file's own bytes if the peer takes its syntax, and returns the peer's status.
    pub async fn store(&mut self, file: &DicomFile) -> Result<Status, DimseError> {
        let FileMeta { sop_class, sop_uid, transfer_syntax } = &file.meta;
        let (context, body) = match self.context(sop_class, transfer_syntax) {
            Ok(context) => (context, file.body.clone()),
            Err(refused) => {
                let plain = PLAIN_SYNTAXES
                    .into_iter()
                    .find_map(|(uid, syntax)| Some((self.context(sop_class, uid).ok()?, syntax)));
                plain
                    .and_then(|(context, syntax)| Some((context, rewritten(file, syntax)?.body)))
                    .ok_or(refused)?
            }
        };
        self.begin(&context, Command::store(sop_class, sop_uid), true).await?;
        // A deflated stream may be odd, and a message may not (PS3.5 A.5).
        let padded = (body.len() % 2 == 1).then(|| [&body[..], &[0]].concat());
        self.send_piece(&context, padded.as_deref().unwrap_or(&body), true).await?;
        Ok(self.response().await?.0)
    }
}

fn rewritten(file: &DicomFile, syntax: Syntax) -> Option<DicomFile> {
    let dataset = file.dataset().ok().filter(|_| is_rewritable(&file.meta))?;
    // Implicit VR does not say which attributes of a signed image are signed.
    let would_guess =
        file.syntax() == Ok(Syntax::Implicit) && dataset.count(tags::PIXEL_REPRESENTATION).is_some();
    (!would_guess).then(|| DicomFile::new(&dataset, syntax))
}
