//! A script: a cluster, and what its ranks do when.

use std::time::Duration;

use stratos::sim::{Cluster, Model};
use stratos::{Qos, Session};

pub const KIB: usize = 1024;

/// The flows of messages are those below this one, which has the collectives.
pub const COLLECTIVES: usize = 3;

#[derive(Clone, Debug)]
pub struct Script {
    pub model: Model,
    /// By rank, and then by flow.
    pub qos: Vec<[Qos; COLLECTIVES + 1]>,
    /// The limits on unexpected bytes and envelopes, if not the defaults.
    pub limits: Option<(usize, usize)>,
    /// In the order of time, each with its rank.
    pub ops: Vec<(Duration, usize, Op)>,
}

/// A rank that has gone does nothing more.
#[derive(Clone, Copy, Debug)]
pub enum Op {
    Send {
        to: usize,
        flow: usize,
        len: usize,
        synchronous: bool,
        cancel_after: Option<Duration>,
    },
    /// It takes any tag, so that it must get the next message of its flow.
    Receive {
        from: Option<usize>,
        flow: usize,
        cancel_after: Option<Duration>,
    },
    Collective(Collective),
    Close,
}

/// Lengths are in `u64`s, for each member.
#[derive(Clone, Copy, Debug)]
pub enum Collective {
    Barrier,
    Broadcast { root: usize, len: usize },
    Allreduce { len: usize },
    Alltoall { len: usize },
}

impl Op {
    pub fn send(to: usize, flow: usize, len: usize) -> Op {
        Op::Send { to, flow, len, synchronous: false, cancel_after: None }
    }

    pub fn receive(from: Option<usize>, flow: usize) -> Op {
        Op::Receive { from, flow, cancel_after: None }
    }
}

impl Script {
    pub fn ranks(&self) -> usize {
        self.qos.len()
    }

    pub fn cluster(&self) -> Cluster {
        let settings = |_| match self.limits {
            Some((bytes, envelopes)) => Session::builder().unexpected_limit(bytes).envelope_limit(envelopes),
            None => Session::builder(),
        };
        Cluster::with_settings(self.ranks() as u32, self.model.clone(), settings).unwrap()
    }

    /// The longest message that is sent to a rank on a flow.
    pub fn longest(&self, rank: usize, label: usize) -> usize {
        let lens = self.ops.iter().filter_map(|&(.., op)| match op {
            Op::Send { to, flow, len, .. } if (to, flow) == (rank, label) => Some(len),
            _ => None,
        });
        lens.max().unwrap_or(0)
    }
}
