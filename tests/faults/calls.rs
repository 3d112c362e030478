//! Makes the ranks' calls, checks their buffers, and writes their ends and the ranks' events into the history.
//!
//! Ends are learnt from callbacks, since a test would make progress that is no step of the run's.

use std::fmt::Debug;
use std::sync::{LazyLock, mpsc};
use std::time::Duration;

use stratos::sim::Cluster;
use stratos::{Any, Completion, Error, Events, Failed, Flow, Group, Qos, Request, Status};

use crate::history::{Call, Fate, History};
use crate::script::{COLLECTIVES, Collective, KIB, Op, Script};

/// What a buffer holds before it is received into, and again once its request has given it back.
const BLANK: u8 = 0xEE;

/// A message's bytes start here at an offset of its tag.
static NOISE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut bytes = vec![0; 256 * KIB];
    fastrand::Rng::with_seed(0).fill(&mut bytes);
    bytes
});

static BLANKS: [u8; 256 * KIB] = [BLANK; 256 * KIB];

pub type Cancel = Box<dyn FnOnce()>;

enum Report {
    /// A call's number, its result and its buffer.
    End(usize, Result<Status, Error>, Vec<u8>),
    /// An event waits at this rank.
    Event(usize),
}

pub struct Ranks {
    pub history: History,
    pub step: usize,
    /// By rank, and then by label: a flow, and the length of its receives.
    flows: Vec<Vec<(Flow, usize)>>,
    /// The ranks that take part in collectives.
    members: Vec<usize>,
    events: Vec<Events>,
    reports: (mpsc::Sender<Report>, mpsc::Receiver<Report>),
    /// Nothing may write to these any more.
    given_back: Vec<Vec<u8>>,
    traced: bool,
}

fn split<B>(completion: Completion<B>) -> (Result<Status, Error>, B) {
    match completion {
        Ok((status, buffer)) => (Ok(status), buffer),
        Err(failed) => (Err(failed.error), failed.buffer),
    }
}

impl Ranks {
    pub fn new(cluster: &Cluster, script: &Script, traced: bool) -> Ranks {
        let members = Vec::from_iter(0..script.ranks());
        let flows_of = |&rank: &usize| {
            let flow =
                |label: usize| cluster.session(rank).flow(label as u32, script.qos[rank][label].clone()).unwrap();
            (0..=COLLECTIVES).map(|label| (flow(label), script.longest(rank, label))).collect()
        };
        let (fates, events) = (vec![Fate::Lives; members.len()], vec![Vec::new(); members.len()]);
        let ranks = Ranks {
            history: History { calls: Vec::new(), fates, events, is_short_of_credit: script.limits.is_some() },
            step: 0,
            flows: members.iter().map(flows_of).collect(),
            events: members.iter().map(|&rank| cluster.session(rank).events()).collect(),
            members,
            reports: mpsc::channel(),
            given_back: Vec::new(),
            traced,
        };
        ranks.trace(&(&script.model, &script.qos, script.limits));
        ranks.members.iter().for_each(|&rank| ranks.await_event(rank));
        ranks
    }

    pub fn trace(&self, what: &dyn Debug) {
        if self.traced {
            println!("{:5}  {what:?}", self.step);
        }
    }

    pub fn flow(&self, rank: usize, label: usize) -> &Flow {
        &self.flows[rank][label].0
    }

    /// A flow that the script does not use.
    pub fn plain_flow(&self, cluster: &Cluster, rank: usize) -> Flow {
        cluster.session(rank).flow(COLLECTIVES as u32 + 1, Qos::fifo()).unwrap()
    }

    pub fn survivors(&self) -> Vec<usize> {
        (0..self.flows.len()).filter(|&rank| self.history.fates[rank] == Fate::Lives).collect()
    }

    /// Leaves those that have gone out of the collectives to come.
    pub fn regroup(&mut self) {
        self.members = self.survivors();
    }

    fn await_event(&self, rank: usize) {
        let reports = self.reports.0.clone();
        self.events[rank].ready::<()>().then(move |_| drop(reports.send(Report::Event(rank))));
    }

