//! Storage Commitment Push Model (PS3.4 J), as its user.

use std::time::Duration;

use super::{Association, Command, DimseError, Operation, Status};
use crate::dicom::{Attributes, DataSet, FileMeta, tags, uids};

pub const SOP_CLASS: &str = uids::STORAGE_COMMITMENT_PUSH_MODEL;
pub const NO_SUCH_OBJECT: u16 = 0x0112;
/// How long to stay for a report on the same association. Most peers call back instead.
const STAY: Duration = Duration::from_millis(500);

/// The peer's answer on which objects it has taken responsibility for.
#[derive(Debug)]
pub struct Report {
    pub transaction_uid: String,
    pub committed: Vec<String>,
    pub failed: Vec<(String, Status)>,
}

impl Report {
    pub fn read(event: &DataSet) -> Self {
        let uid =
            |item: &DataSet| item.text(tags::REFERENCED_SOP_INSTANCE_UID).unwrap_or_default().to_owned();
        let reason = |item: &DataSet| {
            Status::new(
                item.number(tags::FAILURE_REASON).map_or(Status::PROCESSING_FAILURE, |code| code as u16),
                "",
            )
        };
        Self {
            transaction_uid: event.text(tags::TRANSACTION_UID).unwrap_or_default().to_owned(),
            committed: event.items(tags::REFERENCED_SOP_SEQUENCE).iter().map(uid).collect(),
            failed: event
                .items(tags::FAILED_SOP_SEQUENCE)
                .iter()
                .map(|item| (uid(item), reason(item)))
                .collect(),
        }
    }
}

impl Association {
    /// Asks for commitment, and returns the report if it comes at once on this association.
    pub async fn request_commitment(
        &mut self,
        transaction_uid: &str,
        objects: &[FileMeta],
    ) -> Result<Option<Report>, DimseError> {
        let references = objects.iter().map(|object| {
            DataSet::new()
                .with(tags::REFERENCED_SOP_CLASS_UID, &object.sop_class)
                .with(tags::REFERENCED_SOP_INSTANCE_UID, &object.sop_uid)
        });
        let attributes = DataSet::new()
            .with(tags::TRANSACTION_UID, transaction_uid)
            .with_items(tags::REFERENCED_SOP_SEQUENCE, references);
        let command = Command::request(Operation::Action, SOP_CLASS).changed(|command| {
            command
                .with(tags::REQUESTED_SOP_INSTANCE_UID, uids::STORAGE_COMMITMENT_PUSH_MODEL_INSTANCE)
                .with_count(tags::ACTION_TYPE_ID, 1)
        });
        self.request(command, Some(&attributes)).await?;
        self.response().await?.0.into_result()?;

        self.set_timeout(STAY);
        match self.receive().await {
            Ok(Some((context, command))) if command.operation() == Some(Operation::EventReport) => {
                let report = Report::read(&self.receive_attributes(&context, &command).await?);
                self.respond(&context, &command, &Status::SUCCESS).await?;
                Ok(Some(report))
            }
            _ => Ok(None),
        }
    }
}
