//! The promises, as checks on what one flow has delivered from one peer.

use std::mem;

use crate::message::{self, Content, Receipt, may_be_cancelled};

/// What is wrong.
pub type Verdict = Result<(), String>;

#[derive(Debug, Default)]
pub struct Stream {
    /// The number that is due.
    next: u64,
    /// What the sender's next receipt must say.
    seen: Receipt,
    state: State,
    /// How many receives have failed with the peer.
    failed_receives: u64,
}

#[derive(Debug, Default, PartialEq)]
enum State {
    #[default]
    BetweenBursts,
    InBurst,
    /// The last message of the round has come.
    Ended,
    /// The peer has gone, and all that it delivered has been taken.
    Dry,
}

impl Stream {
    pub fn has_ended(&self) -> bool {
        self.state == State::Ended
    }

    /// The number of a message that is sure to come next, unless the peer dies.
    pub fn certain(&self) -> Option<u64> {
        (self.state == State::InBurst && !may_be_cancelled(self.next)).then_some(self.next)
    }

    pub fn begin_round(&mut self) {
        self.state = State::BetweenBursts;
    }

    /// Takes the next message, in the order of matching.
    pub fn accept(&mut self, flow: u32, number: u64, bytes: &[u8]) -> Verdict {
        let (due, len) = (self.next, bytes.len());
        let content = message::open(flow, number, bytes);
        let content = content.ok_or_else(|| format!("corrupted: message {number}, of {len} bytes"))?;
        if number < due {
            return Err(format!("repeated or reordered: message {number} came when {due} was due"));
        }
        if matches!(self.state, State::Ended | State::Dry) {
            return Err(format!("message {number} came after the end of the stream ({:?})", self.state));
        }
        // A receive that a death cuts short has taken a message. Those posted with it may have later ones whole.
        for missing in due..number {
            if may_be_cancelled(missing) {
                self.seen.cancelled.push(missing);
            } else if self.failed_receives < (due..=missing).filter(|&each| !may_be_cancelled(each)).count() as u64 {
                return Err(format!("lost or reordered: message {number} came when {missing} was due"));
            }
        }
        self.next = number + 1;
        match content {
            Content::Data => {
                self.seen.bytes += len as u64;
                self.state = State::InBurst;
            }
            Content::Receipt { receipt, last } => {
                let seen = mem::take(&mut self.seen);
                if seen != receipt && self.failed_receives == 0 {
                    return Err(format!("lost, or delivered though cancelled: sent {receipt:?}, but got {seen:?}"));
                }
                self.state = if last { State::Ended } else { State::BetweenBursts };
            }
        }
        Ok(())
    }

    pub fn note_failed_receive(&mut self) {
        self.failed_receives += 1;
    }

    /// All the receives that were posted are over. If one has failed, a later message would leave a gap.
    pub fn settle(&mut self) {
        if self.failed_receives > 0 {
            self.state = State::Dry;
        }
    }

    /// The peer has closed its session, and all its messages have been taken.
    pub fn check_whole(&self) -> Verdict {
        if self.has_ended() { Ok(()) } else { Err(format!("lost in a clean close: message {} and on", self.next)) }
    }
}
