//! Several threads on one session.

use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use stratos::{Any, Error, Priority, Qos};

use crate::harness::*;

on_every_driver! {
    threads_on_their_own_flows_advance_while_one_is_blocked,
    threads_that_share_a_flow_get_each_message_once,
    a_request_can_be_waited_for_on_another_thread,
    a_sleeping_thread_is_woken_by_a_send_to_oneself,
    closing_wakes_the_threads_that_are_blocked,
}

/// Long enough for a thread that waits to have gone to sleep, on an idle machine. The cases hold either way.
const DOZE: Duration = Duration::from_millis(30);

fn threads_on_their_own_flows_advance_while_one_is_blocked(job: Job) {
    job.pair(|me, peer| {
        let echo = |label: u32, qos: Qos| {
            let flow = me.session.flow(label, qos.with_reactivity(GRADES[label as usize % 3])).unwrap();
            (u64::from(label) << 32..).zip(SIZES.repeat(3)).for_each(|(tag, len)| me.exchange(&flow, peer, tag, len));
            (0..200).for_each(|tag| me.exchange(&flow, peer, tag, 8));
        };
        // The thread that is blocked outranks the others or yields to them, and must hold them up in neither case.
        for grade in GRADES {
            me.flow.set_qos(Qos::fifo().with_reactivity(grade))?;
            thread::scope(|outer| {
                outer.spawn(|| expect_payload(&me.flow, peer, 0, 8));
                thread::scope(|inner| {
                    let qos =
                        [Qos::fifo(), Qos::latency(), Qos::rate(), Qos::priority(Priority::HIGH), Qos::priority(-1)];
                    for (label, qos) in (1..=7).zip(qos.into_iter().cycle()) {
                        inner.spawn(move || echo(label, qos));
                    }
                });
                send_payload(&me.flow, peer, 0, 8);
            });
        }
        Ok(())
    });
}

fn threads_that_share_a_flow_get_each_message_once(job: Job) {
    const THREADS: u64 = 4;
    const EACH: u64 = 250;
    let len = |tag: u64| SIZES[tag as usize % 5];
    job.pair(|me, peer| {
        let receive = || {
            let message = me.flow.claim(Any, Any).unwrap();
            let (tag, mut buffer) = (message.status().tag(), blank(message.status().len()));
            message.recv(&mut buffer).unwrap();
            assert_payload(&buffer, tag, len(tag));
            tag
        };
        let seen: Vec<Vec<u64>> = thread::scope(|scope| {
            for tags in (0..THREADS).map(|sender| sender * EACH..(sender + 1) * EACH) {
                scope.spawn(move || tags.for_each(|tag| send_payload(&me.flow, peer, tag, len(tag))));
            }
            let receivers = [(); THREADS as usize].map(|()| scope.spawn(|| (0..EACH).map(|_| receive()).collect()));
            receivers.map(|receiver| receiver.join().unwrap()).into()
        });
        for (tags, sender) in seen.iter().flat_map(|tags| (0..THREADS).map(move |sender| (tags, sender))) {
            assert!(tags.iter().filter(|&tag| tag / EACH == sender).is_sorted(), "{tags:?}");
        }
        let mut all = seen.concat();
        all.sort_unstable();
        assert!(all.into_iter().eq(0..THREADS * EACH));
        Ok(())
    });
}

fn a_request_can_be_waited_for_on_another_thread(job: Job) {
    job.pair(|me, peer| {
        let (hand_over, requests) = mpsc::channel::<(u64, usize, stratos::Request<Vec<u8>>)>();
        let waiter = thread::spawn(move || {
            requests.into_iter().for_each(|(tag, len, request)| assert_payload(&request.wait().unwrap().1, tag, len));
        });
        // This thread never makes progress: what it starts while the other sleeps must still leave.
        for (tag, len) in (0..).zip(SIZES.repeat(3)) {
            hand_over.send((tag, len, me.flow.irecv(peer, tag, blank(len))?))?;
            thread::sleep(DOZE / 10);
            hand_over.send((tag, len, me.flow.isend(peer, tag, payload(tag, len))?))?;
        }
        drop(hand_over);
        Ok(waiter.join()?)
    });
}

fn a_sleeping_thread_is_woken_by_a_send_to_oneself(job: Job) {
    job.unlinked().run(1, |me| {
        let this = me.session.peer(0)?;
        for len in SIZES {
            thread::scope(|scope| {
                let receiver = scope.spawn(|| me.flow.recv_vec(Any, 0));
                thread::sleep(DOZE);
                send_payload(&me.flow, this, 0, len);
                assert_payload(&receiver.join().unwrap().unwrap().1, 0, len);
            });
        }
        Ok(())
    });
}

fn closing_wakes_the_threads_that_are_blocked(job: Job) {
    job.pair(|me, peer| {
        if me.leads() {
            thread::scope(|scope| {
                scope.spawn(|| assert_eq!(me.flow.recv(peer, 0, &mut 0_u8), Err(Error::Closed)));
                scope.spawn(|| assert_eq!(me.flow.probe(Any, Any), Err(Error::Closed)));
                scope.spawn(|| assert_is!(me.flow.claim(Any, 1), Err(Error::Closed)));
                thread::sleep(DOZE);
                me.session.close().unwrap();
            });
        }
        Ok(())
    });
}
