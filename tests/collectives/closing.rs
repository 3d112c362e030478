//! Closing gives the buffers of collectives back, whichever thread is at work on them.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use ntest::timeout;
use stratos::{Group, Op, Qos, Request, Session};

/// Has two sessions reduce one number, the first with `op`. Gives the second's request too, which keeps it open.
fn reduce(session: &Session, op: Op<u64>) -> [Request<Vec<u64>>; 2] {
    let other = Session::builder().drivers("shm").key(session.key().clone()).build().unwrap();
    let addresses = [session.address(), other.address()];
    let groups = [session, &other].map(|end| {
        let members = addresses.map(|address| end.connect(address).unwrap());
        Group::of_peers(&end.flow(0, Qos::fifo()).unwrap(), members).unwrap()
    });
    [(0, op), (1, Op::sum())].map(|(member, op)| groups[member].allreduce_in_place(vec![1], op).start().unwrap())
}

#[test]
#[timeout(60_000)]
fn close_waits_for_an_operation_on_another_thread() {
    let session = Session::builder().drivers("shm").progress(stratos::ProgressThread::Off);
    let (session, (enter, entered), left) =
        (session.build().unwrap(), mpsc::channel(), Arc::new(AtomicBool::new(false)));
    let leave = left.clone();
    let slow = Op::new(move |lower: u64, into| {
        enter.send(()).unwrap();
        std::thread::sleep(Duration::from_millis(200));
        leave.store(true, SeqCst);
        lower + into
    });
    let [ours, _theirs] = reduce(&session, slow);
    std::thread::scope(|scope| {
        scope.spawn(|| ours.wait());
        entered.recv().unwrap();
        session.close().unwrap();
        assert!(left.load(SeqCst));
    });
}

#[test]
#[timeout(60_000)]
fn an_operation_may_close_its_own_session() {
    let session = Session::builder().drivers("shm").build().unwrap();
    let (own, (report, reports)) = (session.clone(), mpsc::channel());
    let closing = Op::new(move |lower: u64, into| {
        report.send(own.close()).unwrap();
        lower + into
    });
    let _requests = reduce(&session, closing);
    assert_eq!(reports.recv().unwrap(), Ok(()));
}
