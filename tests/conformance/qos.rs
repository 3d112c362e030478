//! Flows with a QoS side by side. Exact orders and times are for the tests in virtual time.

use std::time::{Duration, Instant};

use stratos::policy::{Message, Policy, Urgency};
use stratos::{Any, Copying, Flow, Peer, Priority, Qos, wait_all};

use crate::harness::*;

on_every_driver! {
    urgent_messages_cross_bulk_that_goes_both_ways,
    flows_of_all_policies_keep_their_order_side_by_side,
    flows_keep_their_order_under_a_strict_order,
    messages_with_priorities_of_their_own_keep_their_order,
    a_qos_that_changes_under_way_keeps_the_order,
    a_rate_cap_is_not_exceeded,
}

without_thread! {
    an_urgent_message_overtakes_queued_bulk,
}

/// A policy of the user's: the highest tag first, and every fourth is urgent.
struct ByTag;

impl Policy for ByTag {
    fn name(&self) -> &str {
        "by-tag"
    }

    fn rank(&self, message: &Message) -> i64 {
        message.tag as i64
    }

    fn urgency(&self, message: &Message) -> Urgency {
        if message.tag.is_multiple_of(4) { Urgency::Urgent } else { Urgency::Low }
    }
}

fn every_qos() -> Vec<Qos> {
    let levels = [i32::MIN, -1, 0, 1, i32::MAX].map(Qos::priority);
    let others = [Qos::fifo(), Qos::latency(), Qos::rate(), Qos::policy("by-tag"), Qos::rate().with_weight(5)];
    let tuned = [Qos::latency().with_rate_cap(1 << 28), Qos::priority(-1).with_copying(Copying::ZeroCopy)];
    levels.into_iter().chain(others).chain(tuned).collect()
}

/// A length that both ends can work out, with every order of magnitude up to 512 KiB as likely as any other.
fn len_of(tag: u64) -> usize {
    let mut random = fastrand::Rng::with_seed(tag);
    let scale = random.u32(..20);
    random.usize(..1 << scale)
}

/// Both ends send `count` messages, dealt among the flows by turns, and check that each flow's come in order.
///
/// Half of the receives are posted along with the sends. `send` starts one, and may disturb the flow.
fn exchange(flows: &[Flow], peer: Peer, count: u64, mut send: impl FnMut(&Flow, u64) -> Sending) -> Outcome {
    let flow_of = |tag: u64| &flows[tag as usize % flows.len()];
    let post = |tag| flow_of(tag).irecv(peer, Any, blank(len_of(tag))).unwrap();
    let (mut sends, mut receives) = (Vec::new(), Vec::new());
    for tag in 0..count {
        sends.push(send(flow_of(tag), tag)?);
        receives.extend((tag % 2 == 0).then(|| post(tag / 2)));
    }
    receives.extend((receives.len() as u64..count).map(post));
    for (tag, completion) in (0..).zip(wait_all(receives)) {
        let (status, buffer) = completion?;
        assert_eq!((status.tag(), status.len()), (tag, len_of(tag)));
        assert_payload(&buffer, tag, len_of(tag));
    }
    Ok(wait_all(sends).into_iter().try_for_each(|send| send.map(drop))?)
}

type Sending = Result<stratos::Request<Vec<u8>>, stratos::Failed<Vec<u8>>>;

fn message(tag: u64) -> Vec<u8> {
    payload(tag, len_of(tag))
}

fn exchange_under_every_qos(me: &Rank, peer: Peer) -> Outcome {
    let flows: Vec<_> = (1..).zip(every_qos()).map(|(label, qos)| me.session.flow(label, qos).unwrap()).collect();
    exchange(&flows, peer, 1500, |flow, tag| flow.isend(peer, tag, message(tag)))
}

