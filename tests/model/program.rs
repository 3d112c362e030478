//! A program: a cluster, and the calls that its ranks make, in one order.
//!
//! Any list of operations is a valid program, so that shrinking can take out whichever it likes.

use std::time::Duration;

use stratos::policy::{Message, Policy, Urgency};
use stratos::sim::{Cluster, Model};
use stratos::{Builder, Copying, Qos, Session, Strategy};

use crate::buffer::Shape;

#[derive(Clone, Debug)]
pub struct Program {
    pub network: Network,
    pub ranks: Vec<Settings>,
    pub ops: Vec<Op>,
}

/// Ranks are taken modulo their number. A request is named by how many newer ones are still unfinished.
#[derive(Clone, Copy, Debug)]
pub enum Op {
    Send {
        message: Sending,
        times: usize,
    },
    Receive {
        filter: Filter,
        sink: Sink,
        callback: bool,
        times: usize,
    },
    Probe(Filter),
    /// Gives a buffer to the oldest message that has been claimed or, with none, drops the message.
    Accept(Option<(usize, Shape)>),
    Cancel(usize),
    /// Drops a request, if it is a send that has not been asked to cancel.
    Abandon(usize),
    Wait {
        request: usize,
        micros: u64,
    },
    SetQos {
        rank: usize,
        flow: u32,
        qos: FlowQos,
    },
    DropFlow {
        rank: usize,
        flow: u32,
    },
    Progress(usize),
    Pause(usize),
    Resume(usize),
    RunFor {
        micros: u64,
    },
    /// Resumes every rank, and runs until nothing moves.
    Settle,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Sending {
    pub from: usize,
    pub to: usize,
    pub flow: u32,
    pub tag: u64,
    pub len: usize,
    pub shape: Shape,
    pub priority: Option<i32>,
    pub synchronous: bool,
    pub callback: bool,
}

/// Which messages a receive or a probe takes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Filter {
    pub rank: usize,
    pub flow: u32,
    pub from: Option<usize>,
    pub tag: Option<u64>,
}

#[derive(Clone, Copy, Debug)]
pub enum Sink {
    Allocate,
    Buffer(usize, Shape),
    Claim,
}

#[derive(Clone, Copy, Debug)]
pub struct FlowQos {
    pub policy: &'static str,
    pub priority: i32,
    pub weight: Option<u16>,
    pub rate_cap: Option<u64>,
    pub copying: Copying,
    /// Taken modulo the number of rails.
    pub rail: Option<usize>,
}

impl FlowQos {
    pub fn build(self, rails: &[String]) -> Qos {
        let qos = Qos::policy(self.policy).with_priority(self.priority).with_copying(self.copying);
        let qos = self.weight.into_iter().fold(qos, Qos::with_weight);
        let qos = self.rail.map(|rail| rails[rail % rails.len()].clone()).into_iter().fold(qos, Qos::with_rail);
        self.rate_cap.into_iter().fold(qos, Qos::with_rate_cap)
    }
}

/// What differs from the default [`Model`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Network {
    pub latency_ns: Option<u64>,
    pub bandwidth: Option<u64>,
    pub queue: Option<usize>,
    pub gather_ns: Option<u64>,
    pub cpu_bound: bool,
    pub rdma: bool,
    pub measured: bool,
    pub long_eager: bool,
    /// The latency and the bandwidth of each further rail.
    pub rails: [Option<(u64, u64)>; 2],
}

impl Network {
    fn build(self) -> Model {
        let mut model = Model::default();
        model = self.latency_ns.map(Duration::from_nanos).into_iter().fold(model, Model::latency);
        model = self.gather_ns.map(Duration::from_nanos).into_iter().fold(model, Model::gather);
        model = self.bandwidth.into_iter().fold(model, Model::bandwidth);
        model = self.queue.into_iter().fold(model, Model::queue);
        for (latency, bandwidth) in self.rails.into_iter().flatten() {
            model = model.add_rail(Duration::from_nanos(latency), bandwidth);
        }
        model = if self.cpu_bound { model.cpu_bound() } else { model };
        model = if self.rdma { model.rdma() } else { model };
        model = if self.long_eager { model.long_eager() } else { model };
        if self.measured { model.measured() } else { model }
    }
}

/// What differs from a default session.
#[derive(Clone, Copy, Debug, Default)]
pub struct Settings {
    pub aggregate: bool,
    pub strict: bool,
    pub floor: Option<f64>,
    pub rate_weight: Option<f64>,
    pub unexpected_limit: Option<usize>,
    pub envelope_limit: Option<usize>,
}

impl Settings {
    fn build(self) -> Builder {
        let strategy = if self.aggregate { Strategy::Aggregate } else { Strategy::Stratos };
        let mut builder = Session::builder().strategy(strategy).policy(ByTag);
        builder = if self.strict { builder.strict_order(["rate", "by-tag", "fifo"]) } else { builder };
        builder = self.floor.into_iter().fold(builder, Builder::floor);
        builder = self.rate_weight.into_iter().fold(builder, |builder, weight| builder.policy_weight("rate", weight));
        builder = self.unexpected_limit.into_iter().fold(builder, Builder::unexpected_limit);
        self.envelope_limit.into_iter().fold(builder, Builder::envelope_limit)
    }
}

impl Program {
    pub fn cluster(&self) -> Cluster {
        Cluster::with_settings(self.ranks.len() as u32, self.network.build(), |rank| self.ranks[rank].build()).unwrap()
    }
}

/// A user's policy whose urgencies disagree with its ranks, which no built-in policy's do.
struct ByTag;

impl Policy for ByTag {
    fn name(&self) -> &str {
        "by-tag"
    }

    fn rank(&self, message: &Message) -> i64 {
        (message.tag as i64).saturating_add(message.priority.into())
    }

    fn urgency(&self, message: &Message) -> Urgency {
        [Urgency::Low, Urgency::Urgent, Urgency::Normal][(message.tag % 3) as usize]
    }
}
