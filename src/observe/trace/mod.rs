//! A trace: the [`Recorder`] keeps a session's latest events, and at its close they join the other ranks' in one [`file`](mod@file).

mod chrome;
mod file;
mod lock;
mod paje;
mod timeline;

use std::collections::VecDeque;
use std::time::{Duration, SystemTime};

pub(crate) use self::file::Format;
pub(super) use self::file::TraceFile;
use super::Message;
use crate::protocol::Time;

/// A phase of a message's life, or something that happens in one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// A send waits for its turn.
    Queued,
    /// It waits for its first grant.
    Requested,
    /// It waits for the turn of its first slice.
    Granted,
    /// Its payload is under way.
    Sliced,
    /// A receive has its envelope, and waits for the payload.
    Matched,
    Slice,
    Stalled,
    Done,
    Failed,
}

impl Kind {
    fn name(self) -> &'static str {
        match self {
            Kind::Queued => "queued",
            Kind::Requested => "requested",
            Kind::Granted => "granted",
            Kind::Sliced => "sliced",
            Kind::Matched => "matched",
            Kind::Slice => "slice",
            Kind::Stalled => "credit stall",
            Kind::Done => "done",
            Kind::Failed => "failed",
        }
    }

    fn is_phase(self) -> bool {
        matches!(self, Kind::Queued | Kind::Requested | Kind::Granted | Kind::Sliced | Kind::Matched)
    }
}

/// Each says all about itself, so that any can be dropped.
#[derive(Clone, Copy)]
pub(super) struct Event {
    pub kind: Kind,
    pub start: Time,
    pub end: Time,
    /// The message's, among those of its session.
    pub number: u64,
    pub message: Message,
}

pub(super) struct Recorder {
    events: VecDeque<Event>,
    limit: usize,
    dropped: u64,
    /// When the core's clock read 0, unless it is virtual.
    origin: Option<SystemTime>,
}

impl Recorder {
    pub fn new(limit: usize, now: Option<Time>) -> Recorder {
        let origin = now.map(|now| SystemTime::now() - Duration::from_nanos(now));
        Recorder { events: VecDeque::new(), limit, dropped: 0, origin }
    }

    /// Past the limit, the oldest event goes.
    pub fn push(&mut self, event: Event) {
        if self.events.len() == self.limit {
            self.events.pop_front();
            self.dropped += 1;
        }
        self.events.push_back(event);
    }
}
