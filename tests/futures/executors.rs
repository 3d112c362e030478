//! Awaiting requests on tokio and on a plain `block_on`.

use std::thread;
use std::time::Duration;

use futures_lite::future::{block_on, poll_once, zip};
use ntest::timeout;
use stratos::{Any, Error, Qos, Reactivity, Request};
use tokio::runtime::{Builder, Runtime};
use tokio::{select, spawn, time};

use crate::payload::*;
use crate::{End, in_every_setting};

const MOMENT: Duration = Duration::from_millis(2);

fn current_thread() -> Runtime {
    Builder::new_current_thread().enable_time().build().unwrap()
}

fn multi_thread() -> Runtime {
    Builder::new_multi_thread().worker_threads(3).enable_time().build().unwrap()
}

/// Runs `case` in every setting, on both kinds of runtime.
fn on_tokio(case: impl AsyncFn(End, End)) {
    for runtime in [current_thread(), multi_thread()] {
        in_every_setting(|first, second| runtime.block_on(case(first, second)));
    }
}

impl End {
    pub fn send(&self, tag: u64, len: usize) -> Request<Vec<u8>> {
        self.flow.isend(self.peer, tag, payload(tag, len)).unwrap()
    }

    pub fn receive(&self, tag: u64, len: usize) -> Request<Vec<u8>> {
        self.flow.irecv(self.peer, tag, blank(len)).unwrap()
    }

    /// This end's part in round trips of every size, and then in many small ones.
    async fn echo(self, leads: bool) {
        for (tag, len) in (0..).zip(SIZES.into_iter().chain([8; 100])) {
            for sends in [leads, !leads] {
                check(if sends { self.send(tag, len) } else { self.receive(tag, len) }, tag, len).await;
            }
        }
    }
}

/// Awaits a send or a receive, which must end with the payload in its buffer.
pub async fn check(request: Request<Vec<u8>>, tag: u64, len: usize) {
    let (status, buffer) = request.await.unwrap();
    assert_eq!((status.tag(), status.len()), (tag, len));
    assert_payload(&buffer, tag, len);
}

#[test]
#[timeout(120_000)]
fn one_block_on_drives_both_ends() {
    in_every_setting(|first, second| {
        block_on(zip(first.clone().echo(true), second.clone().echo(false)));
        block_on(zip(check(first.send(0, LARGE), 0, LARGE), check(second.receive(0, LARGE), 0, LARGE)));
    });
}

#[test]
#[timeout(120_000)]
fn an_end_that_awaits_can_talk_to_one_that_blocks() {
    in_every_setting(|first, second| {
        let awaiting = thread::spawn(|| block_on(first.echo(true)));
        for (tag, len) in (0..).zip(SIZES.into_iter().chain([8; 100])) {
            expect_payload(&second.flow, second.peer, tag, len);
            send_payload(&second.flow, second.peer, tag, len);
        }
        awaiting.join().unwrap();
    });
}

#[test]
#[timeout(120_000)]
fn scoped_requests_and_claims_can_be_awaited() {
    in_every_setting(|first, second| {
        let mut buffer = blank(MIB);
        let send = first.send(0, MIB);
        let message = block_on(second.flow.iclaim(Any, Any).unwrap()).unwrap().1;
        let awaited = second.session.scope(|scope| {
            let (sent, received) = block_on(zip(send, scope.irecv_claimed(message, &mut buffer)?));
            assert_same(received?.1, &sent?.1);
            Ok(())
        });
        assert_eq!(awaited, Ok(()));
    });
}

#[test]
#[timeout(120_000)]
fn tasks_on_their_own_flows_all_advance_while_one_is_pending() {
    on_tokio(async |first, second| {
        let pending = spawn(check(second.receive(0, 8), 0, 8));
        let mut tasks = Vec::new();
        for (label, grade) in (1..).zip([Reactivity::Low, Reactivity::Normal, Reactivity::High]) {
            for (end, leads) in [(&first, true), (&second, false)] {
                let flow = end.session.flow(label, Qos::fifo().with_reactivity(grade)).unwrap();
                tasks.push(spawn(End { flow, ..end.clone() }.echo(leads)));
            }
        }
        for task in tasks {
            task.await.unwrap();
        }
        assert!(!pending.is_finished());
        check(first.send(0, 8), 0, 8).await;
        pending.await.unwrap();
    });
}

