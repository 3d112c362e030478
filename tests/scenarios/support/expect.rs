//! Checks of errors and events.

use std::sync::Arc;
use std::time::Duration;

use stratos::{Error, Event, Events, Peer, Request};

/// The requests that name a killed peer fail within this. It normally takes under a millisecond.
pub const NOTICE: Duration = Duration::from_secs(2);

#[track_caller]
pub fn assert_failed<T>(result: Result<T, impl Into<Error>>, victim: Peer) {
    assert_is!(result.map(drop).map_err(Into::into), Err(Error::PeerFailed { peer, .. }) if peer == victim);
}

#[track_caller]
pub fn assert_left<T>(result: Result<T, impl Into<Error>>, leaver: Peer) {
    assert_is!(result.map(drop).map_err(Into::into), Err(Error::PeerLeft { peer, .. }) if peer == leaver);
}

#[track_caller]
pub fn assert_fails_within<B>(limit: Duration, mut request: Request<B>, victim: Peer) {
    assert!(request.wait_timeout(limit), "{victim} has not failed after {limit:?}");
    assert_failed(request.wait(), victim);
}

/// Waits for the next event, which must be that a peer has joined.
#[track_caller]
pub fn expect_joined(events: &Events) -> Peer {
    let event = events.wait().unwrap();
    assert_is!(event, Event::Joined { .. });
    event.peer()
}

#[track_caller]
pub fn expect_left(events: &Events, leaver: Peer) {
    assert_is!(events.wait(), Ok(Event::Left { peer, .. }) if peer == leaver);
}

/// Gives the cause.
#[track_caller]
pub fn expect_failed(events: &Events, victim: Peer) -> Arc<str> {
    match events.wait() {
        Ok(Event::Failed { peer, cause, .. }) if peer == victim && !cause.is_empty() => cause,
        other => panic!("{other:?} is not the failure of {victim}, with its cause"),
    }
}

#[track_caller]
pub fn assert_no_event(events: &Events) {
    assert_is!(events.test(), Ok(None));
}

/// A subscription from which the peers that are linked already have been taken.
#[track_caller]
pub fn later_events(session: &stratos::Session) -> Events {
    let events = session.events();
    let mut joined: Vec<_> = std::iter::from_fn(|| events.test().unwrap())
        .inspect(|event| assert_is!(*event, Event::Joined { .. }))
        .map(|event| event.peer())
        .collect();
    let mut linked = session.peers();
    joined.sort_unstable();
    linked.sort_unstable();
    assert_eq!(joined, linked);
    events
}