fn urgent_messages_cross_bulk_that_goes_both_ways(job: Job) {
    job.pair(|me, peer| {
        let urgent = me.session.flow(1, Qos::priority(Priority::HIGH))?;
        let bulk = me.session.flow(2, Qos::priority(Priority::LOW))?;
        let receives = [(); 3].map(|()| bulk.irecv(peer, Any, blank(LARGE)).unwrap());
        let sends = [0, 1, 2].map(|tag| bulk.isend(peer, tag, payload(tag, LARGE)).unwrap());
        for (tag, len) in (0..).zip(SIZES.repeat(15)) {
            let send = urgent.isend(peer, tag, payload(tag, len))?;
            expect_payload(&urgent, peer, tag, len);
            send.wait()?;
        }
        for (send, receive) in sends.into_iter().zip(receives) {
            assert_same(&receive.wait()?.1, &send.wait()?.1);
        }
        Ok(())
    });
}

fn an_urgent_message_overtakes_queued_bulk(job: Job) {
    job.pair(|me, peer| {
        let urgent = me.session.flow(1, Qos::priority(Priority::HIGH))?;
        for (qos, len) in [(Qos::fifo(), 8), (Qos::priority(Priority::LOW), 8), (Qos::rate(), MIB)] {
            let bulk = me.session.flow(2, qos)?;
            // The ends take the same number of steps, so that the result does not depend on which gets a processor.
            me.step_together(2);
            let mut slow = me.start(&bulk, peer, 0, LARGE);
            me.step_together(5);
            let mut fast = me.start(&urgent, peer, 0, len);
            while me.any_says(!fast.test()) {}
            assert!(!slow.test(), "the bulk was over first");
            assert_payload(&fast.wait()?.1, 0, len);
            me.meet_idle();
            assert_payload(&slow.wait()?.1, 0, LARGE);
            me.meet();
        }
        Ok(())
    });
}

fn flows_of_all_policies_keep_their_order_side_by_side(job: Job) {
    job.with(|builder| builder.policy(ByTag)).pair(exchange_under_every_qos);
}

fn flows_keep_their_order_under_a_strict_order(job: Job) {
    job.with(|builder| builder.policy(ByTag).strict_order(["rate", "by-tag", "priority"]).floor(0.0))
        .pair(exchange_under_every_qos);
}

fn messages_with_priorities_of_their_own_keep_their_order(job: Job) {
    job.pair(|me, peer| {
        let flows = [me.flow.clone(), me.session.flow(1, Qos::priority(0))?, me.session.flow(2, Qos::latency())?];
        let mut random = fastrand::Rng::with_seed(me.index as u64);
        exchange(&flows, peer, 1000, |flow, tag| {
            let sender = flow.with_priority(random.i32(-3..=3));
            if random.u8(..8) == 0 { sender.synchronous() } else { sender }.isend(peer, tag, message(tag))
        })
    });
}

fn a_qos_that_changes_under_way_keeps_the_order(job: Job) {
    job.with(|builder| builder.policy(ByTag)).pair(|me, peer| {
        let flows = [1, 2, 3].map(|label| me.session.flow(label, Qos::fifo()).unwrap());
        let mut random = fastrand::Rng::with_seed(me.index as u64);
        exchange(&flows, peer, 1000, |flow, tag| {
            if random.u8(..4) == 0 {
                flow.set_qos(random.choice(every_qos()).unwrap()).unwrap();
                me.session.progress();
            }
            flow.isend(peer, tag, message(tag))
        })
    });
}

fn a_rate_cap_is_not_exceeded(job: Job) {
    const CAP: usize = 20 * MIB;
    job.pair(|me, peer| {
        // A fifth of a second's worth, capped by the sender in small and in large messages, and then by the receiver.
        for (capper, len) in [(0, 4 * KIB), (0, CAP / 5), (1, CAP / 5)] {
            let qos = if me.index == capper { Qos::fifo().with_rate_cap(CAP as u64) } else { Qos::fifo() };
            let (flow, start) = (me.session.flow(1, qos)?, Instant::now());
            me.meet();
            let each = if me.leads() { send_payload } else { expect_payload };
            (0..CAP / 5 / len).for_each(|tag| each(&flow, peer, tag as u64, len));
            me.meet();
            // A slow machine only makes this easier. The margin is for the first slice, which does not wait.
            assert!(start.elapsed() > Duration::from_millis(150), "{len} bytes, capped by rank {capper}");
        }
        Ok(())
    });
}
