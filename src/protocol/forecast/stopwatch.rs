//! Timing payloads at the end that receives them, which alone knows when they arrive, and telling the sender.

use stratos_drivers::Lane;
use stratos_strategies::SMALL_MESSAGE;

use super::sizes::class_of;
use crate::protocol::link::{Control, Via};
use crate::protocol::rail::Way;
use crate::protocol::transmit::CONTROL_BACKLOG;
use crate::protocol::wire::{Pong, Rate, Record, Took};
use crate::protocol::{Core, InboundId, Time};

/// One sample of bandwidth covers this much time. Trades the noise of late wake-ups against the time to notice a
/// change.
const SAMPLE_TIME: Time = 16_000_000;

/// A link's first samples are shorter, so that it is soon known.
const FIRST_SAMPLE_TIME: Time = 4_000_000;
const FIRST_SAMPLES: u8 = 5;

/// The first bytes after a silence are not timed: shapers let a burst through, and they pile up while a receiver wakes.
const WARM_UP: usize = 32 * 1024;

/// The least time between reports on whole messages of one size, each of which is a frame that was not needed.
const REPORT_EVERY: Time = 2_000_000;

/// The payload that has come on one link with no pause on the sender's part.
#[derive(Default)]
pub(in crate::protocol) struct Run {
    /// When any payload last came, and when any that no cap paces.
    pub heard_at: Time,
    last: Time,
    warming: usize,
    /// The sample so far.
    bytes: u64,
    nanos: Time,
    samples: u8,
    /// The answer that a ping waits for.
    pub pong: Option<Pong>,
}

/// Finds the messages that have a peer's links to themselves.
#[derive(Default)]
pub(in crate::protocol) struct Stopwatch {
    /// The messages that are matched and have yet to arrive.
    transfers: usize,
    alone: Option<InboundId>,
    /// By class of size: when to report again.
    due: Vec<Time>,
}

impl Stopwatch {
    pub fn start(&mut self, id: InboundId) {
        self.alone = (self.transfers == 0).then_some(id);
        self.transfers += 1;
    }

    /// Gives whether the message was alone from start to end.
    pub fn stop(&mut self, id: InboundId) -> bool {
        self.transfers -= 1;
        self.alone.take() == Some(id)
    }
}

impl Core {
    /// Some bytes of a message have come by a link.
    pub(in crate::protocol) fn time_arrival(&mut self, via: Via, id: InboundId, bytes: usize) {
        let (now, inbound) = (self.now(), &mut self.inbound[id]);
        let link = &mut self.peers[via];
        let run = &mut link.run;
        run.heard_at = now;
        if inbound.is_capped() {
            return;
        }
        let last = std::mem::replace(&mut run.last, now);
        // Only if the message was wanted before the last bytes came can the link have been busy since.
        if inbound.matched().matched_at >= last {
            run.warming = WARM_UP;
        }
        if run.warming > 0 {
            run.warming = run.warming.saturating_sub(bytes);
            return;
        }
        (run.bytes, run.nanos) = (run.bytes + bytes as u64, run.nanos + (now - last));
        if run.nanos >= if run.samples < FIRST_SAMPLES { FIRST_SAMPLE_TIME } else { SAMPLE_TIME } {
            run.samples = run.samples.saturating_add(1);
            let (bytes, nanos) = (std::mem::take(&mut run.bytes), std::mem::take(&mut run.nanos));
            self.rails[link.rail()].window(Way::In).follow(bytes as f64 * 1e9 / nanos as f64);
            self.report(via, Rate { bytes, nanos });
        }
    }

    /// A message that was alone, and free to use any link at any pace, has arrived.
    pub(in crate::protocol) fn time_message(&mut self, via: Via, bytes: usize, matched_at: Time) {
        if bytes <= SMALL_MESSAGE {
            return;
        }
        let (now, class, due) = (self.now(), class_of(bytes), &mut self.peers[via.peer as usize].stopwatch.due);
        due.resize(due.len().max(class + 1), 0);
        if now >= due[class] {
            due[class] = now + REPORT_EVERY;
            self.report(via, Took { bytes: bytes as u64, nanos: now - matched_at });
        }
    }

    fn report(&mut self, via: Via, record: impl Into<Record>) {
        if self.peers[via].control[Lane::Express as usize].len() < CONTROL_BACKLOG {
            self.push_record(via, record);
        }
    }

    pub(in crate::protocol) fn handle_ping(&mut self, via: Via) {
        let (now, run) = (self.now(), &mut self.peers[via].run);
        let quiet = if run.heard_at == 0 { u32::MAX } else { u32::try_from(now - run.heard_at).unwrap_or(u32::MAX) };
        if run.pong.replace(Pong { quiet }).is_none() {
            self.push_control(via, Lane::Express, Control::Pong);
        }
    }
}
