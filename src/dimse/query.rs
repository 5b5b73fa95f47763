//! Study Root C-FIND and C-MOVE (PS3.4 C), as their user.

use std::time::Duration;

use super::{AeTitle, Association, Command, DimseError, Operation, Status, violation};
use crate::dicom::{DataSet, tags, uids};

pub const FIND: &str = uids::STUDY_ROOT_QUERY_RETRIEVE_INFORMATION_MODEL_FIND;
pub const MOVE: &str = uids::STUDY_ROOT_QUERY_RETRIEVE_INFORMATION_MODEL_MOVE;
const MAX_MATCHES: usize = 200_000;
/// A PACS may say nothing while it fetches a study from slow storage and sends all of it.
const MOVE_TIMEOUT: Duration = Duration::from_hours(1);

impl Association {
    pub async fn find_studies(&mut self, keys: DataSet) -> Result<Vec<DataSet>, DimseError> {
        let keys = keys.with(tags::QUERY_RETRIEVE_LEVEL, "STUDY");
        self.request(Command::request(Operation::Find, FIND), Some(&keys)).await?;
        let mut matches = Vec::new();
        while matches.len() <= MAX_MATCHES {
            match self.response().await? {
                (status, _, study) if status.is_pending() => matches.push(study),
                // A warning here means that the list was cut short, which is no answer.
                (status, ..) if status.is_success() => return Ok(matches),
                (status, ..) => return Err(DimseError::PeerRefused(status)),
            }
        }
        Err(violation(format!("it found over {MAX_MATCHES} studies")))
    }

    /// Has the peer send a whole study to `destination`.
    pub async fn move_study(&mut self, study_uid: &str, destination: &AeTitle) -> Result<(), DimseError> {
        let keys = DataSet::new()
            .with(tags::QUERY_RETRIEVE_LEVEL, "STUDY")
            .with(tags::STUDY_INSTANCE_UID, study_uid);
        let command = Command::request(Operation::Move, MOVE)
            .changed(|command| command.with(tags::MOVE_DESTINATION, destination.as_str()));
        self.set_timeout(MOVE_TIMEOUT);
        self.request(command, Some(&keys)).await?;
        loop {
            let (status, response, _) = self.response().await?;
            match response.field(tags::NUMBER_OF_FAILED_SUBOPERATIONS).unwrap_or_default() {
                _ if status.is_pending() => {}
                0 => return status.into_result(),
                failed => {
                    return Err(DimseError::PeerRefused(Status::new(
                        status.code,
                        format!("{failed} object(s) were not sent"),
                    )));
                }
            }
        }
    }
}
