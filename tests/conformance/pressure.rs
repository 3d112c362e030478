//! Senders that are ahead of their receivers.

use std::time::Duration;

use stratos::{Any, Priority, Qos, wait_all};

use crate::harness::*;

on_every_driver! {
    both_ends_can_send_before_they_receive,
    a_flood_past_the_limit_can_be_received_in_reverse,
    sends_past_the_limit_wait_and_an_urgent_flow_gets_through,
    sends_past_the_envelope_limit_wait_and_keep_their_order,
    a_long_stream_of_small_messages_keeps_its_order,
    every_rank_can_flood_every_other,
}

const LIMIT: usize = 256 * KIB;

fn both_ends_can_send_before_they_receive(job: Job) {
    job.pair(|me, peer| {
        for qos in [Qos::fifo(), Qos::priority(Priority::HIGH), Qos::priority(Priority::LOW)] {
            let flow = me.session.flow(1, qos)?;
            // The last two are more than a link holds, so each end must read while it waits to write.
            for (count, len) in [(1, 0), (1, KIB), (1, 8 * KIB), (5000, 8), (500, 8 * KIB)] {
                (0..count).for_each(|tag| send_payload(&flow, peer, tag, len));
                (0..count).for_each(|tag| expect_payload(&flow, peer, tag, len));
            }
        }
        Ok(())
    });
}

fn a_flood_past_the_limit_can_be_received_in_reverse(job: Job) {
    const COUNT: u64 = 1000;
    let len = |tag| [100, 4 * KIB, 8 * KIB, 14 * KIB][tag as usize % 4];
    job.with(|builder| builder.unexpected_limit(LIMIT)).pair(|me, peer| {
        for qos in [Qos::fifo(), Qos::latency(), Qos::priority(Priority::LOW)] {
            let flow = me.session.flow(1, qos)?;
            let sends: Vec<_> = (0..COUNT).map(|tag| flow.isend(peer, tag, payload(tag, len(tag))).unwrap()).collect();
            for tag in (0..COUNT).rev() {
                assert_payload(&flow.recv_vec(peer, tag)?.1, tag, len(tag));
            }
            assert!(wait_all(sends).iter().all(Result::is_ok));
        }
        Ok(())
    });
}

/// Rank 0 starts `count` sends that rank 1 has no receives for, of which at most `room` may complete. An urgent round
/// trip goes past them, and then they all arrive in order.
fn check_held_back(job: Job, count: u64, len: usize, room: usize) {
    job.pair(|me, peer| {
        let urgent = me.session.flow(1, Qos::priority(Priority::HIGH))?;
        if me.leads() {
            let mut sends: Vec<_> =
                (0..count).map(|tag| me.flow.isend(peer, tag, payload(tag, len)).unwrap()).collect();
            assert!(!sends.last_mut().unwrap().wait_timeout(Duration::from_millis(200)));
            send_payload(&urgent, peer, 0, KIB);
            expect_payload(&urgent, peer, 1, MIB);
            let completed = sends.iter_mut().map(|send| send.test()).filter(|&over| over).count();
            assert!((1..=room).contains(&completed), "{completed} sends completed, with room for {room}");
            me.meet();
            assert!(wait_all(sends).iter().all(Result::is_ok));
        } else {
            expect_payload(&urgent, peer, 0, KIB);
            send_payload(&urgent, peer, 1, MIB);
            me.meet();
            (0..count).for_each(|tag| expect_payload(&me.flow, peer, tag, len));
        }
        Ok(())
    });
}

fn sends_past_the_limit_wait_and_an_urgent_flow_gets_through(job: Job) {
    // A link may hold 80 KiB of its own.
    check_held_back(job.with(|builder| builder.unexpected_limit(LIMIT)), 2000, KIB, LIMIT / KIB + 80);
}

fn sends_past_the_envelope_limit_wait_and_keep_their_order(job: Job) {
    // A link may hold 512 envelopes of its own.
    check_held_back(job.with(|builder| builder.envelope_limit(100)), 5000, 8, 100 + 512);
}

fn a_long_stream_of_small_messages_keeps_its_order(job: Job) {
    // This is many laps of any ring and many rounds of credit, and more than 16 bits of sequence numbers.
    const COUNT: u64 = 100_000;
    job.pair(|me, peer| {
        for number in 0..COUNT {
            if !me.leads() {
                let mut received = [0_u64];
                assert_eq!((me.flow.recv(Any, Any, &mut received)?.tag(), received), (number, [!number]));
            } else if number % 1000 < 100 {
                me.flow.send(peer, number, &!number)?;
            } else {
                drop(me.flow.isend(peer, number, vec![!number])?);
            }
        }
        Ok(())
    });
}

fn every_rank_can_flood_every_other(job: Job) {
    const RANKS: usize = 5;
    // With no shared room at all, each link has only its own.
    job.with(|builder| builder.unexpected_limit(0)).run(RANKS, |me| {
        let messages = || (0..).zip(SIZES[..5].repeat(20));
        let mut sends = Vec::new();
        for (tag, len) in messages() {
            sends.extend((0..RANKS).map(|to| me.flow.isend(me.peer(to), tag, payload(tag, len)).unwrap()));
        }
        for from in (0..RANKS).map(|offset| me.peer((me.index + offset) % RANKS)) {
            messages().for_each(|(tag, len)| expect_payload(&me.flow, from, tag, len));
        }
        assert!(wait_all(sends).iter().all(Result::is_ok));
        Ok(())
    });
}
