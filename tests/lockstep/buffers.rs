//! What becomes of a buffer whose request is not simply waited for.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc};

use ntest::timeout;
use stratos::{CompletionQueue, Error, Qos, Session};

use crate::{End, pair};

struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}

#[test]
#[timeout(60_000)]
fn a_callback_that_panics_in_the_last_drop_does_not_leave_freed_buffers_exposed() {
    let [sender, End { session, flow, peer }] = pair("shm");
    let send = sender.flow.isend(sender.peer, 0, vec![1_u8; 100_000]).unwrap();
    flow.probe(peer, 0).unwrap();
    // The session now owns this buffer, and has let the sender write to it.
    drop(flow.irecv(peer, 0, vec![0_u8; 100_000]).unwrap());
    flow.irecv_vec::<u8>(peer, 1).unwrap().then(|_| panic!("as an `unwrap` of `Closed` would"));

    // This is dropped along with the buffer, and has the sender look at that very moment.
    let (tell, told) = mpsc::channel();
    let (sender_session, mut send) = (sender.session.clone(), Some(send));
    let look = OnDrop(move || {
        let mut send = send.take().unwrap();
        let over = send.wait_timeout(std::time::Duration::from_secs(5));
        tell.send((over, sender_session.peers().len())).unwrap();
    });
    flow.irecv_vec::<u8>(peer, 2).unwrap().then(move |_| drop(look));

    drop(flow);
    assert!(catch_unwind(AssertUnwindSafe(|| drop(session))).is_err());
    assert_eq!(told.recv().unwrap(), (true, 0), "the link must have ended before the buffers were freed");
}

#[test]
#[timeout(60_000)]
fn a_program_that_only_sends_and_drops_its_requests_gets_their_buffers_freed() {
    let [sender, receiver] = pair("tcp");
    let data: Arc<[u8]> = vec![0; 64].into();
    let mut received = 0;
    while received < 10_000 {
        (0..100).for_each(|_| drop(sender.flow.isend(sender.peer, 0, data.clone()).unwrap()));
        while receiver.flow.try_claim(receiver.peer, 0).unwrap().is_some() {
            received += 1;
        }
    }
    assert!(Arc::strong_count(&data) < 5_000, "{} buffers are held", Arc::strong_count(&data));
}

#[test]
#[timeout(60_000)]
fn a_request_that_outlives_its_scope_tells_its_own_outcome() {
    let session = Session::builder().drivers("shm").build().unwrap();
    let (flow, me) = (session.flow(0, Qos::fifo()).unwrap(), session.peer(0).unwrap());
    let (mut first, mut second, mut queue) = (0_u32, 0_u8, CompletionQueue::new(&session));
    let kept = session.scope(|scope| {
        queue.push(0, scope.irecv(&flow, me, 2, &mut second)?)?;
        flow.send(me, 1, &7_u32)?;
        flow.send(me, 2, &7_u32)?;
        scope.irecv(&flow, me, 1, &mut first)
    });
    assert_eq!(*kept.unwrap().wait().unwrap().1, 7);
    assert!(matches!(queue.wait().unwrap().1.unwrap_err().error, Error::Truncated { .. }));
}

#[test]
#[timeout(60_000)]
fn a_scope_succeeds_when_its_request_has_gone_to_a_callback() {
    let session = Session::builder().drivers("shm").build().unwrap();
    let (flow, me) = (session.flow(0, Qos::fifo()).unwrap(), session.peer(0).unwrap());
    let (receive, (tell, told)) = (flow.irecv_vec::<u8>(me, 0).unwrap(), mpsc::channel());
    let report = move |completion: Result<_, _>| tell.send(completion.is_ok()).unwrap();
    session.scope(|scope| scope.isend(flow.synchronous(), me, 0, "hello").map(|send| send.then(report))).unwrap();
    assert_eq!(receive.wait().unwrap().1, b"hello");
    session.close().unwrap();
    assert_eq!(told.try_recv(), Ok(true));
}
