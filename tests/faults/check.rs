//! What is promised under failure, as a program sees it.

use std::collections::BTreeSet;

use stratos::{Error, Event};

use crate::history::{Call, Fate, History};
use crate::script::{COLLECTIVES, KIB, Op};

pub fn check(history: &History) {
    history.calls.iter().for_each(|call| check_end(history, call));
    let ranks = || 0..history.fates.len();
    for (from, to) in ranks().flat_map(|from| ranks().map(move |to| (from, to))) {
        (0..COLLECTIVES).for_each(|flow| check_stream(history, from, to, flow));
    }
    for rank in ranks().filter(|&rank| history.fates[rank] == Fate::Lives) {
        ranks().filter(|&peer| peer != rank).for_each(|peer| check_events(history, rank, peer));
    }
}

/// The rank that an error blames.
fn blamed(error: &Error) -> Option<usize> {
    match error {
        Error::PeerFailed { peer, .. } | Error::PeerLeft { peer, .. } => peer.rank(),
        _ => None,
    }
}

/// Every call ends. It fails only if it was cancelled, or for a rank that has gone and that it needed.
fn check_end(history: &History, call: &Call) {
    let Err(error) = call.result().unwrap_or_else(|| panic!("never ended: {call:?}")) else { return };
    let has_gone = |rank: usize| history.fates[rank] != Fate::Lives;
    let is_fair = match (error, call.op) {
        (Error::Cancelled, _) => call.is_to_be_cancelled(),
        // A clean close goes on with its sends.
        (Error::Closed, Op::Send { .. }) => history.fates[call.rank] == Fate::Killed,
        (Error::Closed, _) => has_gone(call.rank),
        (&Error::MemberFailed { member, .. }, Op::Collective(_)) => has_gone(member),
        _ => blamed(error).is_some_and(|rank| has_gone(rank) && call.peer().is_none_or(|named| named == rank)),
    };
    assert!(is_fair, "failed for no reason: {call:?}");
}

/// The receives of a flow get one peer's messages in order, each once, and with no gap.
///
/// A large message may be lost after it has been matched, and after later ones have been too. Its receive then fails,
/// and no receive that is posted after that gets anything.
fn check_stream(history: &History, from: usize, to: usize, label: usize) {
    let History { calls, fates, .. } = history;
    let is_ours =
        |call: &Call| matches!(call.op, Op::Send { to: at, flow, .. } if (call.rank, at, flow) == (from, to, label));
    let sends = &Vec::from_iter((0..calls.len()).filter(|&number| is_ours(&calls[number])))[..];
    let may_be_rendezvous = |&send: &usize| {
        history.is_short_of_credit
            || matches!(calls[send].op, Op::Send { len, synchronous, .. } if len > 8 * KIB || synchronous)
    };
    // A send that was asked to cancel may have been dropped, though its sender has gone before it could hear so.
    let must_come = |send: usize| !calls[send].is_to_be_cancelled() || matches!(calls[send].result(), Some(Ok(_)));
    let (mut left, mut failed, mut first_failure, mut got) = (sends, 0, usize::MAX, BTreeSet::new());
    for call in calls.iter().filter(|call| call.rank == to) {
        let (Op::Receive { from: named, flow, .. }, Some((end, result))) = (call.op, &call.end) else { continue };
        match result {
            _ if flow != label || named.is_some_and(|named| named != from) => {}
            Ok(status) if status.peer().rank() == Some(from) => {
                let place = left.iter().position(|&send| send as u64 == status.tag());
                let place = place.unwrap_or_else(|| panic!("a message came twice or out of order: {call:?}"));
                let (skipped, send) =
                    (left[..place].iter().filter(|&&send| must_come(send)).count(), &calls[left[place]]);
                assert!(skipped <= failed && call.at <= first_failure, "a gap before {send:?}, got by {call:?}");
                assert!(matches!(send.op, Op::Send { len, .. } if len == status.len()), "wrong length: {call:?}");
                assert_ne!(send.result(), Some(&Err(Error::Cancelled)), "cancelled, and yet got by {call:?}");
                got.insert(left[place]);
                (left, failed) = (&left[place + 1..], failed - skipped);
            }
            Err(error) if blamed(error) == Some(from) => {
                let was_matched = fates[from] == Fate::Killed && left.iter().skip(failed).any(may_be_rendezvous);
                assert!(named.is_some() || was_matched, "a wildcard has failed with no message: {call:?}");
                (failed, first_failure) = (failed + 1, first_failure.min(*end));
            }
            Err(Error::Closed) => failed += 1,
            _ => {}
        }
    }
    if fates[to] == Fate::Lives && fates[from] != Fate::Killed {
        for (send, call) in sends.iter().map(|&send| (send, &calls[send])) {
            assert!(got.contains(&send) || call.result() == Some(&Err(Error::Cancelled)), "never came: {call:?}");
        }
    }
}

/// A rank hears once that a peer has joined and once that it has gone, and then nothing.
fn check_events(history: &History, rank: usize, peer: usize) {
    let events: Vec<_> = history.events[rank].iter().filter(|(_, event)| event.peer().rank() == Some(peer)).collect();
    let joined = matches!(events.first(), Some((_, Event::Joined { .. })));
    let calls = || history.calls.iter().filter(|call| call.rank == rank);
    let is_with_peer = |call: &Call| {
        !matches!(call.op, Op::Collective(_))
            && matches!(call.result(), Some(Ok(status)) if status.peer().rank() == Some(peer))
    };
    assert!(joined || !calls().any(is_with_peer), "rank {rank} has had no word that rank {peer} joined");

    let is_named = calls().any(|call| call.peer() == Some(peer) && !call.is_to_be_cancelled());
    let gone_at = match (&events[usize::from(joined)..], history.fates[peer]) {
        ([], Fate::Lives) => return,
        ([], _) if !joined && !is_named => return,
        ([(at, Event::Left { .. })], Fate::Closed | Fate::Killed) if joined => *at,
        ([(at, Event::Failed { .. })], Fate::Killed) => *at,
        ([(at, Event::Failed { .. })], Fate::Closed) if !joined => *at,
        (_, fate) => panic!("rank {peer}'s fate is {fate:?}, but rank {rank} has seen {events:?}"),
    };
    for call in calls().filter(|call| !call.is_to_be_cancelled() && (call.peer() == Some(peer) || is_with_peer(call))) {
        let (end, result) = call.end.as_ref().expect("every call has ended");
        if call.at <= gone_at {
            assert!(*end <= gone_at, "outlived the event of step {gone_at}: {call:?}");
        } else if let Op::Send { .. } = call.op {
            assert!(result.is_err(), "sent after the event of step {gone_at}: {call:?}");
        }
    }
}
