//! Runs a program, receives what it left behind, and closes its cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::ManuallyDrop;
use std::time::Duration;

use stratos::sim::Cluster;
use stratos::{Flow, Peer, Qos, Sender};

use crate::buffer::{BLANK, Buffer, Shape, content};
use crate::history::{History, Kind};
use crate::program::{Filter, Op, Program, Sending, Sink};
use crate::requests::{Requests, Yield};

/// What each link may hold beyond the session's limits, as `Builder` documents.
const OWN_BYTES: usize = 80 * 1024;
const OWN_ENVELOPES: usize = 512;

/// Below this many unexpected envelopes, no limit is a reason to keep a message at its sender.
const FEW_ENVELOPES: usize = OWN_ENVELOPES / 4;

struct Runner<'a> {
    program: &'a Program,
    /// First, so that no flow or request is left to wait for a cluster that has been dropped.
    cluster: Cluster,
    flows: BTreeMap<(usize, u32), Flow>,
    /// The rank and flow of every send's destination.
    inboxes: BTreeSet<(usize, u32)>,
    abandoned: BTreeSet<usize>,
    requests: Requests,
}

pub fn run(program: &Program) -> History {
    // After a panic inside the library its destructors may panic too, which would abort instead of shrinking.
    let mut runner = ManuallyDrop::new(Runner {
        program,
        cluster: program.cluster(),
        flows: BTreeMap::new(),
        inboxes: BTreeSet::new(),
        abandoned: BTreeSet::new(),
        requests: Requests::new(),
    });
    for &op in &program.ops {
        runner.apply(op);
        runner.requests.record();
        runner.check_limits();
        runner.cluster.check_invariants();
    }
    runner.drain();
    runner.close();
    ManuallyDrop::into_inner(runner).requests.history
}

fn blank(capacity: usize, shape: Shape) -> Buffer {
    shape.scatter(&vec![BLANK; capacity])
}

fn gathered(len: usize, shape: Shape) -> impl FnOnce(Buffer) -> Yield {
    move |buffer| Yield::Bytes(shape.gather(buffer, len))
}

