//! What is known of a message or a request.

use std::ffi::c_int;
use std::mem::MaybeUninit;

use stratos::{Error, Status};

use crate::cast::number;
use crate::peer::stratos_peer;
use crate::result::stratos_result::STRATOS_OK;
use crate::result::{Failure, Result, catch, stratos_result};

/// How a receive, a probe or a request ended. The fields that do not apply are 0.
///
/// A send or a collective that succeeds has only its result.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct stratos_status {
    /// The peer that the message came from, or that has left or failed.
    pub peer: stratos_peer,
    /// The message's tag.
    pub tag: u64,
    /// The message's whole length in bytes.
    pub length: usize,
    /// After STRATOS_ERR_TRUNCATED, the length of the receive.
    pub capacity: usize,
    /// What the call gave, or how the request ended.
    pub result: stratos_result,
    /// After STRATOS_ERR_MEMBER_GONE or STRATOS_ERR_MEMBER_GAVE_UP, that member's index in the group.
    pub member: c_int,
    /// For later versions.
    pub reserved: [u64; 2],
}

impl stratos_status {
    pub(crate) const BLANK: stratos_status = stratos_status {
        peer: stratos_peer::NONE,
        tag: 0,
        length: 0,
        capacity: 0,
        result: STRATOS_OK,
        member: 0,
        reserved: [0; 2],
    };

    /// Reports a failure too. `None` is a success that has no envelope.
    #[inline(always)]
    pub(crate) fn of(outcome: Result<Option<Status>>) -> stratos_status {
        match outcome {
            Ok(Some(status)) => status.into(),
            Ok(None) => stratos_status::BLANK,
            Err(failure) => stratos_status::of_failure(failure),
        }
    }

    #[cold]
    fn of_failure(failure: Failure) -> stratos_status {
        let known = match failure {
            Failure::Library(Error::Truncated { status, capacity, .. }) => stratos_status { capacity, ..status.into() },
            Failure::Library(Error::PeerLeft { peer, .. } | Error::PeerFailed { peer, .. }) => {
                stratos_status { peer: peer.into(), ..stratos_status::BLANK }
            }
            Failure::Library(Error::MemberFailed { member, .. }) => {
                stratos_status { member: number(member), ..stratos_status::BLANK }
            }
            _ => stratos_status::BLANK,
        };
        stratos_status { result: failure.report(), ..known }
    }
}

impl From<Status> for stratos_status {
    #[inline]
    fn from(status: Status) -> stratos_status {
        stratos_status { peer: status.peer().into(), tag: status.tag(), length: status.len(), ..stratos_status::BLANK }
    }
}

/// Runs an entry point that fills a status, if there is one, however it ends.
#[inline(always)]
pub(crate) fn guard_status(
    place: Option<&mut MaybeUninit<stratos_status>>,
    body: impl FnOnce() -> Result<Option<Status>>,
) -> stratos_result {
    let status = stratos_status::of(catch(body));
    if let Some(place) = place {
        place.write(status);
    }
    status.result
}
