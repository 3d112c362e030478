//! Follows each message from its call to its end, for the counters and the trace.

use rustc_hash::FxHashMap;

use super::counters::{Tallies, Tally};
use super::trace::{Event, Kind, Recorder};
use crate::Peer;
use crate::protocol::{RequestId, Time, Way};
use crate::setup::Communicator;

#[derive(Clone, Copy)]
pub(crate) struct Message {
    pub flow: u32,
    pub peer: Peer,
    pub tag: u64,
    pub len: usize,
    pub way: Way,
}

/// What happens to a request that has a message.
pub(crate) enum Turn {
    /// It lacks credit.
    Stalled,
    /// All of it is in a packet for this rail.
    Packed {
        rail: usize,
    },
    /// Its rendezvous request is.
    Requested,
    Granted,
    Sliced {
        rail: usize,
        len: usize,
        is_last: bool,
    },
    Ended {
        is_success: bool,
    },
}

struct Life {
    message: Message,
    /// Counts the session's messages.
    number: u64,
    phase: Kind,
    since: Time,
    /// The time in earlier phases that counts as queued.
    queued: Time,
}

/// What a flow's label stood for last.
#[derive(Default)]
pub(super) struct Description {
    pub qos: String,
    communicator: Option<Communicator>,
}

#[derive(Default)]
pub(crate) struct Observer {
    lives: FxHashMap<RequestId, Life>,
    messages: u64,
    /// By rail: the send that had its last slice, and has more to come.
    part_sent: FxHashMap<usize, RequestId>,
    pub(super) flows: FxHashMap<u32, Description>,
    pub(super) tallies: Tallies,
    pub(super) recorder: Option<Recorder>,
}

impl Life {
    /// An event that takes no time.
    fn instant(&self, kind: Kind, now: Time) -> Event {
        Event { kind, start: now, end: now, number: self.number, message: self.message }
    }

    /// Ends its phase, and gives that.
    fn enter(&mut self, phase: Kind, now: Time) -> Event {
        let ended = Event { start: self.since, ..self.instant(self.phase, now) };
        if matches!(self.phase, Kind::Queued | Kind::Granted) {
            self.queued += now - self.since;
        }
        (self.phase, self.since) = (phase, now);
        ended
    }
}

impl Observer {
    pub(super) fn new(recorder: Option<Recorder>) -> Observer {
        Observer { recorder, ..Observer::default() }
    }

    pub fn describe(&mut self, label: u32, qos: String, communicator: Option<Communicator>) {
        self.flows.insert(label, Description { qos, communicator });
    }

    /// What a user knows a flow as, in words that the settings file takes.
    pub(super) fn name_of(&self, label: u32) -> String {
        let communicator = self.flows.get(&label).and_then(|flow| flow.communicator.as_ref());
        let Some(Communicator { order, name }) = communicator else { return format!("flow {label}") };
        let name = name.replace(char::is_control, " ");
        match order {
            Some(order) if name.is_empty() => format!("communicator {order}"),
            Some(order) => format!("communicator {order} ({name})"),
            None => name,
        }
    }

    /// A message has taken the small path, in no time. The clock is read only for a trace.
    pub fn pass(&mut self, message: Message, rail: usize, clock: impl FnOnce() -> Time) {
        if message.way == Way::Out {
            self.take_rail(rail, message.flow);
        }
        self.count(&message, 0);
        if let Some(recorder) = &mut self.recorder {
            self.messages += 1;
            let now = clock();
            recorder.push(Event { kind: Kind::Done, start: now, end: now, number: self.messages, message });
        }
    }

    /// A send has been posted, or a receive matched.
    pub fn begin(&mut self, id: RequestId, message: Message, now: Time) {
        self.messages += 1;
        let phase = if message.way == Way::Out { Kind::Queued } else { Kind::Matched };
        self.lives.insert(id, Life { message, number: self.messages, phase, since: now, queued: 0 });
        if message.way == Way::Out {
            self.tallies.update(&message, |Tally { counters, .. }| {
                counters.queue_depth += 1;
                counters.max_queue_depth = counters.max_queue_depth.max(counters.queue_depth);
            });
        }
    }

    pub fn follow(&mut self, id: RequestId, turn: Turn, clock: impl FnOnce() -> Time) {
        let Some(life) = self.lives.get_mut(&id) else { return };
        let (message, now) = (life.message, clock());
        let mut record = |event| self.recorder.iter_mut().for_each(|recorder| recorder.push(event));
        match turn {
            Turn::Stalled => {
                record(life.instant(Kind::Stalled, now));
                self.tallies.update(&message, |tally| tally.counters.credit_stalls += 1);
            }
            Turn::Packed { rail } => self.take_rail(rail, message.flow),
            Turn::Requested => record(life.enter(Kind::Requested, now)),
            Turn::Granted => record(life.enter(Kind::Granted, now)),
            Turn::Sliced { rail, len, is_last } => {
                if life.phase != Kind::Sliced {
                    record(life.enter(Kind::Sliced, now));
                }
                record(Event { message: Message { len, ..message }, ..life.instant(Kind::Slice, now) });
                self.take_rail(rail, message.flow);
                if is_last {
                    self.part_sent.retain(|_, other| *other != id);
                } else {
                    self.part_sent.insert(rail, id);
                }
            }
            Turn::Ended { is_success } => {
                let end = if is_success { Kind::Done } else { Kind::Failed };
                record(life.enter(end, now));
                record(life.instant(end, now));
                let queued = life.queued;
                self.lives.remove(&id);
                if message.way == Way::Out {
                    self.tallies.update(&message, |tally| tally.counters.queue_depth -= 1);
                }
                if is_success {
                    self.count(&message, queued);
                }
            }
        }
    }

    fn count(&mut self, message: &Message, queued: Time) {
        self.tallies.update(message, |tally| match message.way {
            Way::Out => tally.add_send(message.len, queued),
            Way::In => {
                tally.counters.messages_received += 1;
                tally.counters.bytes_received += message.len as u64;
            }
        });
    }

    /// Payload of `flow` leaves on a rail, ahead of the rest of any other flow's that was part sent there.
    fn take_rail(&mut self, rail: usize, flow: u32) {
        let passed = self.part_sent.get(&rail).and_then(|id| self.lives.get(id)).map(|life| life.message);
        if let Some(passed) = passed.filter(|passed| passed.flow != flow) {
            self.part_sent.remove(&rail);
            self.tallies.update(&passed, |tally| tally.counters.preemptions += 1);
        }
    }
}
