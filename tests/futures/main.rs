//! Requests as futures: on several executors, on every driver, with the background thread and without it.

#[path = "../common/mod.rs"]
mod common;
mod dropping;
mod executors;
#[path = "../conformance/harness/payload.rs"]
mod payload;
mod quarantine;
mod wakers;

use futures_lite::future::{or, yield_now};
use stratos::{ProgressThread, Session};

use self::common::{DRIVERS, End, pair};

/// Runs `case` on a new pair of sessions for each driver.
fn on_each_driver(thread: ProgressThread, mut case: impl FnMut(End, End)) {
    for driver in DRIVERS {
        println!("{driver}, with the thread {thread:?}");
        let [first, second] = pair(driver, thread);
        case(first, second);
    }
}

/// The same, with the background thread and without it.
fn in_every_setting(mut case: impl FnMut(End, End)) {
    on_each_driver(ProgressThread::Auto, &mut case);
    on_each_driver(ProgressThread::Off, &mut case);
}

/// Awaits `future` while `session` makes progress too. With no thread, a session whose requests nobody awaits has none.
async fn serving<T>(session: &Session, future: impl Future<Output = T>) -> T {
    let serve = async {
        loop {
            if !session.progress() {
                std::thread::yield_now();
            }
            yield_now().await;
        }
    };
    or(future, serve).await
}
