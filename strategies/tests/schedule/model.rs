//! Random work for a scheduler, against plain models.

use std::cmp::Reverse;
use std::sync::Arc;

use proptest::collection::vec;
use proptest::prelude::{Just, Strategy as Generator, any, prop_assert, prop_oneof, proptest};
use proptest::sample::Index;
use stratos_strategies::{Job, PolicyId, Scheduler, Strategy};

use crate::link::{Flow, Link, with_floor};

const SLOTS: usize = 12;

#[derive(Clone, Debug)]
enum Op {
    /// Adds, changes or takes out the job in a slot.
    Set(Index, Option<Flow>),
    /// Serves a step of the job that is picked, which may be its last.
    Serve { last: bool },
}

fn ops() -> impl Generator<Value = Vec<Op>> {
    let flow = (0..4_usize, -2..3, proptest::option::of(1..4_u16), 1..20_000_u32).prop_map(
        |(policy, priority, weight, len)| Flow { policy: PolicyId::new(policy).unwrap(), priority, weight, len },
    );
    let set = (any::<Index>(), proptest::option::weighted(0.8, flow)).prop_map(|(slot, flow)| Op::Set(slot, flow));
    vec(prop_oneof![2 => set, 2 => Just(Op::Serve { last: false }), 1 => Just(Op::Serve { last: true })], 0..200)
}

/// After each operation, gives `check` the job that is picked and a plain list of all the jobs.
fn replay(strategy: Strategy, ops: &[Op], check: impl Fn(&Job, &[Job])) {
    let strategy = Arc::new(strategy);
    let (mut scheduler, mut slots) = (Scheduler::new(strategy.clone()), [None; SLOTS]);
    for (order, op) in (0..).zip(ops) {
        match (op, scheduler.pick()) {
            (Op::Set(slot, flow), _) => {
                // Slots share flows, so that an account can have several jobs.
                let slot = slot.index(SLOTS);
                scheduler.update(slot, &mut slots[slot], flow.map(|flow| flow.job(&strategy, slot / 2, order)));
            }
            (Op::Serve { last }, Some((slot, job))) => {
                scheduler.charge(&job, job.step as usize);
                scheduler.update(slot, &mut slots[slot], (!last).then_some(job));
            }
            (Op::Serve { .. }, None) => {}
        }
        let jobs: Vec<Job> = slots.iter().flatten().copied().collect();
        assert_eq!((scheduler.len(), scheduler.pick().is_none()), (jobs.len(), jobs.is_empty()));
        if strategy.has_qos() {
            let standing = |job: &Job| job.class.standing();
            assert_eq!(scheduler.foremost().as_ref().map(standing), jobs.iter().map(standing).max());
        }
        if let Some((slot, job)) = scheduler.pick() {
            assert_eq!(slots[slot], Some(job));
            check(&job, &jobs);
        }
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    #[ntest::timeout(120_000)]
    fn aggregate_picks_the_oldest_job(ops in ops()) {
        replay(Strategy::aggregate(), &ops, |picked, jobs| assert!(jobs.iter().all(|job| job.order >= picked.order)));
    }

    #[test]
    #[ntest::timeout(120_000)]
    fn the_like_jobs_of_one_flow_go_oldest_first(ops in ops()) {
        replay(Strategy::stratos(), &ops, |picked, jobs| {
            let mut like = jobs.iter().filter(|job| (job.account, job.class) == (picked.account, picked.class));
            assert!(like.all(|job| job.order >= picked.order));
        });
    }

    #[test]
    #[ntest::timeout(120_000)]
    fn with_no_floor_a_policy_serves_only_its_top_level(ops in ops()) {
        replay(with_floor(0.0), &ops, |picked, jobs| {
            let mut rivals = jobs.iter().filter(|job| job.class.policy == picked.class.policy);
            assert!(rivals.all(|job| job.class.rank <= picked.class.rank));
        });
    }

    #[test]
    #[ntest::timeout(120_000)]
    fn a_strict_order_with_no_floor_is_a_sort(ops in ops()) {
        let list = [PolicyId::RATE, PolicyId::FIFO, PolicyId::LATENCY, PolicyId::PRIORITY];
        let key = |&Job { class, .. }: &Job| {
            (class.urgency, Reverse(list.iter().position(|&listed| listed == class.policy)), class.rank)
        };
        let mut strategy = with_floor(0.0);
        strategy.set_strict_order(list.to_vec());
        replay(strategy, &ops, |picked, jobs| assert_eq!(Some(key(picked)), jobs.iter().map(key).max()));
    }

    /// The bound of fair queueing: two flows' bytes over their weights differ by no more than a step of each.
    #[test]
    #[ntest::timeout(120_000)]
    fn level_flows_are_never_more_than_a_step_from_their_shares(
        flows in vec((1..100_u16, 1..20_000_u32), 2..8),
        steps in 1..2000_usize,
    ) {
        let level = flows.iter().map(|&(weight, len)| Flow { weight: Some(weight), len, ..Flow::at(1) });
        let bytes = Link::new(Strategy::stratos(), &level.collect::<Vec<_>>()).bytes(steps);
        let per_weight = |(&(weight, len), &sent): (&(u16, u32), &f64)| [sent, len.into()].map(|n| n / weight as f64);
        let times = || flows.iter().zip(&bytes).map(per_weight);
        let behind = times().map(|[time, _]| time).fold(f64::INFINITY, f64::min);
        prop_assert!(times().all(|[time, step]| time - step <= behind + 0.001), "{bytes:?}");
    }

    #[test]
    #[ntest::timeout(120_000)]
    fn the_floor_is_never_overdrawn_nor_far_behind(
        floor in 0.0..=0.5_f64,
        lens in vec(1..=20_000_u32, 2..6),
        steps in 1..2000_usize,
    ) {
        let flows: Vec<_> = (0..).zip(&lens).map(|(depth, &len)| Flow { len, ..Flow::at(-depth) }).collect();
        let bytes = Link::new(with_floor(floor), &flows).bytes(steps);
        let owed = bytes[0] * floor / (1.0 - floor) - bytes[1..].iter().sum::<f64>();
        prop_assert!((-0.001..=2.0 * 20_000.0).contains(&owed), "{bytes:?}");
    }
}