impl Runner<'_> {
    fn apply(&mut self, op: Op) {
        let ranks = self.program.ranks.len();
        match op {
            Op::Send { message, times } => {
                let message = Sending { from: message.from % ranks, to: message.to % ranks, ..message };
                (0..times).for_each(|_| self.send(message));
            }
            Op::Receive { filter, sink, callback, times } => {
                (0..times).for_each(|_| self.receive(self.within_job(filter), sink, callback));
            }
            Op::Probe(filter) => drop(self.probe(self.within_job(filter))),
            Op::Accept(buffer) => self.accept(buffer),
            Op::Cancel(request) => self.requests.cancel(request),
            Op::Abandon(request) => self.abandoned.extend(self.requests.abandon(request)),
            Op::Wait { request, micros } => self.requests.wait(request, Duration::from_micros(micros)),
            Op::SetQos { rank, flow, qos } => {
                let qos = qos.build(&self.cluster.session(0).rails());
                self.flow(rank % ranks, flow).set_qos(qos).unwrap();
            }
            Op::DropFlow { rank, flow } => drop(self.flows.remove(&(rank % ranks, flow))),
            Op::Progress(rank) => drop(self.cluster.session(rank % ranks).progress()),
            Op::Pause(rank) => self.cluster.set_paused(rank % ranks, true),
            Op::Resume(rank) => self.cluster.set_paused(rank % ranks, false),
            Op::RunFor { micros } => self.cluster.run_for(Duration::from_micros(micros)),
            Op::Settle => self.settle(),
        }
    }

    fn ranks(&self) -> std::ops::Range<usize> {
        0..self.program.ranks.len()
    }

    fn within_job(&self, filter: Filter) -> Filter {
        let ranks = self.program.ranks.len();
        Filter { rank: filter.rank % ranks, from: filter.from.map(|from| from % ranks), ..filter }
    }

    /// A flow that is not open opens with no QoS.
    fn flow(&mut self, rank: usize, label: u32) -> Flow {
        let open = || self.cluster.session(rank).flow(label, Qos::fifo()).unwrap();
        self.flows.entry((rank, label)).or_insert_with(open).clone()
    }

    fn peer(&self, rank: usize, other: usize) -> Peer {
        self.cluster.session(rank).peer(other).unwrap()
    }

    fn resolve(&mut self, filter: Filter) -> (Flow, Option<Peer>) {
        (self.flow(filter.rank, filter.flow), filter.from.map(|from| self.peer(filter.rank, from)))
    }

    fn send(&mut self, message: Sending) {
        let flow = self.flow(message.from, message.flow);
        let sender = if message.synchronous { flow.synchronous() } else { Sender::from(&flow) };
        let sender = message.priority.into_iter().fold(sender, Sender::with_priority);
        let buffer = message.shape.scatter(&content(self.requests.history.len(), message.len));
        let request = sender.isend(self.peer(message.from, message.to), message.tag, buffer).unwrap();
        self.requests.add(Kind::Send(message), request, message.callback, gathered(message.len, message.shape));
        self.inboxes.insert((message.to, message.flow));
    }

    fn receive(&mut self, filter: Filter, sink: Sink, callback: bool) {
        let ((flow, from), tag) = (self.resolve(filter), filter.tag);
        let kind = |capacity| Kind::Receive { filter, capacity };
        let requests = &mut self.requests;
        match sink {
            Sink::Allocate => requests.add(kind(None), flow.irecv_vec(from, tag).unwrap(), callback, Yield::Bytes),
            Sink::Claim => requests.add(Kind::Claim(filter), flow.iclaim(from, tag).unwrap(), callback, Yield::Claimed),
            Sink::Buffer(capacity, shape) => {
                let request = flow.irecv(from, tag, blank(capacity, shape)).unwrap();
                requests.add(kind(Some(capacity)), request, callback, gathered(capacity, shape));
            }
        }
    }

    fn probe(&mut self, filter: Filter) -> bool {
        let (flow, from) = self.resolve(filter);
        let found = flow.try_probe(from, filter.tag).unwrap();
        found.inspect(|&status| self.requests.add_ended(Kind::Probe(filter), status)).is_some()
    }

    fn accept(&mut self, buffer: Option<(usize, Shape)>) {
        if let (Some((claim, message)), Some((capacity, shape))) = (self.requests.claimed.pop_front(), buffer) {
            let request = message.irecv(blank(capacity, shape)).unwrap();
            self.requests.add(Kind::Accept { claim, capacity }, request, false, gathered(capacity, shape));
        }
    }

    fn settle(&mut self) {
        self.ranks().for_each(|rank| self.cluster.set_paused(rank, false));
        self.cluster.run();
        self.requests.sweep();
        let crowded = |rank: usize| {
            self.program.ranks[rank].envelope_limit.is_some()
                && self.cluster.unexpected_envelopes(rank) >= FEW_ENVELOPES
        };
        if !self.ranks().any(crowded) {
            let now = self.requests.history.len();
            for (number, call) in self.requests.history.iter_mut().enumerate() {
                if call.end.is_none() && !self.abandoned.contains(&number) {
                    call.stuck_at = Some(now);
                }
            }
        }
    }

    fn check_limits(&self) {
        let links = self.program.ranks.len();
        for (rank, settings) in self.program.ranks.iter().enumerate() {
            let (bytes, envelopes) = (self.cluster.unexpected_bytes(rank), self.cluster.unexpected_envelopes(rank));
            let within = |held, limit: Option<usize>, own| limit.is_none_or(|limit| held <= limit + links * own);
            assert!(within(bytes, settings.unexpected_limit, OWN_BYTES), "rank {rank} holds {bytes} bytes");
            assert!(
                within(envelopes, settings.envelope_limit, OWN_ENVELOPES),
                "rank {rank} holds {envelopes} messages"
            );
        }
    }

    /// Receives every message that is left.
    fn drain(&mut self) {
        loop {
            self.settle();
            let before = self.requests.history.len();
            while let Some((_, message)) = self.requests.claimed.front() {
                self.accept(Some((message.status().len(), Shape::Whole)));
            }
            for (rank, flow) in self.inboxes.clone() {
                let anything = Filter { rank, flow, from: None, tag: None };
                while self.probe(anything) {
                    self.receive(anything, Sink::Allocate, false);
                }
            }
            if self.requests.history.len() == before {
                return;
            }
        }
    }

    /// Closing ends the receives for which no message was sent.
    fn close(&mut self) {
        for rank in self.ranks() {
            let held = (self.cluster.unexpected_bytes(rank), self.cluster.unexpected_envelopes(rank));
            assert_eq!(held, (0, 0), "rank {rank} holds messages that no probe finds");
        }
        self.ranks().for_each(|rank| self.cluster.session(rank).close().unwrap());
        self.requests.sweep();
        for (number, call) in self.requests.history.iter().enumerate() {
            assert!(call.end.is_some() || self.abandoned.contains(&number), "outlived its session: {call:?}");
        }
    }
}
