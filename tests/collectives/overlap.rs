//! Many collectives under way at once, and persistent ones.

use std::time::Duration;

use fastrand::Rng;
use ntest::timeout;
use stratos::raw::Persistent;
use stratos::sim::Model;
use stratos::{Error, Session};

use crate::case::*;
use crate::rig::*;

fn any_case(rng: &mut Rng, size: usize) -> Case {
    let (kind, most) = (KINDS[rng.usize(..KINDS.len())], [100, 100, 8 * KIB, 50 * KIB][rng.usize(..4)]);
    let bytes = rng.usize(..most);
    Case::random(rng, kind, size, bytes)
}

/// Each member starts all the cases in order, at its own pace.
fn start_all(rig: &Rig, rng: &mut Rng, flights: &mut [Flight<'_>]) {
    let mut next = vec![0; rig.world.len()];
    while next.iter().any(|&next| next < flights.len()) {
        let member = rng.usize(..next.len());
        let end = flights.len().min(next[member] + rng.usize(..flights.len() / 2));
        flights[std::mem::replace(&mut next[member], end)..end].iter_mut().for_each(|flight| flight.start(member));
        rig.cluster.run_for(Duration::from_micros(rng.u64(..100)));
    }
}

#[test]
#[timeout(300_000)]
fn many_are_under_way_at_once_and_are_waited_for_in_any_order() {
    let mut rng = Rng::with_seed(1);
    for (model, size) in models().into_iter().zip([2, 3, 4, 5, 8, 9]) {
        let rig = Rig::with(size, model, Session::builder);
        let mut flights: Vec<_> = (0..60).map(|_| rig.prepare(&rig.world, any_case(&mut rng, size))).collect();
        start_all(&rig, &mut rng, &mut flights);
        rng.shuffle(&mut flights);
        flights.into_iter().for_each(Flight::check);
        rig.check_clean(0..size);
    }
}

#[test]
#[timeout(300_000)]
fn they_outrun_the_tightest_limits_on_unexpected_messages() {
    let mut rng = Rng::with_seed(2);
    for size in [2, 3, 5] {
        let rig = Rig::with(size, Model::default(), || Session::builder().unexpected_limit(0).envelope_limit(0));
        let mut flights: Vec<_> = (0..900).map(|_| rig.prepare(&rig.world, any_case(&mut rng, size))).collect();
        start_all(&rig, &mut rng, &mut flights);
        flights.into_iter().for_each(Flight::check);
        rig.check_clean(0..size);
    }
}

#[test]
#[timeout(300_000)]
fn a_later_one_does_not_wait_for_an_earlier_one() {
    let rig = Rig::new(4);
    let mut long = rig.start(&rig.world, Case::new(Allreduce, 4, MIB / 8));
    rig.check(Case::new(Barrier, 4, 0));
    assert!((0..4).all(|member| !long.is_over(member)));
    (0..4).for_each(|member| long.settle(member).unwrap());
}

fn persist(flight: &mut Flight<'_>) -> Vec<Persistent> {
    (0..flight.case.size).map(|member| flight.plan(member).persist()).collect()
}

fn restart(flight: &mut Flight<'_>, persistent: &[Persistent], member: usize) {
    // SAFETY: the flight keeps the buffers, and the last start has been waited for.
    flight.requests[member] = Some(unsafe { persistent[member].start() }.unwrap());
}

#[test]
#[timeout(300_000)]
fn persistent_ones_start_again_with_new_data_and_in_any_order() {
    let mut rng = Rng::with_seed(3);
    for size in [1, 2, 3, 5, 8] {
        let rig = Rig::new(size);
        let cases = KINDS.into_iter().flat_map(|kind| [(kind, 40), (kind, 33 * KIB)]);
        let mut flights: Vec<_> =
            cases.map(|(kind, bytes)| rig.prepare(&rig.world, Case::random(&mut rng, kind, size, bytes))).collect();
        let persistent: Vec<_> = flights.iter_mut().map(persist).collect();
        let mut starts: Vec<_> =
            (0..flights.len()).flat_map(|index| (0..size).map(move |member| (index, member))).collect();
        for round in 1..4 {
            flights.iter_mut().for_each(|flight| flight.refill(round));
            rng.shuffle(&mut starts);
            for &(index, member) in &starts {
                restart(&mut flights[index], &persistent[index], member);
                rig.cluster.run_for(Duration::from_micros(rng.u64(..10)));
            }
            rig.check(any_case(&mut rng, size));
            starts.iter().for_each(|&(index, member)| flights[index].settle(member).unwrap());
        }
        rig.check_clean(0..size);
    }
}

#[test]
#[timeout(300_000)]
fn a_persistent_root_may_run_ahead_of_the_others() {
    let rig = Rig::new(3);
    let mut flight = rig.prepare(&rig.world, Case::new(Broadcast, 3, 4));
    let persistent = persist(&mut flight);
    for (member, round) in (0..3).flat_map(|member| (0..5).map(move |round| (member, round))) {
        flight.refill(round);
        restart(&mut flight, &persistent, member);
        flight.settle(member).unwrap();
    }
}

#[test]
#[timeout(300_000)]
fn a_persistent_one_works_after_a_cancel_and_may_be_dropped_under_way() {
    for (count, moment) in [4, 8 * KIB].into_iter().flat_map(|count| (0..5).map(move |moment| (count, moment))) {
        let rig = Rig::new(5).linked();
        let mut flight = rig.prepare(&rig.world, Case::new(Allreduce, 5, count));
        let persistent = persist(&mut flight);
        (0..5).for_each(|member| restart(&mut flight, &persistent, member));
        rig.cluster.run_for(Duration::from_micros(2 * moment));
        flight.cancel(2);
        assert_eq!(flight.settle(2), Err(Error::Cancelled));
        [0, 1, 3, 4].into_iter().for_each(|member| drop(flight.settle(member)));

        flight.refill(1);
        (0..5).for_each(|member| restart(&mut flight, &persistent, member));
        drop(persistent);
        flight.check();
        rig.check_clean(0..5);
    }
}
