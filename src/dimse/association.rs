//! An open association: messages in and out, however the peer cut them into PDVs and PDUs.

use std::collections::VecDeque;
use std::time::Duration;

use dicom_ul::Pdu;
use dicom_ul::pdu::{AbortRQSource, PDV_HEADER_SIZE, PDataValue, PDataValueType};

use super::{Command, DimseError, Operation, Status, Wire, violation};
use crate::dicom::{DataSet, Syntax, encode, parse, uids};

pub(super) const ABORT: Pdu = Pdu::AbortRQ { source: AbortRQSource::ServiceUser };
const MAX_COMMAND_BYTES: usize = 64 << 10;
/// For a data set that is not a stored object: a query's match, or a commitment's list.
const MAX_ATTRIBUTES_BYTES: usize = 16 << 20;

/// An accepted presentation context.
#[derive(Clone, Debug)]
pub struct Context {
    pub id: u8,
    pub sop_class: String,
    pub transfer_syntax: String,
}

impl Context {
    pub fn syntax(&self) -> Syntax {
        Syntax::from_uid(&self.transfer_syntax).unwrap_or(Syntax::Explicit)
    }
}

pub struct Association {
    wire: Wire,
    contexts: Vec<Context>,
    peer_pdu_limit: usize,
    pending: VecDeque<PDataValue>,
    last_message_id: u16,
}

impl Association {
    pub(super) fn new(wire: Wire, contexts: Vec<Context>, peer_pdu_limit: usize) -> Self {
        Self { wire, contexts, peer_pdu_limit, pending: VecDeque::new(), last_message_id: 0 }
    }

    pub(super) fn set_timeout(&mut self, timeout: Duration) {
        self.wire.set_timeout(timeout);
    }

    pub fn context(&self, sop_class: &str, transfer_syntax: &str) -> Result<Context, DimseError> {
        let found = self
            .contexts
            .iter()
            .find(|context| context.sop_class == sop_class && context.transfer_syntax == transfer_syntax);
        found
            .cloned()
            .ok_or_else(|| DimseError::NoPresentationContext(sop_class.into(), transfer_syntax.into()))
    }

    /// `None` if the peer asks to release.
    async fn next_value(&mut self) -> Result<Option<PDataValue>, DimseError> {
        loop {
            if let Some(value) = self.pending.pop_front() {
                return Ok(Some(value));
            }
            match self.wire.receive().await? {
                Pdu::PData { data } => self.pending.extend(data),
                Pdu::ReleaseRQ => return Ok(None),
                _ => return Err(violation("it sent a PDU out of turn")),
            }
        }
    }

    /// The next message's command, or `None` if the peer asks to release.
    pub async fn receive(&mut self) -> Result<Option<(Context, Command)>, DimseError> {
        let Some(first) = self.next_value().await? else {
            return Ok(None);
        };
        let context = self.contexts.iter().find(|context| context.id == first.presentation_context_id);
        let context = context.cloned().ok_or_else(|| violation("it used a context that was not accepted"))?;
        self.pending.push_front(first);
        let bytes = self.gather(&context, PDataValueType::Command, MAX_COMMAND_BYTES).await?;
        Ok(Some((context, Command::decode(bytes.into())?)))
    }

    async fn fragment(&mut self, context: &Context, kind: &PDataValueType) -> Result<PDataValue, DimseError> {
        let value = self
            .next_value()
            .await?
            .filter(|value| value.value_type == *kind && value.presentation_context_id == context.id);
        value.ok_or_else(|| violation("it broke off a message"))
    }

    async fn gather(
        &mut self,
        context: &Context,
        kind: PDataValueType,
        limit: usize,
    ) -> Result<Vec<u8>, DimseError> {
        let mut bytes = Vec::new();
        loop {
            let value = self.fragment(context, &kind).await?;
            bytes.extend(value.data);
            if bytes.len() > limit {
                return Err(violation(format!("it sent a message of over {limit} bytes")));
            }
            if value.is_last {
                return Ok(bytes);
            }
        }
    }

