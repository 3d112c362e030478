//! Order, when a flow's messages take different links.

use std::thread;

use stratos::{Any, Flow, Peer, Priority, Qos, wait_all};

use crate::support::*;
use crate::wires::*;

on_networks! {
    mixed_messages_stay_in_order_both_ways_at_once: [thread_on, thread_off],
    a_flow_stays_in_order_while_its_pin_moves: [thread_on],
}

const MESSAGES: u64 = 150;

/// The seed and the length of a flow's message, which both ends can work out.
fn message(flow: &Flow, sender: usize, number: u64) -> (u64, usize) {
    let seed = u64::from(flow.label()) << 32 | (sender as u64) << 16 | number;
    let mut dice = fastrand::Rng::with_seed(seed);
    let most = dice.choice([0, 64, 4 * KIB, 12 * KIB, 40 * KIB, 100 * KIB, 700 * KIB]).unwrap();
    (seed, dice.usize(most / 2..=most))
}

/// Has all the messages under way together, and calls `between` after each.
fn send_all(me: &Rank, flow: &Flow, peer: Peer, mut between: impl FnMut(u64)) {
    let start = |number| {
        let (seed, len) = message(flow, me.index, number);
        let sender = match number % 7 {
            2 => flow.with_priority(Priority::HIGH),
            4 => flow.with_priority(Priority::LOW),
            5 => flow.synchronous(),
            _ => flow.into(),
        };
        let request = sender.isend(peer, number, payload(seed, len)).unwrap();
        between(number);
        request
    };
    wait_all(Vec::from_iter((0..MESSAGES).map(start))).into_iter().for_each(|sent| drop(sent.unwrap()));
}

/// Posts a few receives at a time, so that some messages are expected and some are not.
fn receive_all(me: &Rank, flow: &Flow, peer: Peer) {
    for numbers in Vec::from_iter(0..MESSAGES).chunks(6) {
        let receives = Vec::from_iter(numbers.iter().map(|_| flow.irecv_vec::<u8>(peer, Any).unwrap()));
        for (&number, receive) in numbers.iter().zip(receives) {
            let ((status, bytes), (seed, len)) = (receive.wait().unwrap(), message(flow, 1 - me.index, number));
            assert_eq!(status.tag(), number, "on flow {}", flow.label());
            assert_payload(&bytes, seed, len);
        }
    }
}

fn mixed_messages_stay_in_order_both_ways_at_once(job: Job) {
    on_two_wires(job).pair(|me, peer| {
        await_both_links(me, peer);
        let policies = [Qos::fifo(), Qos::priority(Priority::HIGH), Qos::priority(Priority::LOW), Qos::latency()];
        let policies = policies.into_iter().chain([Qos::rate().with_rail(WIRES[me.index])]);
        let flows = Vec::from_iter(policies.zip(1..).map(|(qos, label)| me.session.flow(label, qos).unwrap()));
        let sent = bytes_sent_by(me, || {
            thread::scope(|scope| {
                for flow in &flows {
                    scope.spawn(|| send_all(me, flow, peer, |_| {}));
                    scope.spawn(|| receive_all(me, flow, peer));
                }
            });
        });
        assert!(sent.iter().all(|&bytes| bytes > MIB), "{sent:?}");
        Ok(())
    });
}

fn a_flow_stays_in_order_while_its_pin_moves(job: Job) {
    on_two_wires(job).pair(|me, peer| {
        await_both_links(me, peer);
        let flow = me.session.flow(1, Qos::fifo())?;
        let move_pin = |number| {
            let pin = WIRES.get(number as usize % 3);
            flow.set_qos(pin.into_iter().fold(Qos::fifo(), |qos, &wire| qos.with_rail(wire))).unwrap();
            me.session.progress();
        };
        thread::scope(|scope| {
            scope.spawn(|| send_all(me, &flow, peer, move_pin));
            receive_all(me, &flow, peer);
        });
        Ok(())
    });
}
