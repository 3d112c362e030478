//! Random scripts, each of which dwells on one part of the protocol.

use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;
use stratos::sim::Model;
use stratos::{Copying, Priority, Qos};

use crate::script::{COLLECTIVES, Collective, KIB, Op, Script};

const EAGER: Range<usize> = 0..8 * KIB;
const LARGE: Range<usize> = 8 * KIB + 1..150 * KIB;

/// A script in the making. Times are in microseconds.
pub struct Draft {
    rng: Rng,
    script: Script,
}

impl Draft {
    pub fn write(scenario: fn(&mut Draft), seed: u64) -> Script {
        let mut rng = Rng::with_seed(seed);
        let mut model = Model::default().queue([4 * KIB, 128 * KIB, 128 * KIB][rng.usize(..3)]);
        model = if rng.bool() { model.cpu_bound() } else { model };
        model = if rng.u8(..4) == 0 { model.gather(Duration::from_micros(20)) } else { model };
        model = if rng.u8(..4) == 0 { model.measured() } else { model };
        model = if seed % 4 < 2 { model.cpu_bound().long_eager() } else { model };
        // With no QoS anywhere all traffic is loose, and with one most is tight.
        let has_qos = !seed.is_multiple_of(2);
        let mut qos = || match if has_qos { rng.u8(..8) } else { 0 } {
            0..3 => Qos::fifo(),
            3 => Qos::latency(),
            4 => Qos::priority(Priority::HIGH),
            5 => Qos::priority(Priority::LOW),
            6 => Qos::rate().with_copying(Copying::ZeroCopy),
            _ => Qos::fifo().with_rate_cap(200_000_000),
        };
        let qos = (0..3).map(|_| std::array::from_fn(|_| qos())).collect();
        let mut draft = Draft { rng, script: Script { model, qos, limits: None, ops: Vec::new() } };
        scenario(&mut draft);
        draft.script.ops.sort_by_key(|&(time, ..)| time);
        draft.script
    }

    fn time(&mut self, micros: Range<u64>) -> Duration {
        Duration::from_nanos(self.rng.u64(1000 * micros.start..1000 * micros.end))
    }

    fn add(&mut self, micros: Range<u64>, rank: usize, op: Op) {
        let time = self.time(micros);
        self.script.ops.push((time, rank, op));
    }

    fn use_regions(&mut self) {
        self.script.model = self.script.model.clone().rdma();
    }

    /// Messages between any ranks. A receive comes before its message, after it, or only at the end of the run.
    fn exchange(&mut self, count: usize, lens: Range<usize>, micros: Range<u64>, cancels: f64) {
        for _ in 0..count {
            let (from, flow, len) = (self.rng.usize(..3), self.rng.usize(..2), self.rng.usize(lens.clone()));
            let to = (from + [0, 1, 1, 1, 1, 1, 2, 2][self.rng.usize(..8)]) % 3;
            let [for_send, for_receive] = [(); 2].map(|()| (self.rng.f64() < cancels).then(|| self.time(0..50)));
            let synchronous = self.rng.u8(..8) == 0;
            self.add(micros.clone(), from, Op::Send { to, flow, len, synchronous, cancel_after: for_send });
            if self.rng.u8(..4) > 0 {
                let from = (self.rng.u8(..3) > 0).then_some(from);
                self.add(micros.start..2 * micros.end, to, Op::Receive { from, flow, cancel_after: for_receive });
            }
        }
    }

    fn collective(&mut self, micros: Range<u64>) {
        let (root, len) = (self.rng.usize(..self.script.ranks()), [1, 100, 1500, 6000][self.rng.usize(..4)]);
        let collective = match self.rng.u8(..4) {
            0 => Collective::Barrier,
            1 => Collective::Broadcast { root, len },
            2 => Collective::Allreduce { len },
            _ => Collective::Alltoall { len },
        };
        (0..self.script.ranks()).for_each(|rank| self.add(micros.clone(), rank, Op::Collective(collective)));
    }
}

/// Links that open by a send, or by a receive alone.
pub fn handshake(draft: &mut Draft) {
    draft.add(0..10, 0, Op::send(1, 0, 100));
    draft.add(0..10, 1, Op::receive(None, 0));
    draft.add(0..30, 2, Op::receive(Some(0), 1));
    draft.exchange(1, 0..20 * KIB, 0..60, 0.0);
}

