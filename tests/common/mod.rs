//! Two linked sessions in one process, on a real driver.

use std::net::Ipv4Addr;
use std::time::Duration;

use stratos::{Flow, Peer, ProgressThread, Qos, Session};

pub const DRIVERS: [&str; 2] = ["shm", "tcp"];

#[derive(Clone)]
pub struct End {
    pub session: Session,
    pub flow: Flow,
    pub peer: Peer,
}

/// Linked sessions, each with flow 0 open. Neither waits long for the other when it closes.
pub fn pair(driver: &str, thread: ProgressThread) -> [End; 2] {
    let builder = || {
        let builder = Session::builder().drivers(driver).listen((Ipv4Addr::LOCALHOST, 0).into());
        builder.progress(thread).close_timeout(Duration::from_millis(100))
    };
    let first = builder().build().unwrap();
    let second = builder().key(first.key().clone()).build().unwrap();
    while first.connect_timeout(second.address(), Duration::ZERO).unwrap().is_none() || second.peers().is_empty() {
        second.progress();
    }
    [first, second].map(|session| End {
        flow: session.flow(0, Qos::fifo()).unwrap(),
        peer: session.peers()[0],
        session,
    })
}
