//! Word of the peers that join, leave and fail.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use stratos::{Event, Events, raw};

use crate::cast::{Growing, create, fill, given, limit, out};
use crate::peer::stratos_peer;
use crate::request::{Owner, stratos_request};
use crate::result::{Failure, free, guard, stratos_result};
use crate::session::{owner_of, stratos_session};

/// What has happened to a peer. Later versions may add kinds: pass over those that you do not know.
pub type stratos_event_kind = u32;
/// A link to the peer has opened, whichever end dialled.
pub const STRATOS_EVENT_JOINED: stratos_event_kind = 1;
/// The peer has closed its session.
pub const STRATOS_EVENT_LEFT: stratos_event_kind = 2;
/// The peer could not be reached, went without closing its session, or broke the protocol.
pub const STRATOS_EVENT_FAILED: stratos_event_kind = 3;

/// One event. The program sets `size`, and a call sets the rest: to zeros, if it gives no event.
///
/// A peer leaves or fails once, after all that will ever arrive from it has arrived. That can still be received.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct stratos_event {
    /// `sizeof(stratos_event)`.
    pub size: usize,
    /// What has happened.
    pub kind: stratos_event_kind,
    /// For later versions.
    pub reserved: u32,
    /// To whom.
    pub peer: stratos_peer,
    /// Why the peer has failed, for people to read, and cut short if need be; or "". It always ends in a NUL.
    pub cause: [c_char; 512],
}

// SAFETY: it is `repr(C)`, starts with its size, and is all integers with no padding.
unsafe impl Growing for stratos_event {
    const NAME: &'static str = "stratos_event";
    const FIRST_SIZE: usize = 544;
}

impl From<Event> for stratos_event {
    fn from(event: Event) -> stratos_event {
        let (kind, cause) = match &event {
            Event::Joined { .. } => (STRATOS_EVENT_JOINED, ""),
            Event::Left { .. } => (STRATOS_EVENT_LEFT, ""),
            Event::Failed { cause, .. } => (STRATOS_EVENT_FAILED, &**cause),
            _ => unreachable!("C has no kind for {event:?}"),
        };
        let (size, peer) = (size_of::<stratos_event>(), event.peer().into());
        stratos_event { size, kind, reserved: 0, peer, cause: c_text(cause) }
    }
}

/// As many whole characters as fit before a NUL.
fn c_text<const N: usize>(text: &str) -> [c_char; N] {
    let kept = &text.as_bytes()[..text.floor_char_boundary(N - 1)];
    std::array::from_fn(|at| kept.get(at).map_or(0, |&byte| byte as c_char))
}

/// A subscription to a session's events. Each subscription gets every event, and keeps it until a call takes it.
pub struct stratos_events {
    owner: Owner,
    events: Events,
}

/// # Safety
/// The header's rules.
unsafe fn next(
    events: Option<&stratos_events>,
    event: *mut stratos_event,
    take: impl FnOnce(&Events) -> stratos::Result<Option<Event>>,
) -> stratos_result {
    let make = || Ok(take(&given(events, "events")?.events)?.ok_or(Failure::Pending)?.into());
    // SAFETY: the caller's promise.
    guard(|| unsafe { fill(event, "event", make) })
}

/// Subscribes to a session's events. The first are a STRATOS_EVENT_JOINED for each peer that is linked already.
#[unsafe(no_mangle)]
pub extern "C" fn stratos_events_new(
    session: Option<&stratos_session>,
    events: Option<&mut MaybeUninit<*mut stratos_events>>,
) -> stratos_result {
    let make =
        || owner_of(session).map(|owner| stratos_events { events: owner.session.events(), owner: owner.clone() });
    guard(|| create(events, "events", make))
}

/// Ends a subscription, which may be NULL. Its requests are cancelled, and must still be ended.
#[unsafe(no_mangle)]
pub extern "C" fn stratos_events_free(events: Option<Box<stratos_events>>) {
    free(events);
}

/// Waits for the next event, and takes it. Gives STRATOS_ERR_CLOSED once the session has closed and none is left.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stratos_events_wait(
    events: Option<&stratos_events>,
    event: *mut stratos_event,
) -> stratos_result {
    // SAFETY: the header's rules.
    unsafe { next(events, event, |events| events.wait().map(Some)) }
}

/// As stratos_events_wait, but gives STRATOS_PENDING if there is no event within the limit.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stratos_events_wait_timeout(
    events: Option<&stratos_events>,
    nanoseconds: u64,
    event: *mut stratos_event,
) -> stratos_result {
    // SAFETY: the header's rules.
    unsafe { next(events, event, |events| events.wait_timeout(limit(nanoseconds))) }
}

/// As stratos_events_wait, but gives STRATOS_PENDING if there is no event after some progress.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stratos_events_test(
    events: Option<&stratos_events>,
    event: *mut stratos_event,
) -> stratos_result {
    // SAFETY: the header's rules.
    unsafe { next(events, event, Events::test) }
}

/// Starts a request that is over as soon as an event is waiting, and that takes none. With it, stratos_wait_any, a
/// queue or a callback can wait for events beside messages.
#[unsafe(no_mangle)]
pub extern "C" fn stratos_events_ready(
    events: Option<&stratos_events>,
    request: Option<&mut MaybeUninit<stratos_request>>,
) -> stratos_result {
    guard(|| {
        let (request, events) = (out(request, "request", stratos_request::NULL)?, given(events, "events")?);
        *request = events.owner.plain(Some(raw::events_ready(&events.events)));
        Ok(())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[ntest::timeout(10_000)]
    fn a_long_cause_is_cut_between_characters() {
        assert_eq!(c_text("abcdef").map(|byte| byte as u8), *b"abc\0");
        assert_eq!(c_text("ab\u{e9}").map(|byte| byte as u8), *b"ab\0\0");
    }
}
