//! Opening an association, from either side (PS3.8 7.1).

use std::time::Duration;

use dicom_ul::Pdu;
use dicom_ul::pdu::{
    AssociationAC, AssociationRJ, AssociationRJResult,
    AssociationRJServiceProviderPresentationReason as ProviderReason,
    AssociationRJServiceUserReason as UserReason, AssociationRJSource, AssociationRQ, MINIMUM_PDU_SIZE,
    PresentationContextProposed, PresentationContextResult, PresentationContextResultReason as Answer,
    UserVariableItem,
};

use super::{AeTitle, Association, Context, DimseError, MAX_PDU_BYTES, Peer, TlsFiles, Wire, violation};
use crate::dicom::{IMPLEMENTATION_CLASS_UID, IMPLEMENTATION_VERSION, uids};

const APPLICATION_CONTEXT: &str = "1.2.840.10008.3.1.1.1";
/// Context IDs are the odd numbers below 256.
const MAX_CONTEXTS: usize = 128;
const RESPONSE_TIMEOUT: Duration = Duration::from_mins(2);

/// A SOP class and one transfer syntax.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Proposal {
    pub sop_class: String,
    pub transfer_syntax: String,
}

impl Proposal {
    /// In the syntax that every peer must accept.
    pub fn implicit(sop_class: &str) -> Self {
        Self { sop_class: sop_class.into(), transfer_syntax: uids::IMPLICIT_VR_LITTLE_ENDIAN.into() }
    }
}

/// Who this node is when it calls a peer.
#[derive(Clone, Debug, Default)]
pub struct Client {
    pub ae_title: AeTitle,
    pub tls: TlsFiles,
}

impl Client {
    /// Only the first 128 proposals can be made.
    pub async fn open(&self, peer: &Peer, proposals: &[Proposal]) -> Result<Association, DimseError> {
        let mut wire = Wire::connect(peer, &self.tls).await?;
        let proposed: Vec<_> = (1..=u8::MAX).step_by(2).zip(proposals).collect();
        let contexts = proposed.iter().map(|(id, proposal)| PresentationContextProposed {
            id: *id,
            abstract_syntax: proposal.sop_class.clone(),
            transfer_syntaxes: vec![proposal.transfer_syntax.clone()],
        });
        let request = AssociationRQ {
            protocol_version: 1,
            calling_ae_title: self.ae_title.as_str().into(),
            called_ae_title: peer.ae_title.as_str().into(),
            application_context_name: APPLICATION_CONTEXT.into(),
            presentation_contexts: contexts.collect(),
            user_variables: own_variables(),
        };
        wire.send(&request.into()).await?;
        let accepted = match wire.receive().await? {
            Pdu::AssociationAC(accepted) => accepted,
            Pdu::AssociationRJ(rejected) => {
                return Err(DimseError::AssociationRejected(rejected.source.to_string()));
            }
            _ => return Err(violation("it did not answer the association request")),
        };
        let contexts = proposed.into_iter().filter(|(id, proposal)| {
            let agrees = |result: &PresentationContextResult| {
                trimmed(&result.transfer_syntax) == proposal.transfer_syntax
            };
            accepted
                .presentation_contexts
                .iter()
                .any(|result| result.id == *id && result.reason == Answer::Acceptance && agrees(result))
        });
        let contexts = contexts.map(|(id, proposal)| Context {
            id,
            sop_class: proposal.sop_class.clone(),
            transfer_syntax: proposal.transfer_syntax.clone(),
        });
        wire.set_timeout(RESPONSE_TIMEOUT);
        Ok(Association::new(wire, contexts.collect(), peer_pdu_limit(&accepted.user_variables)))
    }
}

#[derive(Clone, Copy, Debug, strum::Display)]
pub enum Rejection {
    #[strum(to_string = "it called another AE title")]
    WrongCalledTitle,
    #[strum(to_string = "its AE title and address are not under [[senders]]")]
    UnknownCaller,
    #[strum(to_string = "too many associations are open")]
    Busy,
}

/// An association request that has not been answered yet.
pub struct Caller {
    wire: Wire,
    request: AssociationRQ,
}

impl Caller {
    pub async fn hear(mut wire: Wire) -> Result<Self, DimseError> {
        match wire.receive().await? {
            Pdu::AssociationRQ(request)
                if request.protocol_version & 1 == 1
                    && trimmed(&request.application_context_name) == APPLICATION_CONTEXT
                    && request.presentation_contexts.len() <= MAX_CONTEXTS =>
            {
                Ok(Self { wire, request })
            }
            _ => {
                wire.close_with(&super::association::ABORT).await;
                Err(violation("it did not begin with a valid association request"))
            }
        }
    }

