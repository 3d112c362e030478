//! Nothing waits for a call, or a wake-up, that need never come.

use std::thread;
use std::time::Duration;

use ntest::timeout;
use stratos::{Any, Error, Priority, ProgressThread, Qos};

use crate::{DRIVERS, common, earn_credit, pair};

#[test]
#[timeout(120_000)]
fn a_capped_sender_wakes_whenever_its_cap_falls_due() {
    // At a byte each microsecond, the caps fall due all around the moment at which a waiter goes to sleep.
    let lens = || (0..1500).map(|n| 150 + n % 300);
    let threaded = DRIVERS.map(|driver| common::pair(driver, ProgressThread::Auto));
    for [sender, receiver] in DRIVERS.map(pair).into_iter().chain(threaded) {
        sender.flow.set_qos(Qos::fifo().with_rate_cap(1_000_000)).unwrap();
        thread::scope(|threads| {
            threads.spawn(|| lens().for_each(|len| sender.flow.send(sender.peer, 0, &[0_u8; 450][..len]).unwrap()));
            lens().for_each(|len| assert_eq!(receiver.flow.recv_vec::<u8>(receiver.peer, Any).unwrap().1.len(), len));
        });
    }
}

#[test]
#[timeout(60_000)]
fn an_urgent_send_does_not_complete_while_an_earlier_envelope_of_its_flow_is_stuck() {
    for [sender, receiver] in DRIVERS.map(pair) {
        earn_credit(&sender, &receiver);
        let mut sends = (0..10_000).map(|_| sender.flow.isend(sender.peer, 0, vec![0_u8; 8000]).unwrap());
        assert!(sends.any(|mut send| !send.test()), "the lane never filled");

        let mut urgent = sender.flow.with_priority(Priority::HIGH).isend(sender.peer, 1, "urgent").unwrap();
        let receive = receiver.flow.irecv_vec::<u8>(receiver.peer, 1).unwrap();
        while !urgent.test() {
            receiver.session.progress();
        }
        // The sender makes no further call.
        assert_eq!(receive.wait().unwrap().1, b"urgent");
    }
}

#[test]
#[timeout(60_000)]
fn small_and_long_messages_that_queue_behind_a_full_lane_all_arrive() {
    let lens = || [8192, 8192, 8192, 8192, 48 * 1024].into_iter().cycle().take(100);
    for [sender, receiver] in DRIVERS.map(pair) {
        earn_credit(&sender, &receiver);
        let _sends: Vec<_> = lens().map(|len| sender.flow.isend(sender.peer, 0, vec![7_u8; len]).unwrap()).collect();
        for len in lens() {
            let mut receive = receiver.flow.irecv_vec::<u8>(receiver.peer, 0).unwrap();
            while !receive.test() {
                sender.session.progress();
            }
            assert_eq!(receive.wait().unwrap().1, vec![7; len]);
        }
    }
}

#[test]
#[timeout(60_000)]
fn a_close_that_succeeds_has_delivered_every_completed_send() {
    for [sender, receiver] in DRIVERS.map(pair) {
        earn_credit(&sender, &receiver);
        // On TCP the last of these are taken by the sender's kernel, and do not fit in the receiver's.
        let completed = |_: &_| sender.flow.isend(sender.peer, 0, vec![0_u8; 8000]).unwrap().test();
        let sent = (0..25).take_while(completed).count();
        let closed = sender.session.close();

        // Writing to a closed socket resets it, which drops what it still held.
        receiver.flow.isend(receiver.peer, 0, "late").unwrap().test();
        let received = (0..sent).take_while(|_| receiver.flow.recv_vec::<u8>(receiver.peer, 0).is_ok()).count();
        assert!(received == sent || closed == Err(Error::CloseTimedOut), "{received} of {sent} came after {closed:?}");
    }
}

#[test]
#[timeout(60_000)]
fn a_receiver_that_dawdles_after_a_close_misses_nothing() {
    for [sender, receiver] in DRIVERS.map(pair) {
        let send = |number: u8| sender.flow.send(sender.peer, 0, &[number]).unwrap();
        let receive = || receiver.flow.recv_vec::<u8>(receiver.peer, 0).map(|(_, bytes)| bytes[0]);
        (1..=4).for_each(send);
        assert_eq!(receive(), Ok(1));
        send(5);
        sender.session.close().unwrap();
        for number in 2..=5 {
            assert_eq!(receive(), Ok(number));
            // Longer than a link with one ended lane is waited for.
            thread::sleep(Duration::from_millis(1100));
        }
        assert!(matches!(receive(), Err(Error::PeerLeft { .. })));
    }
}
