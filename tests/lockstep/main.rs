//! Two sessions of one process on a real driver, so that a test decides exactly when each of them is in a call.

mod buffers;
mod stalls;

use std::net::Ipv4Addr;
use std::time::Duration;

use stratos::{Flow, Peer, Qos, Session};

const DRIVERS: [&str; 2] = ["shm", "tcp"];

struct End {
    session: Session,
    flow: Flow,
    peer: Peer,
}

/// Linked sessions, each with flow 0 open. Neither waits long for the other when it closes.
fn pair(driver: &str) -> [End; 2] {
    let builder = || Session::builder().drivers(driver).listen((Ipv4Addr::LOCALHOST, 0).into());
    let first = builder().close_timeout(Duration::from_millis(100)).build().unwrap();
    let second = builder().close_timeout(Duration::from_millis(100)).key(first.key().clone()).build().unwrap();
    while first.connect_timeout(second.address(), Duration::ZERO).unwrap().is_none() {
        second.progress();
    }
    [first, second].map(|session| End {
        flow: session.flow(0, Qos::fifo()).unwrap(),
        peer: session.peers()[0],
        session,
    })
}

/// Passes enough messages that the receiver has given more credit than the main lane has room.
fn earn_credit(sender: &End, receiver: &End) {
    for _ in 0..20 {
        let mut send = sender.flow.isend(sender.peer, 0, vec![0_u8; 8000]).unwrap();
        let mut receive = receiver.flow.irecv_vec::<u8>(receiver.peer, 0).unwrap();
        while !(send.test() & receive.test()) {
            sender.session.progress();
        }
    }
    sender.session.progress();
}
