//! A member that dies, cancels or closes, at every moment of every collective.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use fastrand::Rng;
use ntest::timeout;
use stratos::raw::{Buffer, Collective};
use stratos::sim::Model;
use stratos::{Error, Session};

use crate::case::*;
use crate::rig::*;

/// A case for each algorithm, with eager messages and with rendezvous.
fn cases(rng: &mut Rng, size: usize) -> Vec<Case> {
    let mut cases = Vec::new();
    for kind in KINDS {
        let long = match kind {
            Barrier => 0,
            Broadcast | Reduce | Allreduce => 12 * KIB * size,
            Scan | ExclusiveScan => 64 * KIB * (size / 2) + 8,
            _ => 12 * KIB,
        };
        for (bytes, form) in [(20, true), (long, true), (long, false)].into_iter().take(if long > 0 { 3 } else { 1 }) {
            let case = Case::random(rng, kind, size, bytes);
            cases.push(Case { even: form, commutative: form, in_place: !form, spread: false, ..case });
        }
    }
    cases
}

/// The times at which something is sent, from the start of a collective, and one after its end.
fn moments(rig: &Rig, case: Case) -> Vec<Duration> {
    let start = rig.cluster.now();
    rig.start(&rig.world, case).check();
    let mut times: Vec<_> = rig.cluster.take_log().iter().map(|transit| transit.time - start).collect();
    times.push(rig.cluster.now() - start);
    times.dedup();
    times
}

/// Has `trial` run on a new job for each case, victim and moment. The moment `None` is before the victim has started.
///
/// At 3 members it takes every moment. Beyond that it takes some, on links of any kind, which may not be open yet.
fn at_each_moment(trial: impl Fn(&Rig, Case, usize, Option<Duration>)) {
    let mut rng = Rng::with_seed(1);
    for (size, most) in [(3, usize::MAX), (5, 4), (8, 1)] {
        for case in cases(&mut rng, size) {
            let (model, linked) =
                if size == 3 { (Model::default(), true) } else { (models()[rng.usize(..6)].clone(), rng.bool()) };
            let rig = || {
                let rig = Rig::with(size, model.clone(), Session::builder);
                if linked { rig.linked() } else { rig }
            };
            let mut moments = moments(&rig(), case);
            for victim in 0..size {
                rng.shuffle(&mut moments);
                for moment in moments.iter().take(most).copied().map(Some).chain([None]) {
                    let outcome = catch_unwind(AssertUnwindSafe(|| trial(&rig(), case, victim, moment)));
                    assert!(outcome.is_ok(), "victim {victim} at {moment:?}, linked: {linked}, {model:?}");
                }
            }
        }
    }
}

/// Has the victim go by `strike`. Checks how the collective ends at the others, and that they can go on.
fn lose(rig: &Rig, case: Case, victim: usize, moment: Option<Duration>, strike: impl FnOnce()) {
    let survivors: Vec<_> = (0..case.size).filter(|&member| member != victim).collect();
    let mut flight = rig.prepare(&rig.world, case);
    if let Some(moment) = moment {
        (0..case.size).for_each(|member| flight.start(member));
        rig.cluster.run_for(moment);
        strike();
    } else {
        strike();
        rig.cluster.run();
        survivors.iter().for_each(|&member| flight.start(member));
    }
    if moment.is_some() {
        let result = flight.settle(victim);
        assert!(matches!(result, Ok(()) | Err(Error::Closed)), "{result:?}");
    } else {
        flight.parts[victim].output.reuse();
    }
    for &member in &survivors {
        match flight.settle(member) {
            Ok(()) => assert!(case.kind != Barrier || moment.is_some()),
            Err(Error::PeerFailed { peer, .. } | Error::PeerLeft { peer, .. }) => assert_eq!(peer.rank(), Some(victim)),
            Err(Error::MemberFailed { member, gone, .. }) => assert_eq!((member, gone), (victim, true)),
            Err(error) => panic!("{error}"),
        }
    }
    let groups = rig.of_ranks(&survivors);
    rig.start(&groups, Case { seed: 9, ..Case::new(Alltoall, survivors.len(), 2) }).check();
    rig.cluster.run();
    flight.check_untouched();
    rig.check_clean(survivors);
}

#[test]
#[timeout(600_000)]
fn a_killed_member_hangs_nobody_and_fakes_no_result() {
    at_each_moment(|rig, case, victim, moment| lose(rig, case, victim, moment, || rig.cluster.kill(victim)));
}

#[test]
#[timeout(600_000)]
fn a_member_closes_in_good_time_with_one_under_way() {
    at_each_moment(|rig, case, victim, moment| {
        lose(rig, case, victim, moment, || rig.session(victim).close().unwrap())
    });
}