    /// The next piece of the data set that follows a command, and whether it is the last.
    pub async fn receive_piece(&mut self, context: &Context) -> Result<(Vec<u8>, bool), DimseError> {
        let value = self.fragment(context, &PDataValueType::Data).await?;
        Ok((value.data, value.is_last))
    }

    /// The small data set that follows `command`; empty if none does.
    pub async fn receive_attributes(
        &mut self,
        context: &Context,
        command: &Command,
    ) -> Result<DataSet, DimseError> {
        if !command.has_data() {
            return Ok(DataSet::new());
        }
        let bytes = self.gather(context, PDataValueType::Data, MAX_ATTRIBUTES_BYTES).await?;
        parse(bytes.into(), context.syntax()).map_err(violation)
    }

    async fn send_fragments(
        &mut self,
        context: &Context,
        kind: PDataValueType,
        bytes: &[u8],
        ends: bool,
    ) -> Result<(), DimseError> {
        let size = (self.peer_pdu_limit - PDV_HEADER_SIZE as usize) & !1;
        let count = bytes.len().div_ceil(size).max(1);
        for index in 0..count {
            let value = PDataValue {
                presentation_context_id: context.id,
                value_type: kind.clone(),
                is_last: ends && index + 1 == count,
                data: bytes[index * size..bytes.len().min((index + 1) * size)].to_vec(),
            };
            self.wire.send(&Pdu::PData { data: vec![value] }).await?;
        }
        Ok(())
    }

    /// Sends part of a data set, after [`Self::begin`].
    pub async fn send_piece(
        &mut self,
        context: &Context,
        bytes: &[u8],
        is_last: bool,
    ) -> Result<(), DimseError> {
        self.send_fragments(context, PDataValueType::Data, bytes, is_last).await
    }

    /// Sends a request's command under the next message ID.
    pub async fn begin(
        &mut self,
        context: &Context,
        command: Command,
        has_data: bool,
    ) -> Result<(), DimseError> {
        self.last_message_id = self.last_message_id.wrapping_add(1);
        let bytes = command.numbered(self.last_message_id).encode(has_data);
        self.send_fragments(context, PDataValueType::Command, &bytes, true).await
    }

    /// Sends a request with its attributes, in the syntax that every peer must accept.
    pub(super) async fn request(
        &mut self,
        command: Command,
        attributes: Option<&DataSet>,
    ) -> Result<(), DimseError> {
        let context = self.context(command.sop_class(), uids::IMPLICIT_VR_LITTLE_ENDIAN)?;
        self.begin(&context, command, attributes.is_some()).await?;
        if let Some(attributes) = attributes {
            let mut bytes = Vec::new();
            encode(attributes, Syntax::Implicit, &mut bytes);
            self.send_piece(&context, &bytes, true).await?;
        }
        Ok(())
    }

    /// The next response to the latest request.
    pub async fn response(&mut self) -> Result<(Status, Command, DataSet), DimseError> {
        let (context, command) =
            self.receive().await?.ok_or_else(|| violation("it released without answering"))?;
        let attributes = self.receive_attributes(&context, &command).await?;
        let status = command
            .status_for(self.last_message_id)
            .ok_or_else(|| violation("its response has no status, or answers another request"))?;
        Ok((status, command, attributes))
    }

    pub async fn respond(
        &mut self,
        context: &Context,
        request: &Command,
        status: &Status,
    ) -> Result<(), DimseError> {
        self.send_fragments(context, PDataValueType::Command, &request.response(status).encode(false), true)
            .await
    }

    pub async fn echo(&mut self) -> Result<(), DimseError> {
        self.request(Command::request(Operation::Echo, uids::VERIFICATION), None).await?;
        self.response().await?.0.into_result()
    }

    /// Every response has been read by now, so a peer that closes rudely changes nothing.
    pub async fn release(mut self) {
        self.wire.set_timeout(Duration::from_secs(5));
        if self.wire.send(&Pdu::ReleaseRQ).await.is_ok() {
            drop(self.wire.receive().await);
        }
    }

    pub async fn confirm_release(self) {
        self.wire.close_with(&Pdu::ReleaseRP).await;
    }

    pub async fn abort(self) {
        self.wire.close_with(&ABORT).await;
    }
}
