//! The model: a plain list of messages, from which the receives take in the order in which they were posted.
//!
//! Timing decides only which cancels succeed, and which peer a receive from any peer hears first. Given those, each
//! receive must get that peer's oldest message which it accepts and which no earlier receive got.

use std::collections::BTreeMap;

use stratos::{Error, Status};

use crate::buffer::{BLANK, content};
use crate::history::{Call, End, History, Kind};
use crate::program::{Filter, Sending};

struct Model<'a> {
    history: &'a History,
    /// The sends that no receive has got, oldest first, by number. Those that were cancelled stay here.
    left: BTreeMap<usize, Sending>,
    /// The number of the send that each claim got.
    claims: BTreeMap<usize, usize>,
}

pub fn check(history: &History) {
    let sends = history.iter().enumerate().filter_map(|(number, call)| match call.kind {
        Kind::Send(message) => Some((number, message)),
        _ => None,
    });
    let mut model = Model { history, left: sends.clone().collect(), claims: BTreeMap::new() };
    for (number, message) in sends {
        check_send(number, &history[number], message);
    }
    for (number, call) in history.iter().enumerate() {
        model.replay(number, call);
    }
    for &number in model.left.keys() {
        assert!(is_cancelled(&history[number]), "never received: {:?}", history[number]);
    }
}

fn end_of(call: &Call) -> &End {
    call.end.as_ref().expect("only sends are dropped")
}

fn is_cancelled(call: &Call) -> bool {
    call.asked_to_cancel && call.end.as_ref().is_some_and(|end| end.result == Err(Error::Cancelled))
}

/// The message that a call got, whole or not.
fn status_of(call: &Call) -> Option<Status> {
    match end_of(call).result {
        Ok(status) | Err(Error::Truncated { status, .. }) => Some(status),
        _ => None,
    }
}

fn envelope(status: Status) -> (usize, u64, usize) {
    (status.peer().rank().unwrap(), status.tag(), status.len())
}

fn accepts(filter: Filter, message: &Sending) -> bool {
    (filter.rank, filter.flow) == (message.to, message.flow)
        && filter.from.is_none_or(|from| from == message.from)
        && filter.tag.is_none_or(|tag| tag == message.tag)
}

fn check_send(number: usize, call: &Call, message: Sending) {
    let Some(end) = &call.end else { return };
    assert!(end.bytes == content(number, message.len), "sending changed the buffer: {call:?}");
    if !is_cancelled(call) {
        assert_eq!(end.result.clone().map(envelope), Ok((message.to, message.tag, message.len)), "{call:?}");
    }
}

impl Model<'_> {
    fn replay(&mut self, number: usize, call: &Call) {
        match call.kind {
            Kind::Send(_) => {}
            Kind::Probe(filter) => self.check_probe(call, filter),
            Kind::Claim(filter) => {
                let send = self.take(number, call, filter);
                self.claims.extend(send.map(|send| (number, send)));
            }
            Kind::Receive { filter, capacity } => match self.take(number, call, filter) {
                Some(send) => self.check_delivery(number, call, send, capacity),
                None => assert!(end_of(call).bytes.iter().all(|&byte| byte == BLANK), "written in vain: {call:?}"),
            },
            Kind::Accept { claim, capacity } => {
                assert_eq!(call.stuck_at, None, "stuck: {call:?}");
                assert_eq!(status_of(call), status_of(&self.history[claim]), "{call:?}");
                self.check_delivery(number, call, self.claims[&claim], Some(capacity));
            }
        }
    }

    fn accepted_by(&self, filter: Filter) -> impl Iterator<Item = (usize, &Sending)> {
        self.left
            .iter()
            .filter(move |(_, message)| accepts(filter, message))
            .map(|(&number, message)| (number, message))
    }

    /// The oldest send left that `filter` accepts and that was not cancelled.
    fn oldest(&self, filter: Filter) -> Option<usize> {
        self.accepted_by(filter).map(|(number, _)| number).find(|&number| !is_cancelled(&self.history[number]))
    }

    /// Gives the number of the send that a receive or a claim got, if it got one.
    fn take(&mut self, number: usize, call: &Call, filter: Filter) -> Option<usize> {
        if let (Some(stuck_at), Some(send)) = (call.stuck_at, self.oldest(filter)) {
            assert!(send >= stuck_at, "stuck: {call:?}, though it accepts {:?}", self.history[send]);
        }
        let Some(status) = status_of(call) else {
            let closed = matches!(end_of(call).result, Err(Error::Closed | Error::PeerLeft { .. }));
            assert!(if call.asked_to_cancel { is_cancelled(call) } else { closed }, "failed: {call:?}");
            return None;
        };
        let send = self.oldest(Filter { from: filter.from.or(status.peer().rank()), ..filter });
        let send = send.unwrap_or_else(|| panic!("no such message was sent, or it was cancelled: {call:?}"));
        let (message, sent) = (self.left.remove(&send).unwrap(), &self.history[send]);
        assert_eq!(envelope(status), (message.from, message.tag, message.len), "out of order: {call:?}");
        if let (true, Some(end)) = (message.synchronous, &sent.end) {
            assert!(number < end.at, "ended before call {number} could match it: {sent:?}");
        }
        Some(send)
    }

    /// A probe may also see a message that is cancelled afterwards.
    fn check_probe(&self, call: &Call, filter: Filter) {
        let status = status_of(call).unwrap();
        let filter = Filter { from: filter.from.or(status.peer().rank()), ..filter };
        let oldest = self.oldest(filter).unwrap_or(usize::MAX);
        let mut visible = self.accepted_by(filter).take_while(|&(number, _)| number <= oldest);
        assert!(visible.any(|(_, sent)| envelope(status) == (sent.from, sent.tag, sent.len)), "out of order: {call:?}");
    }

    fn check_delivery(&self, number: usize, call: &Call, send: usize, capacity: Option<usize>) {
        let (end, sent, len) = (end_of(call), &self.history[send], status_of(call).unwrap().len());
        assert!(sent.stuck_at.is_none_or(|at| at <= number), "stuck: {sent:?}, though call {number} receives it");

        let capacity = capacity.unwrap_or(len);
        let reported = if let Err(Error::Truncated { capacity, .. }) = end.result { Some(capacity) } else { None };
        assert_eq!(reported, (len > capacity).then_some(capacity), "wrong truncation: {call:?}");

        let mut expected = content(send, len);
        expected.resize(capacity, BLANK);
        if end.bytes != expected {
            let first = end.bytes.iter().zip(&expected).position(|(got, wanted)| got != wanted);
            panic!("wrong bytes from offset {first:?}: {call:?}, which should have those of {sent:?}");
        }
    }
}