    /// Makes a call. If it is to be cancelled, gives when and how.
    pub fn call(&mut self, cluster: &Cluster, rank: usize, op: Op) -> Option<(Duration, Cancel)> {
        let (number, reports) = (self.history.calls.len(), self.reports.0.clone());
        self.history.calls.push(Call { rank, op, at: self.step, end: None });
        self.trace(&format_args!("call {number} at rank {rank}: {op:?}"));
        let peer = |other| cluster.session(rank).peer(other).unwrap();
        let (started, cancel_after) = match op {
            Op::Send { to, flow, len, synchronous, cancel_after } => {
                let flow = self.flow(rank, flow);
                let sender = if synchronous { flow.synchronous() } else { flow.into() };
                (sender.isend(peer(to), number as u64, NOISE[number..][..len].to_vec()), cancel_after)
            }
            Op::Receive { from, flow, cancel_after } => {
                let (flow, capacity) = &self.flows[rank][flow];
                (flow.irecv(from.map(peer), Any, vec![BLANK; *capacity]), cancel_after)
            }
            Op::Collective(collective) => {
                self.start_collective(number, rank, collective);
                return None;
            }
            Op::Close => unreachable!("it makes no request"),
        };
        let report = move |completion| {
            let (result, buffer) = split(completion);
            drop(reports.send(Report::End(number, result, buffer)));
        };
        match (started, cancel_after) {
            (Err(failed), _) => report(Err(failed)),
            (Ok(request), None) => request.then(report),
            (Ok(mut request), Some(delay)) => {
                let cancel = move || {
                    request.cancel();
                    request.then(report);
                };
                return Some((delay, Box::new(cancel)));
            }
        }
        None
    }

    fn start_collective(&self, number: usize, rank: usize, collective: Collective) {
        let group = Group::of_ranks(self.flow(rank, COLLECTIVES), self.members.iter().copied()).unwrap();
        let (me, size) = (group.index(), group.size());
        let of = |member: usize, len: usize| vec![1_u64 << member; len];
        match collective {
            Collective::Barrier => self.watch(number, group.barrier().start(), |_| true),
            Collective::Broadcast { root, len } => {
                let expected = of(root, len);
                self.watch(number, group.broadcast(root, of(me, len)).start(), move |got| got == expected);
            }
            Collective::Allreduce { len } => {
                let started = group.allreduce_in_place(of(me, len), stratos::Op::sum()).start();
                self.watch(number, started, move |got| got == vec![(1 << size) - 1; len]);
            }
            Collective::Alltoall { len } => {
                let from = Vec::from_iter((0..size).map(|to| of(me * size + to, len))).concat();
                let expected = Vec::from_iter((0..size).map(|from| of(from * size + me, len))).concat();
                let started = group.alltoall(from, vec![0_u64; size * len]).start();
                self.watch(number, started, move |(_, got)| got == expected);
            }
        }
    }

    fn watch<B: Send + 'static>(
        &self,
        number: usize,
        started: Result<Request<B>, Failed<B>>,
        is_right: impl FnOnce(B) -> bool + Send + 'static,
    ) {
        let reports = self.reports.0.clone();
        started.unwrap().then(move |completion| {
            let (result, buffers) = split(completion);
            assert!(result.is_err() || is_right(buffers), "call {number} has succeeded with a wrong result");
            drop(reports.send(Report::End(number, result, Vec::new())));
        });
    }

    /// Writes down what a step has brought.
    pub fn observe(&mut self, cluster: &Cluster) {
        if self.traced {
            cluster.take_log().iter().for_each(|transit| self.trace(transit));
        }
        while let Ok(report) = self.reports.1.try_recv() {
            match report {
                Report::End(number, result, buffer) => self.end(number, result, buffer),
                Report::Event(rank) => {
                    // An error is the end of the events, at a rank that has gone.
                    let Ok(event) = self.events[rank].test() else { continue };
                    self.trace(&format_args!("rank {rank} sees {event:?}"));
                    self.history.events[rank].push((self.step, event.expect("an event was said to be ready")));
                    self.await_event(rank);
                }
            }
        }
        self.step += 1;
    }

    fn end(&mut self, number: usize, result: Result<Status, Error>, mut buffer: Vec<u8>) {
        self.trace(&format_args!("call {number} ends: {result:?}"));
        let call = &mut self.history.calls[number];
        if let (Op::Receive { .. }, Ok(status)) = (call.op, &result) {
            let (message, rest) = buffer.split_at(status.len());
            let is_right = *message == NOISE[status.tag() as usize..][..status.len()] && *rest == BLANKS[..rest.len()];
            assert!(is_right, "call {number} has got the wrong bytes: {status:?}");
        }
        call.end = Some((self.step, result));
        buffer.fill(BLANK);
        self.given_back.push(buffer);
    }

    pub fn take_history(&mut self, cluster: &Cluster) -> History {
        self.observe(cluster);
        let untouched = self.given_back.iter().all(|buffer| *buffer == BLANKS[..buffer.len()]);
        assert!(untouched, "a buffer was written to after its request had given it back");
        std::mem::take(&mut self.history)
    }
}
