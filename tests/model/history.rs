//! What a program asked for, and what it saw.

use stratos::{Result, Status};

use crate::program::{Filter, Sending};

/// The calls in the order made. A call's index is its number, and the number of calls so far serves as the time.
pub type History = Vec<Call>;

#[derive(Debug)]
pub struct Call {
    pub kind: Kind,
    pub asked_to_cancel: bool,
    /// The last time when it was unfinished, though the cluster had nothing left to do.
    pub stuck_at: Option<usize>,
    /// `None` for a send whose request was dropped.
    pub end: Option<End>,
}

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Send(Sending),
    /// With no `capacity`, it allocates.
    Receive {
        filter: Filter,
        capacity: Option<usize>,
    },
    Claim(Filter),
    /// Receives what an earlier call claimed.
    Accept {
        claim: usize,
        capacity: usize,
    },
    /// A probe that found a message.
    Probe(Filter),
}

pub struct End {
    /// When it was first seen to be over.
    pub at: usize,
    pub result: Result<Status>,
    /// All that its buffer then held.
    pub bytes: Vec<u8>,
}

impl std::fmt::Debug for End {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?} at {}", self.result, self.at)
    }
}
