//! No wake-up is lost, and ranks that outnumber the cores take turns on them.
//!
//! No timer stands behind a wake-up, as `idling` shows, so one that is lost hangs its case.

use std::time::Duration;

use stratos::{Qos, Reactivity};

use crate::harness::*;

on_every_driver! {
    no_wake_up_is_lost_at_the_low_grade,
    no_wake_up_is_lost_at_the_normal_grade,
    no_wake_up_is_lost_at_the_high_grade,
}

with_thread! {
    eight_ranks_on_two_cores_do_ten_thousand_exchanges,
    two_ranks_on_one_core_do_ten_thousand_exchanges,
}

/// Each end pauses before it answers, for about as long as its peer takes to go from one way of waiting to the next: to
/// sleep at once, to yield after 20 µs, or to sleep after 200 µs.
fn answer_at_awkward_moments(job: Job, grade: Reactivity) {
    // The three grades, with and without the thread, make over 100,000 exchanges on each driver.
    const MESSAGES: u64 = 34_000;
    job.pair(|me, peer| {
        me.flow.set_qos(Qos::fifo().with_reactivity(grade))?;
        let mut random = fastrand::Rng::with_seed(me.index as u64);
        for tag in 0..MESSAGES {
            if tag as usize % 2 != me.index {
                expect_payload(&me.flow, peer, tag, 8);
                continue;
            }
            let nanos = match random.u8(..16) {
                0 => 170_000..250_000,
                1..4 => 10_000..35_000,
                _ => 0..5_000,
            };
            compute(Duration::from_nanos(random.u64(nanos)));
            send_payload(&me.flow, peer, tag, 8);
        }
        Ok(())
    });
}

fn no_wake_up_is_lost_at_the_low_grade(job: Job) {
    answer_at_awkward_moments(job, Reactivity::Low);
}

fn no_wake_up_is_lost_at_the_normal_grade(job: Job) {
    answer_at_awkward_moments(job, Reactivity::Normal);
}

fn no_wake_up_is_lost_at_the_high_grade(job: Job) {
    answer_at_awkward_moments(job, Reactivity::High);
}

/// If waiters spun until the kernel took their cores away, each round would lose milliseconds, and the case minutes.
fn all_to_all(job: Job, ranks: usize) {
    job.run(ranks, |me| {
        let others = || (1..ranks).map(|offset| me.peer((me.index + offset) % ranks));
        for round in 0..10_000 {
            others().for_each(|to| send_payload(&me.flow, to, round, 8));
            others().for_each(|from| expect_payload(&me.flow, from, round, 8));
        }
        Ok(())
    });
}

fn eight_ranks_on_two_cores_do_ten_thousand_exchanges(job: Job) {
    all_to_all(job.on_cores(2), 8);
}

fn two_ranks_on_one_core_do_ten_thousand_exchanges(job: Job) {
    all_to_all(job.on_cores(1), 2);
}