#[test]
#[timeout(120_000)]
fn each_of_hundreds_of_tasks_gets_its_own_message() {
    const TASKS: u64 = 500;
    let len = |tag: u64| SIZES[tag as usize % 5];
    on_tokio(async |first, second| {
        let receives = (0..TASKS).map(|tag| (second.receive(tag, len(tag)), tag));
        let sends = (0..TASKS).rev().map(|tag| (first.send(tag, len(tag)), tag));
        let tasks: Vec<_> = receives.chain(sends).map(|(request, tag)| spawn(check(request, tag, len(tag)))).collect();
        for task in tasks {
            task.await.unwrap();
        }
    });
}

#[test]
#[timeout(120_000)]
fn a_request_goes_on_after_a_time_limit_on_a_borrow_of_it() {
    on_tokio(async |first, second| {
        for len in SIZES {
            let mut receive = second.receive(0, len);
            assert!(time::timeout(MOMENT, &mut receive).await.is_err());
            zip(check(receive, 0, len), check(first.send(0, len), 0, len)).await;
        }
    });
}

#[test]
#[timeout(120_000)]
fn a_receive_given_up_by_a_time_limit_or_an_abort_takes_no_message() {
    on_tokio(async |first, second| {
        for len in SIZES {
            let aborted = spawn(second.receive(0, len));
            assert!(time::timeout(MOMENT, second.receive(0, len)).await.is_err());
            aborted.abort();
            assert!(aborted.await.unwrap_err().is_cancelled());
            zip(check(first.send(0, len), 0, len), check(second.receive(0, len), 0, len)).await;
        }
    });
}

#[test]
#[timeout(120_000)]
fn select_picks_the_request_that_is_over_and_leaves_the_other() {
    on_tokio(async |first, second| {
        let mut receives = [0, 1].map(|tag| second.receive(tag, 2 * MIB));
        let mut random = fastrand::Rng::with_seed(0);
        for (tag, len) in SIZES.repeat(3).into_iter().map(|len| (random.u64(..2), len)) {
            let send = spawn(first.send(tag, len));
            let [zero, one] = &mut receives;
            let (picked, completion) =
                select! { completion = zero => (0, completion), completion = one => (1, completion) };
            let (status, buffer) = completion.unwrap();
            assert_eq!(picked, tag);
            assert_payload(&buffer[..status.len()], tag, len);
            receives[tag as usize] = second.receive(tag, 2 * MIB);
            send.await.unwrap().unwrap();
        }
    });
}

#[test]
#[timeout(120_000)]
fn a_request_can_move_to_another_task_or_executor_once_it_has_been_polled() {
    on_tokio(async |first, second| {
        for len in SIZES {
            let mut receives = [0, 1].map(|tag| second.receive(tag, len));
            let polling = spawn(async {
                for receive in &mut receives {
                    assert!(poll_once(receive).await.is_none());
                }
                receives
            });
            let [to_task, to_thread] = polling.await.unwrap();
            let (task, thread) =
                (spawn(check(to_task, 0, len)), thread::spawn(move || block_on(check(to_thread, 1, len))));
            time::sleep(MOMENT).await;
            zip(check(first.send(0, len), 0, len), check(first.send(1, len), 1, len)).await;
            task.await.unwrap();
            thread.join().unwrap();
        }
    });
}

#[test]
#[timeout(120_000)]
fn a_close_ends_the_tasks_that_await_at_both_ends() {
    on_tokio(async |first, second| {
        let [closed, left] = [&first, &second].map(|end| spawn(end.receive(0, 8)));
        time::sleep(MOMENT).await;
        first.session.close().unwrap();
        assert_eq!(closed.await.unwrap().unwrap_err().error, Error::Closed);
        assert!(matches!(left.await.unwrap().unwrap_err().error, Error::PeerLeft { .. }));
    });
}

#[test]
#[timeout(120_000)]
fn a_runtime_can_shut_down_while_its_tasks_await() {
    in_every_setting(|first, second| {
        for runtime in [current_thread(), multi_thread()] {
            runtime.spawn(second.receive(0, MIB));
            runtime.block_on(async { time::sleep(MOMENT).await });
            drop(runtime);
            block_on(zip(check(first.send(0, MIB), 0, MIB), check(second.receive(0, MIB), 0, MIB)));
        }
    });
}