#[test]
#[timeout(600_000)]
fn a_cancel_ends_it_everywhere_and_leaves_the_flow_fit() {
    at_each_moment(|rig, case, victim, moment| {
        let mut flight = rig.prepare(&rig.world, case);
        let others = (0..case.size).filter(|&member| member != victim);
        flight.start(victim);
        if let Some(moment) = moment {
            others.clone().for_each(|member| flight.start(member));
            rig.cluster.run_for(moment);
        }
        flight.cancel(victim);
        // With no moment, it has its buffers back before any other member has started.
        let result = flight.settle(victim);
        assert!(matches!(result, Ok(()) | Err(Error::Cancelled)), "{result:?}");
        others.clone().filter(|_| moment.is_none()).for_each(|member| flight.start(member));
        for member in others {
            match flight.settle(member) {
                Ok(()) => {}
                Err(Error::MemberFailed { member, gone, .. }) if result.is_err() => {
                    assert_eq!((member, gone), (victim, false))
                }
                Err(error) => panic!("{error}"),
            }
        }
        rig.check(Case { seed: 8, ..Case::new(Alltoall, case.size, 2) });
        rig.check_clean(0..case.size);
        flight.check_untouched();
    });
}

#[test]
#[timeout(300_000)]
fn members_that_meet_a_dead_one_in_mid_round_do_not_wait_for_each_other() {
    let rig = Rig::new(4).linked();
    rig.cluster.kill(3);
    rig.cluster.run();
    // Each has sent the other a long message, and has yet to post its receive, when its next send fails.
    let data = vec![0_u8; 64 * KIB];
    let mut sinks = [data.clone(), data.clone()];
    let requests = [0, 1].map(|member| {
        let sends = [1 - member, 3].map(|to| (to, Buffer::new(data.as_ptr(), data.len())));
        let receives = [(1 - member, Buffer::new(sinks[member].as_mut_ptr(), data.len()))];
        // SAFETY: the buffers outlive the waits below.
        unsafe { Collective::exchange(&rig.world[member], sends, receives).unwrap().start() }.unwrap()
    });
    for (member, request) in requests.into_iter().enumerate() {
        assert!(matches!(request.wait(rig.session(member)), Err(Error::PeerFailed { .. })));
    }
}

#[test]
#[timeout(300_000)]
fn a_close_does_not_wait_for_members_that_have_not_started() {
    let rig = Rig::new(2).linked();
    let mut flight = rig.prepare(&rig.world, Case::new(Broadcast, 2, 8 * KIB));
    flight.start(0);
    rig.cluster.run();
    rig.session(0).close().unwrap();
    assert_eq!(flight.settle(0), Err(Error::Closed));
    assert!(matches!(flight.run(1), Err(Error::PeerLeft { .. })));
    assert_eq!(rig.world[0].barrier().run(), Err(Error::Closed));
}

#[test]
#[timeout(300_000)]
fn several_die_and_cancel_among_many_collectives() {
    let mut rng = Rng::with_seed(2);
    for trial in 0..24 {
        let size = rng.usize(4..10);
        let rig = Rig::with(size, models()[trial % 6].clone(), Session::builder);
        let start = |kind| {
            let bytes = [50, 33 * KIB][rng.usize(..2)];
            rig.start(&rig.world, Case::random(&mut rng, kind, size, bytes))
        };
        let (mut flights, mut survivors) = (KINDS.map(start), Vec::from_iter(0..size));
        for _ in 0..2 {
            rig.cluster.run_for(Duration::from_micros(rng.u64(..400)));
            (0..3).for_each(|_| flights[rng.usize(..KINDS.len())].cancel(rng.usize(..size)));
            rig.cluster.kill(survivors.swap_remove(rng.usize(..survivors.len())));
        }
        flights.iter_mut().for_each(|flight| (0..size).for_each(|member| drop(flight.settle(member))));
        rig.start(&rig.of_ranks(&survivors), Case::new(Allgather, size - 2, 3)).check();
        rig.check_clean(survivors);
        flights.iter().for_each(Flight::check_untouched);
    }
}

#[test]
#[timeout(60_000)]
fn what_a_root_broadcast_before_it_left_comes_in_order() {
    for before_it_leaves in 0..=3 {
        let rig = Rig::new(2).linked();
        let values = [100_u32, 200, 300];
        values.into_iter().for_each(|mut value| rig.world[0].broadcast(0, &mut value).run().unwrap());
        for (index, expected) in values.into_iter().enumerate() {
            if index == before_it_leaves {
                rig.session(0).close().unwrap();
                rig.cluster.run();
            }
            let mut value = 0;
            rig.world[1].broadcast(0, &mut value).run().unwrap();
            assert_eq!(value, expected);
        }
    }
}
