//! Two sessions of one process, joined by a real driver.

use std::net::Ipv4Addr;
use std::thread;

use stratos::{Any, Key, Peer, Qos, Session, Strategy};

pub const DRIVERS: [&str; 2] = ["shm", "tcp"];

/// A session, and the other one as it knows it.
pub struct End {
    pub session: Session,
    pub peer: Peer,
}

pub fn pair(driver: &str, strategy: Strategy) -> [End; 2] {
    let key = Key::random().unwrap();
    let [near, far] = [(); 2].map(|()| {
        let builder = Session::builder().strategy(strategy).key(key.clone());
        builder.drivers(driver).listen((Ipv4Addr::LOCALHOST, 0).into()).build().unwrap()
    });
    thread::scope(|threads| {
        let greeted = threads.spawn(|| far.flow(0, Qos::fifo()).unwrap().recv_vec::<u8>(Any, 0).unwrap().0.peer());
        let peer = near.connect(far.address()).unwrap();
        near.flow(0, Qos::fifo()).unwrap().send(peer, 0, "hello").unwrap();
        [End { session: near.clone(), peer }, End { session: far.clone(), peer: greeted.join().unwrap() }]
    })
}

/// Runs `near` on this thread and `far` on another.
pub fn beside<R>(near: impl FnOnce() -> R, far: impl FnOnce() + Send) -> R {
    thread::scope(|threads| {
        threads.spawn(far);
        near()
    })
}

/// Closes both at once, since each may wait for the other's goodbye.
pub fn close([near, far]: [End; 2]) {
    beside(|| near.session.close().unwrap(), || far.session.close().unwrap());
}
