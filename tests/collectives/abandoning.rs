//! Dropped requests, scopes that end early, and operations that panic or hold handles.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use ntest::timeout;
use stratos::{Error, Group, Op, Qos, Request};

use crate::rig::*;

/// A short message and a long one, in elements.
const COUNTS: [usize; 2] = [2, 16 * KIB];

fn start_sum(group: &Group, count: usize) -> Request<Vec<u64>> {
    group.allreduce_in_place(vec![1_u64; count], Op::sum()).start().unwrap()
}

fn check_fit(rig: &Rig) {
    let requests: Vec<_> = rig.world.iter().map(|group| start_sum(group, 1)).collect();
    requests.into_iter().for_each(|request| assert_eq!(request.wait().unwrap().1, [rig.world.len() as u64]));
    rig.check_clean(0..rig.world.len());
}

#[track_caller]
fn assert_given_up_by(culprit: usize, request: Request<Vec<u64>>) {
    let error = request.wait().unwrap_err().error;
    assert!(matches!(error, Error::MemberFailed { member, gone: false, .. } if member == culprit), "{error}");
}

#[test]
#[timeout(300_000)]
fn a_dropped_request_goes_on_and_then_frees_its_buffers() {
    for count in COUNTS {
        let (rig, input) = (Rig::new(3), Arc::<[u64]>::from(vec![1; count]));
        let groups = rig.all(1, Qos::fifo());
        drop(groups[1].allreduce(input.clone(), vec![0; count], Op::sum()).start().unwrap());
        let requests = [0, 2].map(|member| start_sum(&groups[member], count));
        drop(groups);
        assert_eq!(Arc::strong_count(&input), 2);
        requests.into_iter().for_each(|request| assert_eq!(request.wait().unwrap().1, vec![3; count]));
        rig.cluster.run();
        assert_eq!(Arc::strong_count(&input), 1);
    }
}

#[test]
#[timeout(300_000)]
fn a_scope_waits_for_its_collectives() {
    for count in COUNTS {
        let (rig, mut data) = (Rig::new(3), vec![1_u64; count]);
        let _others = [1, 2].map(|member| start_sum(&rig.world[member], count));
        rig.session(0)
            .scope(|scope| scope.start(rig.world[0].allreduce_in_place(&mut data, Op::sum())).map(drop))
            .unwrap();
        assert_eq!(data, vec![3; count]);
    }
}

#[test]
#[timeout(300_000)]
fn a_scope_that_fails_or_panics_gets_its_buffers_back() {
    for (count, panics) in COUNTS.into_iter().flat_map(|count| [(count, false), (count, true)]) {
        let (rig, mut data) = (Rig::new(4).linked(), vec![1_u64; count]);
        let early = [1, 2].map(|member| start_sum(&rig.world[member], count));
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            rig.session(0).scope(|scope| {
                scope.start(rig.world[0].allreduce_in_place(&mut data, Op::sum()))?;
                rig.cluster.run_for(Duration::from_micros(3));
                assert!(!panics, "on purpose");
                Err::<(), _>(Error::Closed)
            })
        }));
        assert_eq!(outcome.ok(), (!panics).then_some(Err(Error::Closed)));
        data.fill(9);
        let late = start_sum(&rig.world[3], count);
        let [_, needy] = early;
        assert_given_up_by(0, needy);
        drop(late.wait());
        check_fit(&rig);
        assert_eq!(data, vec![9; count]);
    }
}

#[test]
#[timeout(300_000)]
fn a_panicking_operation_fails_the_collective_and_nothing_else() {
    for (count, blocking) in COUNTS.into_iter().flat_map(|count| [(count, false), (count, true)]) {
        let rig = Rig::new(4).linked();
        let [_, needy, _] = [1, 2, 3].map(|member| start_sum(&rig.world[member], count));
        rig.cluster.set_paused(0, true);
        rig.cluster.run();
        let faulty =
            rig.world[0].allreduce_in_place(vec![1_u64; count], Op::new(|_, _| panic!("on purpose")).commutative());
        let error =
            if blocking { faulty.run().unwrap_err() } else { faulty.start().unwrap().wait().unwrap_err().error };
        assert_eq!(error.to_string(), "the reduction's operation panicked");
        rig.cluster.set_paused(0, false);
        assert_given_up_by(0, needy);
        check_fit(&rig);
    }
}

#[test]
#[timeout(300_000)]
fn an_operation_may_use_the_session_and_hold_the_last_handle_of_a_flow() {
    let rig = Rig::new(2);
    let (me, kept) = (rig.session(0).peer(0).unwrap(), Arc::new(()));
    let talkative = || {
        let (flow, kept) = (rig.session(0).flow(3, Qos::fifo()).unwrap(), kept.clone());
        Op::new(move |lower: u64, into| {
            flow.send(me, 0, &(Arc::strong_count(&kept) as u64)).unwrap();
            lower + into
        })
    };
    let _others = [(); 2].map(|()| start_sum(&rig.world[1], 1));
    rig.world[0].allreduce_in_place(1_u64, talkative()).run().unwrap();
    assert_eq!(rig.world[0].allreduce_in_place(vec![1], talkative()).start().unwrap().wait().unwrap().1, [2]);
    assert!(rig.world[0].allreduce(vec![1], vec![], talkative()).start().is_err());
    let alone = Group::of_ranks(rig.flow(0), [0]).unwrap();
    alone.allreduce_in_place(1_u64, talkative()).run().unwrap();
    drop(alone.allreduce_in_place(vec![1], talkative()).start());
    rig.cluster.run();
    assert_eq!(rig.cluster.unexpected_envelopes(0), 2);

    let (doomed, too_late) = (talkative(), [talkative(), talkative()]);
    drop(rig.world[0].allreduce_in_place(vec![1], doomed).start());
    rig.session(0).close().unwrap();
    let [first, second] = too_late;
    assert_eq!(rig.world[0].allreduce_in_place(1_u64, first).run(), Err(Error::Closed));
    assert_eq!(rig.world[0].allreduce_in_place(vec![1], second).start().unwrap_err().error, Error::Closed);
    assert_eq!(Arc::strong_count(&kept), 1);
}
