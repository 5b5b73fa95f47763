//! DIMSE command sets (PS3.7 9.3 and 10.3), always in Implicit VR Little Endian.

use bytes::Bytes;

use super::{DimseError, Status, violation};
use crate::dicom::{Attributes, Charset, DataSet, Syntax, Tag, encode, parse, tags};

const RESPONSE_BIT: u16 = 0x8000;
const NO_DATA_SET: u16 = 0x0101;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::FromRepr)]
#[repr(u16)]
pub enum Operation {
    Store = 0x0001,
    Find = 0x0020,
    Move = 0x0021,
    Echo = 0x0030,
    EventReport = 0x0100,
    Action = 0x0130,
    Cancel = 0x0FFF,
}

#[derive(Clone, Debug)]
pub struct Command(DataSet);

impl Command {
    pub fn request(operation: Operation, sop_class: &str) -> Self {
        let class_tag = if operation == Operation::Action {
            tags::REQUESTED_SOP_CLASS_UID
        } else {
            tags::AFFECTED_SOP_CLASS_UID
        };
        let has_priority = matches!(operation, Operation::Store | Operation::Find | Operation::Move);
        let command =
            DataSet::new().with(class_tag, sop_class).with_number(tags::COMMAND_FIELD, operation as u16);
        Self(command.with_some(has_priority.then_some(0), |command, medium| {
            command.with_number(tags::PRIORITY, medium)
        }))
    }

    pub fn store(sop_class: &str, sop_uid: &str) -> Self {
        Self::request(Operation::Store, sop_class)
            .changed(|command| command.with(tags::AFFECTED_SOP_INSTANCE_UID, sop_uid))
    }

    pub(super) fn changed(self, change: impl FnOnce(DataSet) -> DataSet) -> Self {
        Self(change(self.0))
    }

    pub(super) fn numbered(self, id: u16) -> Self {
        Self(self.0.with_number(tags::MESSAGE_ID, id))
    }

    pub(super) fn response(&self, status: &Status) -> Self {
        let echoed = [tags::AFFECTED_SOP_CLASS_UID, tags::AFFECTED_SOP_INSTANCE_UID, tags::EVENT_TYPE_ID];
        let response = (echoed
            .into_iter()
            .filter_map(|tag| self.0.element(tag).cloned())
            .collect::<DataSet>())
        .with_number(tags::COMMAND_FIELD, self.field(tags::COMMAND_FIELD).unwrap_or_default() | RESPONSE_BIT)
        .with_number(tags::MESSAGE_ID_BEING_RESPONDED_TO, self.field(tags::MESSAGE_ID).unwrap_or_default())
        .with_number(tags::STATUS, status.code);
        Self(
            response.with_some(
                Some(&status.comment).filter(|comment| !comment.is_empty()),
                |response, comment| response.with(tags::ERROR_COMMENT, comment),
            ),
        )
    }

    pub(super) fn decode(bytes: Bytes) -> Result<Self, DimseError> {
        let command = Self(parse(bytes, Syntax::Implicit).map_err(violation)?);
        let complete =
            command.field(tags::COMMAND_FIELD).and(command.field(tags::COMMAND_DATA_SET_TYPE)).is_some();
        complete.then_some(command).ok_or_else(|| violation("its command set is incomplete"))
    }

    pub(super) fn encode(self, has_data: bool) -> Vec<u8> {
        let (mut fields, mut bytes) = (Vec::new(), Vec::new());
        encode(
            &self.0.with_number(tags::COMMAND_DATA_SET_TYPE, if has_data { 1 } else { NO_DATA_SET }),
            Syntax::Implicit,
            &mut fields,
        );
        encode(
            &DataSet::new().with_count(tags::COMMAND_GROUP_LENGTH, fields.len()),
            Syntax::Implicit,
            &mut bytes,
        );
        [bytes, fields].concat()
    }

    pub(super) fn field(&self, tag: Tag) -> Option<u16> {
        self.0.number(tag).map(|number| number as u16)
    }

    /// `None` for a response, or a request that this node does not know.
    pub fn operation(&self) -> Option<Operation> {
        self.field(tags::COMMAND_FIELD).and_then(Operation::from_repr)
    }

    pub fn has_data(&self) -> bool {
        self.field(tags::COMMAND_DATA_SET_TYPE) != Some(NO_DATA_SET)
    }

    pub fn sop_class(&self) -> &str {
        self.0
            .text(tags::AFFECTED_SOP_CLASS_UID)
            .or(self.0.text(tags::REQUESTED_SOP_CLASS_UID))
            .unwrap_or_default()
    }

    pub fn sop_uid(&self) -> &str {
        self.0.text(tags::AFFECTED_SOP_INSTANCE_UID).unwrap_or_default()
    }

    pub(super) fn status_for(&self, message_id: u16) -> Option<Status> {
        let code = self
            .field(tags::STATUS)
            .filter(|_| self.field(tags::MESSAGE_ID_BEING_RESPONDED_TO) == Some(message_id))?;
        Some(Status::new(code, Charset::of(&self.0).text(&self.0, tags::ERROR_COMMENT)))
    }
}
