//! Collectives that the progress thread advances. These cases hang if anything waits for a later call.

use std::sync::{Arc, Barrier, mpsc};
use std::time::Duration;

use stratos::raw::{self, Buffer};
use stratos::{Group, Op, Qos};

use crate::collectives::{start_sum, sum_of, world};
use crate::harness::*;

with_thread! {
    a_collective_completes_while_every_rank_sleeps,
    ranks_that_are_away_play_their_parts,
    a_wait_that_begins_while_the_thread_is_in_an_operation_ends,
    an_operation_holds_the_last_handle,
}

fn a_collective_completes_while_every_rank_sleeps(job: Job) {
    job.run(5, |me| {
        for count in [1, 3000, 300_000] {
            let (report, reports) = mpsc::channel();
            start_sum(&world(me), count).then(move |completion| report.send(completion).unwrap());
            assert!(reports.recv()??.1 == sum_of(0..5, count));
        }
        Ok(())
    });
}

/// Only one rank waits. The others have no callback either, so nothing but the collective keeps their threads going.
fn ranks_that_are_away_play_their_parts(job: Job) {
    job.run(5, |me| {
        for (waiter, count) in [(0, 1), (4, 1), (2, 3000), (3, 300_000)] {
            if me.index == waiter {
                std::thread::sleep(Duration::from_millis(20));
            }
            let mut request = start_sum(&world(me), count);
            assert!(me.index != waiter || request.wait_timeout(Duration::MAX));
            me.meet_idle();
            assert!(request.wait()?.1 == sum_of(0..5, count));
        }
        Ok(())
    });
}

fn a_wait_that_begins_while_the_thread_is_in_an_operation_ends(job: Job) {
    job.pair(|me, _| {
        let entered = Arc::new(Barrier::new(2));
        let signal = entered.clone();
        let slow = Op::new(move |lower: u64, into| {
            signal.wait();
            // Long enough for the waiter to fall asleep.
            std::thread::sleep(Duration::from_millis(100));
            lower + into
        });
        let world = world(me);
        if me.leads() {
            // It is persistent, since the thread would otherwise release the lock once more, to drop the operation.
            let mut value = 1_u64;
            let output = Buffer::new((&raw mut value).cast(), 8);
            let persistent = raw::Collective::reduce(&world, 0, None, output, slow.into())?.persist();
            // SAFETY: `value` is left alone until the wait.
            let request = unsafe { persistent.start() }?;
            me.meet_idle();
            entered.wait();
            request.wait(&me.session)?;
            assert_eq!(value, 3);
        } else {
            me.meet_idle();
            world.reduce(0, &[2], &mut [], slow).run()?;
        }
        me.meet_idle();
        Ok(())
    });
}

/// The session then closes on its own progress thread, as the collective ends.
fn an_operation_holds_the_last_handle(job: Job) {
    job.run(2, |me| {
        let session = me.builder().build()?;
        let addresses = me.addresses_of(&session);
        let peers = [session.connect(&addresses[0])?, session.connect(&addresses[1])?];
        let group = Group::of_peers(&session.flow(0, Qos::fifo())?, peers)?;
        if me.leads() {
            let held = group.clone();
            let op = Op::new(move |lower: u64, into| (lower + into) * held.size() as u64 / 2).commutative();
            drop(group.allreduce_in_place(sum_of(0..1, 50_000), op).start()?);
            drop((group, session));
            me.meet_idle();
        } else {
            me.meet_idle();
            assert!(start_sum(&group, 50_000).wait()?.1 == sum_of(0..2, 50_000));
            assert_is!(group.flow().recv(peers[0], 0, &mut 0_u8), Err(stratos::Error::PeerLeft { .. }));
        }
        me.meet_idle();
        Ok(())
    });
}
