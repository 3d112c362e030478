//! What the ranks did and saw in a run.

use stratos::{Error, Event, Status};

use crate::script::Op;

#[derive(Default)]
pub struct History {
    /// A send's tag is its place here.
    pub calls: Vec<Call>,
    /// By rank.
    pub fates: Vec<Fate>,
    /// By rank: its events, each with the step at which it was seen.
    pub events: Vec<Vec<(usize, Event)>>,
    /// Small messages too may have gone by rendezvous.
    pub is_short_of_credit: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Lives,
    Closed,
    /// Maybe while it was closing.
    Killed,
}

#[derive(Debug)]
pub struct Call {
    pub rank: usize,
    pub op: Op,
    /// The step.
    pub at: usize,
    /// The step at which its end was seen. That of a call which is to be cancelled is seen only after that.
    pub end: Option<(usize, Result<Status, Error>)>,
}

impl Call {
    pub fn result(&self) -> Option<&Result<Status, Error>> {
        self.end.as_ref().map(|(_, result)| result)
    }

    pub fn is_to_be_cancelled(&self) -> bool {
        matches!(self.op, Op::Send { cancel_after: Some(_), .. } | Op::Receive { cancel_after: Some(_), .. })
    }

    /// The peer that it names.
    pub fn peer(&self) -> Option<usize> {
        match self.op {
            Op::Send { to, .. } => Some(to),
            Op::Receive { from, .. } => from,
            Op::Collective(_) | Op::Close => None,
        }
    }
}
