//! Runs a script one step at a time with a fault in it, and then has the survivors show that they can go on.

use std::collections::BTreeMap;
use std::mem::ManuallyDrop;
use std::time::Duration;

use stratos::Any;
use stratos::sim::Cluster;

use crate::calls::{Cancel, Ranks};
use crate::fault::{Blow, Fault};
use crate::history::{Fate, History};
use crate::script::{COLLECTIVES, Collective, KIB, Op, Script};

/// Far more than any script takes.
const STEP_LIMIT: usize = 100_000;

enum Action {
    Op(usize, Op),
    Cancel(Cancel),
    Blow(Blow),
}

struct Runner {
    /// First, so that no flow or request is left to wait for a cluster that has been dropped.
    cluster: Cluster,
    ranks: Ranks,
    /// By time, and then by order of planning.
    plan: BTreeMap<(Duration, usize), Action>,
    planned: usize,
}

/// Gives the history, and the number of steps before the survivors' own calls.
pub fn run(script: &Script, fault_step: usize, fault: Fault, traced: bool) -> (History, usize) {
    let cluster = script.cluster();
    let ranks = Ranks::new(&cluster, script, traced);
    // After a panic inside the library its destructors may panic too, which would abort before the seed is printed.
    let mut runner = ManuallyDrop::new(Runner { cluster, ranks, plan: BTreeMap::new(), planned: 0 });
    script.ops.iter().for_each(|&(time, rank, op)| runner.plan(time, Action::Op(rank, op)));

    // The steps before a fault are those of the untouched run, which has checked them.
    while runner.ranks.step < fault_step && runner.step(fault_step == usize::MAX || traced) {}
    if runner.ranks.step == fault_step {
        for (delay, blow) in fault {
            if delay.is_zero() { runner.act(Action::Blow(blow)) } else { runner.plan(delay, Action::Blow(blow)) }
        }
        runner.cluster.check_invariants();
    }
    runner.settle();
    let steps = runner.ranks.step;

    runner.receive_the_rest();
    runner.answer_the_receives();
    runner.ranks.regroup();
    runner
        .ranks
        .survivors()
        .into_iter()
        .for_each(|rank| runner.op(rank, Op::Collective(Collective::Alltoall { len: 1 })));
    runner.settle();
    script.limits.inspect(|&(bytes, envelopes)| runner.use_all_credit(bytes, envelopes));
    let Runner { cluster, ranks, .. } = &mut *runner;
    let history = ranks.take_history(cluster);
    drop(ManuallyDrop::into_inner(runner));
    (history, steps)
}

impl Runner {
    fn plan(&mut self, delay: Duration, action: Action) {
        self.planned += 1;
        self.plan.insert((self.cluster.now() + delay, self.planned), action);
    }

    /// One step of the cluster, or one action. Gives false when there is neither.
    fn step(&mut self, checked: bool) -> bool {
        let next = self.plan.first_key_value().map(|(&(time, _), _)| time.saturating_sub(self.cluster.now()));
        if next == Some(Duration::ZERO) || !self.cluster.step(next.unwrap_or(Duration::MAX)) {
            let Some((_, action)) = self.plan.pop_first() else { return false };
            self.act(action);
        }
        if checked {
            self.cluster.check_invariants();
        }
        self.ranks.observe(&self.cluster);
        assert!(self.ranks.step < STEP_LIMIT, "the cluster does not come to rest");
        true
    }

    fn settle(&mut self) {
        while self.step(true) {}
    }

    fn act(&mut self, action: Action) {
        match action {
            Action::Op(rank, op) => self.op(rank, op),
            Action::Cancel(cancel) => cancel(),
            Action::Blow(blow) => self.strike(blow),
        }
    }

    fn op(&mut self, rank: usize, op: Op) {
        if let Op::Close = op {
            self.strike(Blow::Close(rank));
        } else if self.ranks.history.fates[rank] == Fate::Lives
            && let Some((delay, cancel)) = self.ranks.call(&self.cluster, rank, op)
        {
            self.plan(delay, Action::Cancel(cancel));
        }
    }

    fn strike(&mut self, blow: Blow) {
        self.ranks.trace(&blow);
        let fates = &mut self.ranks.history.fates;
        match blow {
            Blow::Kill(rank) => {
                fates[rank] = Fate::Killed;
                self.cluster.kill(rank);
            }
            Blow::Close(rank) if fates[rank] == Fate::Lives => {
                fates[rank] = Fate::Closed;
                self.cluster.start_close(rank);
            }
            Blow::Close(_) => {}
            Blow::Stall { from, to, lanes, stalled } => self.cluster.set_stalled(from, to, lanes, stalled),
        }
    }

    fn receive_the_rest(&mut self) {
        loop {
            let before = self.ranks.history.calls.len();
            for rank in self.ranks.survivors() {
                for flow in 0..COLLECTIVES {
                    while self.ranks.flow(rank, flow).try_probe(Any, Any).unwrap().is_some() {
                        self.op(rank, Op::receive(None, flow));
                    }
                }
            }
            self.settle();
            if self.ranks.history.calls.len() == before {
                return;
            }
        }
    }

    /// Has a survivor send a message for each receive that still waits for one, or for anyone.
    fn answer_the_receives(&mut self) {
        let Some(&anyone) = self.ranks.survivors().first() else { return };
        // A wildcard may take the answer that was meant for a later receive, which then needs another.
        for _ in 0..self.ranks.history.calls.len() {
            let waiting = self.ranks.history.calls.iter().filter(|call| call.end.is_none());
            let answers = waiting.filter_map(|call| match call.op {
                Op::Receive { from, flow, .. } => Some((from.unwrap_or(anyone), Op::send(call.rank, flow, 0))),
                _ => None,
            });
            let answers: Vec<_> = answers.collect();
            if answers.is_empty() {
                break;
            }
            answers.into_iter().for_each(|(rank, op)| self.op(rank, op));
            self.settle();
        }
        self.receive_the_rest();
    }

    /// With only one other rank left, that one can fill a receiver to its limit: none is kept for those that have gone.
    fn use_all_credit(&mut self, bytes: usize, envelopes: usize) {
        let [from, to] = self.ranks.survivors()[..] else { return };
        let (flow, peer) = (self.ranks.plain_flow(&self.cluster, from), self.cluster.session(from).peer(to).unwrap());
        // An eighth of each limit is for the express lane. A link has some credit of its own, of which half may lie
        // idle.
        let (bytes, envelopes) = (bytes - bytes / 8 + 24 * KIB, envelopes - envelopes / 8 + 128);
        let count = envelopes.min(bytes / (4 * KIB));
        (0..count).for_each(|_| drop(flow.isend(peer, 0, &[0_u8; 4 * KIB][..]).unwrap()));
        self.cluster.run();
        assert_eq!(self.cluster.unexpected_bytes(to), count * 4 * KIB, "rank {to} has lost some of its credit");
    }
}
