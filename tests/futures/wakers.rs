//! Which waker is woken and when, seen by polling by hand.

use std::pin::Pin;
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Wake, Waker};
use std::thread;
use std::time::Duration;

use futures_lite::future::block_on;
use ntest::timeout;
use stratos::{Completion, CompletionQueue, Error, Flow, ProgressThread, Request};

use crate::executors::check;
use crate::payload::*;
use crate::{in_every_setting, on_each_driver};

struct Bell {
    rings: mpsc::Sender<()>,
    /// An executor's waker may run any code, and may own a task that owns handles. Cloning or dropping this one takes
    /// the session's lock, so a waker that is woken or dropped under that lock hangs.
    flow: Flow,
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        drop(self.flow.clone());
        // A test may have stopped listening.
        let _ = self.rings.send(());
    }
}

/// Polls a request that cannot be over yet. The channel rings when its waker is woken, and closes when that is dropped.
#[track_caller]
fn poll_pending(request: &mut Request<Vec<u8>>, flow: &Flow) -> mpsc::Receiver<()> {
    let (rings, rung) = mpsc::channel();
    assert!(poll(request, &Arc::new(Bell { rings, flow: flow.clone() }).into()).is_pending());
    rung
}

fn poll(request: &mut Request<Vec<u8>>, waker: &Waker) -> Poll<Completion<Vec<u8>>> {
    Pin::new(request).poll(&mut Context::from_waker(waker))
}

#[test]
#[timeout(60_000)]
fn a_future_is_woken_when_its_request_is_over_and_not_before() {
    on_each_driver(ProgressThread::Auto, |sender, receiver| {
        for len in SIZES {
            let mut receive = receiver.receive(0, len);
            let rung = poll_pending(&mut receive, &receiver.flow);
            block_on(check(sender.send(1, 8), 1, 8));
            expect_payload(&receiver.flow, receiver.peer, 1, 8);
            assert_eq!(rung.recv_timeout(Duration::from_millis(5)), Err(mpsc::RecvTimeoutError::Timeout));

            let _send = sender.send(0, len);
            rung.recv().unwrap();
            let Poll::Ready(completion) = poll(&mut receive, Waker::noop()) else { panic!("it was woken too soon") };
            assert_payload(&completion.unwrap().1, 0, len);
        }
    });
}

#[test]
#[timeout(60_000)]
fn with_no_thread_a_future_asks_to_be_polled_again() {
    on_each_driver(ProgressThread::Off, |_sender, receiver| {
        assert_eq!(poll_pending(&mut receiver.receive(0, 8), &receiver.flow).try_recv(), Ok(()));
    });
}

#[test]
#[timeout(60_000)]
fn only_the_latest_waker_is_woken() {
    on_each_driver(ProgressThread::Auto, |sender, receiver| {
        let mut receive = receiver.receive(0, 8);
        let [earlier, latest] = [(); 2].map(|()| poll_pending(&mut receive, &receiver.flow));
        sender.send(0, 8);
        assert_eq!((earlier.recv(), latest.recv()), (Err(mpsc::RecvError), Ok(())));
    });
}

#[test]
#[timeout(60_000)]
fn a_future_that_is_dropped_lets_go_of_its_waker() {
    in_every_setting(|sender, receiver| {
        for (mut request, flow) in [(receiver.receive(0, 8), &receiver.flow), (sender.send(1, MIB), &sender.flow)] {
            let rung = poll_pending(&mut request, flow);
            drop(request);
            assert!(rung.iter().count() <= 1);
        }
    });
}

#[test]
#[timeout(60_000)]
fn a_future_is_woken_when_another_thread_s_wait_completes_its_request() {
    on_each_driver(ProgressThread::Auto, |sender, receiver| {
        thread::scope(|threads| {
            threads.spawn(|| receiver.receive(1, 8).wait().unwrap());
            for len in SIZES.repeat(5) {
                let mut receive = receiver.receive(0, len);
                let rung = poll_pending(&mut receive, &receiver.flow);
                send_payload(&sender.flow, sender.peer, 0, len);
                rung.recv().unwrap();
                block_on(check(receive, 0, len));
            }
            send_payload(&sender.flow, sender.peer, 1, 8);
        });
    });
}

#[test]
#[timeout(60_000)]
fn a_future_is_woken_by_a_send_to_oneself_and_by_a_close() {
    in_every_setting(|_, end| {
        let this = end.session.peer(0).unwrap();
        let [mut sent, mut closed] = [0, 1].map(|tag| end.flow.irecv(this, tag, blank(8)).unwrap());
        let rung = [&mut sent, &mut closed].map(|receive| poll_pending(receive, &end.flow));
        send_payload(&end.flow, this, 0, 8);
        rung[0].recv().unwrap();
        block_on(check(sent, 0, 8));
        end.session.close().unwrap();
        rung[1].recv().unwrap();
        assert_eq!(block_on(closed).unwrap_err().error, Error::Closed);
    });
}

#[test]
#[timeout(60_000)]
fn a_request_that_has_been_polled_can_still_be_waited_for_queued_or_given_a_callback() {
    in_every_setting(|sender, receiver| {
        let mut receives = [0, 1, 2].map(|tag| receiver.receive(tag, 8));
        let _rung = receives.each_mut().map(|receive| poll_pending(receive, &receiver.flow));
        let [called, queued, waited] = receives;
        let (mut queue, (report, reports)) = (CompletionQueue::new(&receiver.session), mpsc::channel());
        called.then(move |completion| report.send(completion).unwrap());
        queue.push((), queued).unwrap();

        (0..3).for_each(|tag| send_payload(&sender.flow, sender.peer, tag, 8));
        assert_payload(&waited.wait().unwrap().1, 2, 8);
        assert_payload(&queue.wait().unwrap().1.unwrap().1, 1, 8);
        assert_payload(&reports.recv().unwrap().unwrap().1, 0, 8);
    });
}
