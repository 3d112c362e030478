//! Why a collective has failed, and how the other members hear of it.
//!
//! A member that meets an error still plays its part, so that no other waits for ever: in place of each message that it
//! owes it sends a *notice*, which is empty and whose tag names the member at fault, and it discards those that it is owed.

use super::schedule::{Schedule, Transfer};
use crate::protocol::Channel;
use crate::{Error, Result, Status};

pub(super) struct Failure {
    pub error: Error,
    /// Whose fault it is, and whether that member has gone.
    member: usize,
    gone: bool,
}

impl Failure {
    pub fn own(schedule: &Schedule, error: Error) -> Failure {
        Failure { error, member: schedule.member, gone: false }
    }

    /// The upper bits of a notice's tag. They are never all 0.
    pub fn notice(&self) -> u64 {
        ((self.member as u64 + 1) << 1 | u64::from(self.gone)) << Channel::NUMBER_BITS
    }

    /// What is wrong with the way in which a transfer has ended, if anything.
    #[inline]
    pub fn of(schedule: &Schedule, transfer: &Transfer, result: Result<Status>) -> Option<Failure> {
        match result {
            Ok(status) if status.tag == transfer.tag && (status.len == transfer.layout.len() || schedule.is_loose) => {
                None
            }
            result => Some(Failure::explain(schedule, transfer, result)),
        }
    }

    #[cold]
    fn explain(schedule: &Schedule, transfer: &Transfer, result: Result<Status>) -> Failure {
        match result {
            Ok(status) if status.tag != transfer.tag => {
                let notice = (status.tag >> Channel::NUMBER_BITS) as usize;
                let (member, gone) = ((notice >> 1).saturating_sub(1), notice & 1 == 1);
                // A notice that names no member is its sender's fault.
                let member = if member < schedule.members { member } else { transfer.member as usize };
                Failure { error: Error::MemberFailed { member, gone }, member, gone }
            }
            Ok(Status { peer, len, .. }) | Err(Error::Truncated { status: Status { peer, len, .. }, .. }) => {
                let expected = transfer.layout.len();
                let problem = format!("{peer} sent {len} bytes of a collective where {expected} were expected");
                Failure::own(schedule, Error::invalid(problem))
            }
            Err(error @ (Error::PeerFailed { .. } | Error::PeerLeft { .. })) => {
                Failure { error, member: transfer.member as usize, gone: true }
            }
            Err(error) => Failure::own(schedule, error),
        }
    }
}