pub fn both_dial_at_once(draft: &mut Draft) {
    let spread = draft.rng.u64(1..20);
    for (rank, other) in [(0, 1), (1, 0), (1, 2), (2, 1)] {
        let op = if draft.rng.bool() { Op::send(other, 0, 100) } else { Op::receive(Some(other), 0) };
        draft.add(0..spread, rank, op);
    }
}

pub fn eager(draft: &mut Draft) {
    draft.exchange(6, 0..64, 0..60, 0.0);
    draft.exchange(10, EAGER, 0..60, 0.0);
}

/// Eager messages among the large ones would show a gap.
pub fn rendezvous(draft: &mut Draft) {
    draft.exchange(5, LARGE, 0..60, 0.0);
    draft.exchange(8, EAGER, 30..90, 0.0);
}

pub fn regions(draft: &mut Draft) {
    draft.use_regions();
    draft.exchange(5, 32 * KIB..200 * KIB, 0..60, 0.0);
    draft.exchange(4, EAGER, 30..90, 0.0);
}

/// Two ranks flood the third, past its limit on bytes or on envelopes, and it receives only later.
pub fn credit_starvation(draft: &mut Draft) {
    let (limits, count, lens) =
        if draft.rng.bool() { ((256 * KIB, 1000), 30, 6 * KIB..8 * KIB) } else { ((256 * KIB, 8), 280, 0..16) };
    let (flooded, flow) = (draft.rng.usize(..3), draft.rng.usize(..COLLECTIVES));
    draft.script.limits = Some(limits);
    for from in (0..3).filter(|&rank| rank != flooded) {
        for _ in 0..count {
            let len = draft.rng.usize(lens.clone());
            draft.add(0..2, from, Op::send(flooded, flow, len));
        }
    }
    (0..count / 4).for_each(|_| draft.add(600..602, flooded, Op::receive(None, flow)));
}

pub fn cancels(draft: &mut Draft) {
    if draft.rng.bool() {
        draft.use_regions();
    }
    draft.exchange(8, 8 * KIB..60 * KIB, 0..60, 0.6);
    draft.exchange(6, EAGER, 0..60, 0.4);
}

pub fn collectives(draft: &mut Draft) {
    if draft.rng.bool() {
        draft.script.qos.push(draft.script.qos[0].clone());
    }
    (0..3).for_each(|nth| draft.collective(30 * nth..30 * nth + 30));
    draft.exchange(2, EAGER, 0..60, 0.0);
}

/// One rank closes with messages under way, or two do.
pub fn close(draft: &mut Draft) {
    if draft.rng.bool() {
        draft.use_regions();
    }
    draft.exchange(3, 8 * KIB..80 * KIB, 0..50, 0.0);
    draft.exchange(8, EAGER, 0..50, 0.0);
    for _ in 0..draft.rng.usize(1..3) {
        let rank = draft.rng.usize(..3);
        draft.add(40..80, rank, Op::Close);
    }
}

pub fn everything(draft: &mut Draft) {
    if draft.rng.bool() {
        draft.use_regions();
    }
    draft.script.limits = draft.rng.bool().then_some((0, 0));
    draft.exchange(8, LARGE, 0..200, 0.2);
    draft.exchange(40, EAGER, 0..200, 0.1);
    (0..2).for_each(|nth| draft.collective(100 * nth..100 * nth + 100));
    if draft.rng.bool() {
        draft.add(100..400, 0, Op::Close);
    }
}

/// One of the others, on a second rail that is nearer, farther or slower, and with some flows pinned.
pub fn rails(draft: &mut Draft) {
    let (latency, bandwidth) = [(1, 1_000_000_000), (15, 2_000_000_000), (5, 300_000_000)][draft.rng.usize(..3)];
    draft.script.model = draft.script.model.clone().add_rail(Duration::from_micros(latency), bandwidth);
    for qos in draft.script.qos.iter_mut().flatten() {
        if let Some(rail) = ["sim0", "sim1", "sim1"].get(draft.rng.usize(..6)) {
            *qos = qos.clone().with_rail(*rail);
        }
    }
    [both_dial_at_once, eager, rendezvous, regions, cancels, close, close][draft.rng.usize(..7)](draft);
}
