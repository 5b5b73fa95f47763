//! When a job may start and deliver: start early, deliver late, and wait for what is missing.

use std::time::Duration;

use super::NodeError;
use crate::config::Timing;
use crate::failure::Failure;
use crate::study::Wholeness;

#[derive(Debug, PartialEq)]
pub enum Readiness {
    /// Delivery must wait until no image has come for `quiet`.
    Run {
        quiet: Duration,
    },
    Wait {
        remaining: Duration,
    },
    Refuse(Failure),
}

/// `interrupted`: an association that brought one of the two series is open or was aborted.
/// `idle`: the time since the last new image.
pub fn judge(wholeness: &Wholeness, interrupted: bool, idle: Duration, timing: &Timing) -> Readiness {
    let unsure = matches!(wholeness, Wholeness::Uncounted | Wholeness::ShortCt { .. });
    let (patience, quiet) = match wholeness {
        Wholeness::Whole => (Duration::ZERO, timing.quiet),
        _ if unsure && !interrupted => (timing.quiet.min(timing.quiet_if_unsure), timing.quiet_if_unsure),
        _ => (timing.wait_for_missing, timing.quiet),
    };
    match wholeness {
        _ if idle < patience => Readiness::Wait { remaining: patience - idle },
        // A gap is refused by the run itself, which names the missing slices.
        Wholeness::Whole | Wholeness::Gap { .. } | Wholeness::NoCt { pet_is_counted: true } => {
            Readiness::Run { quiet }
        }
        _ if interrupted => Readiness::Refuse(NodeError::TransferAborted(wholeness.to_string()).into()),
        _ => Readiness::Run { quiet },
    }
}