    pub fn calling_title(&self) -> &str {
        trimmed(&self.request.calling_ae_title)
    }

    pub fn called_title(&self) -> &str {
        trimmed(&self.request.called_ae_title)
    }

    pub async fn reject(self, why: Rejection) {
        let (result, source) = match why {
            Rejection::WrongCalledTitle => (
                AssociationRJResult::Permanent,
                AssociationRJSource::ServiceUser(UserReason::CalledAETitleNotRecognized),
            ),
            Rejection::UnknownCaller => (
                AssociationRJResult::Permanent,
                AssociationRJSource::ServiceUser(UserReason::CallingAETitleNotRecognized),
            ),
            Rejection::Busy => (
                AssociationRJResult::Transient,
                AssociationRJSource::ServiceProviderPresentation(ProviderReason::LocalLimitExceeded),
            ),
        };
        self.wire.close_with(&Pdu::AssociationRJ(AssociationRJ { result, source })).await;
    }

    /// `tier` rates a SOP class in a transfer syntax, or refuses it with `None`. In each context,
    /// the caller's first syntax of the lowest tier wins.
    pub async fn accept(
        self,
        idle_timeout: Duration,
        tier: impl Fn(&str, &str) -> Option<u8>,
    ) -> Result<Association, DimseError> {
        let Self { mut wire, request } = self;
        let (mut contexts, mut results) = (Vec::new(), Vec::new());
        for PresentationContextProposed { id, abstract_syntax, transfer_syntaxes } in
            &request.presentation_contexts
        {
            let (id, sop_class) = (*id, trimmed(abstract_syntax));
            let ranked = transfer_syntaxes
                .iter()
                .map(|syntax| trimmed(syntax))
                .filter_map(|syntax| Some((syntax, tier(sop_class, syntax)?)));
            let chosen = ranked.min_by_key(|(_, tier)| *tier).map(|(syntax, _)| syntax);
            let reason = match chosen {
                Some(_) => Answer::Acceptance,
                None if tier(sop_class, uids::IMPLICIT_VR_LITTLE_ENDIAN).is_some() => {
                    Answer::TransferSyntaxesNotSupported
                }
                None => Answer::AbstractSyntaxNotSupported,
            };
            results.push(PresentationContextResult {
                id,
                reason,
                transfer_syntax: chosen.unwrap_or(uids::IMPLICIT_VR_LITTLE_ENDIAN).into(),
            });
            contexts.extend(chosen.map(|syntax| Context {
                id,
                sop_class: sop_class.into(),
                transfer_syntax: syntax.into(),
            }));
        }
        // A peer that reports on Storage Commitment calls us, and asks to be the provider.
        let roles = request.user_variables.iter().filter(|variable| {
            matches!(variable, UserVariableItem::ScuScpRoleSelectionSubItem(class, _) if trimmed(class) == uids::STORAGE_COMMITMENT_PUSH_MODEL)
        });
        let accepted = AssociationAC {
            protocol_version: 1,
            calling_ae_title: request.calling_ae_title.clone(),
            called_ae_title: request.called_ae_title.clone(),
            application_context_name: APPLICATION_CONTEXT.into(),
            presentation_contexts: results,
            user_variables: own_variables().into_iter().chain(roles.cloned()).collect(),
        };
        wire.send(&accepted.into()).await?;
        wire.set_timeout(idle_timeout);
        Ok(Association::new(wire, contexts, peer_pdu_limit(&request.user_variables)))
    }
}

fn trimmed(text: &str) -> &str {
    text.trim_matches([' ', '\0'])
}

fn own_variables() -> Vec<UserVariableItem> {
    vec![
        UserVariableItem::MaxLength(MAX_PDU_BYTES),
        UserVariableItem::ImplementationClassUID(IMPLEMENTATION_CLASS_UID.into()),
        UserVariableItem::ImplementationVersionName(IMPLEMENTATION_VERSION.into()),
    ]
}

/// Zero means no limit (PS3.8 D.1).
fn peer_pdu_limit(variables: &[UserVariableItem]) -> usize {
    let stated = variables.iter().find_map(|variable| match variable {
        UserVariableItem::MaxLength(0) => Some(MAX_PDU_BYTES),
        UserVariableItem::MaxLength(length) => Some(*length),
        _ => None,
    });
    stated.unwrap_or(16_384).clamp(MINIMUM_PDU_SIZE, MAX_PDU_BYTES) as usize
}
