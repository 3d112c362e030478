//! Two sessions of one process on a real driver, so that a test decides exactly when each of them is in a call.

mod allreduce;
mod buffers;
#[path = "../common/mod.rs"]
mod common;
mod stalls;

use stratos::ProgressThread;

use self::common::{DRIVERS, End};

/// Sessions that stand still between calls.
fn pair(driver: &str) -> [End; 2] {
    common::pair(driver, ProgressThread::Off)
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
