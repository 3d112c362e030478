//! Callers against the background thread.

use std::cell::Cell;
use std::rc::Rc;

use loom::thread::JoinHandle;
use ntest::timeout;

use super::kernel::{self, explore};
use super::mailbox::{Kind, LEFT, Mailbox, Rig, poll, wait_for};
use crate::{Grade, Guard, Look};

struct Background {
    rig: Rig,
    thread: JoinHandle<()>,
    /// The thread has done the chore.
    done: Rc<Cell<bool>>,
}

impl Background {
    fn start() -> (Rig, Background) {
        let (rig, done) = (Rig::new(), Rc::new(Cell::new(false)));
        rig.server.lock().start_background();
        let seen = done.clone();
        let thread = rig.spawn(move |rig| {
            rig.server.serve(poll, |mailbox| {
                let due = mailbox.has_chore();
                if due {
                    mailbox.chore_done = true;
                    mailbox.away(|| kernel::call(|_| seen.set(true)));
                }
                due
            });
        });
        (rig.clone(), Background { rig, thread, done })
    }

    fn until_done(&self) {
        let done = self.done.clone();
        kernel::sleep_until(move |_| done.get());
    }

    /// Sends `LEFT`, and keeps off the server until the thread has dealt with it.
    fn must_read(self, kind: Kind) {
        self.rig.send(LEFT, kind);
        self.until_done();
        self.stop();
    }

    fn stop(self) {
        self.rig.server.lock().stop_background();
        self.thread.join().unwrap();
        self.rig.assert_at_rest();
    }
}

fn make_busy(rig: &Rig) -> Guard<'_, Mailbox> {
    let mut mailbox = rig.server.lock();
    mailbox.expecting = true;
    mailbox
}

#[test]
#[timeout(300_000)]
fn the_thread_that_watches_an_idle_source_takes_a_pressing_event() {
    explore(4, || Background::start().1.must_read(Kind::Pressing));
}

#[test]
#[timeout(300_000)]
fn the_thread_takes_over_a_source_that_a_caller_leaves_busy() {
    explore(4, || {
        let (rig, background) = Background::start();
        drop(make_busy(&rig));
        background.must_read(Kind::Plain);
    });
}

#[test]
#[timeout(300_000)]
fn the_thread_takes_over_after_callers_have_renewed_the_lease() {
    explore(3, || {
        let (rig, background) = Background::start();
        // Enough calls that one of them puts the timer off.
        for _ in 0..5 {
            poll(&mut make_busy(&rig), Look::Thorough);
        }
        background.must_read(Kind::Plain);
    });
}

#[test]
#[timeout(300_000)]
fn the_thread_takes_over_what_is_released_to_it_whatever_its_duty() {
    for calls_before in 0..3 {
        explore(3, move || {
            let (rig, background) = Background::start();
            (0..calls_before).for_each(|_| drop(make_busy(&rig)));
            assert!(make_busy(&rig).release_to_background());
            background.must_read(Kind::Plain);
        });
    }
}

#[test]
#[timeout(300_000)]
fn the_thread_resumes_when_the_leader_that_relieved_it_leaves() {
    for busy in [false, true] {
        explore(3, move || {
            let (rig, background) = Background::start();
            if busy {
                drop(make_busy(&rig));
            }
            let leader = rig.waiter(1, Grade::Low);
            rig.send(1, Kind::Plain);
            leader.join().unwrap();
            background.must_read(if busy { Kind::Plain } else { Kind::Pressing });
        });
    }
}

#[test]
#[timeout(300_000)]
fn what_is_released_while_a_thread_leads_is_taken_over_when_that_leaves() {
    explore(3, || {
        let (rig, background) = Background::start();
        let leader = rig.waiter(1, Grade::Low);
        assert!(make_busy(&rig).release_to_background());
        rig.send(1, Kind::Plain);
        leader.join().unwrap();
        background.must_read(Kind::Plain);
    });
}

#[test]
#[timeout(300_000)]
fn a_leader_hears_of_an_event_that_the_thread_has_in_hand() {
    explore(3, || {
        let (rig, background) = Background::start();
        assert!(make_busy(&rig).release_to_background());
        rig.send(1, Kind::Hidden);
        rig.wait_for(1, Grade::Low);
        background.must_read(Kind::Plain);
    });
}

#[test]
#[timeout(300_000)]
fn the_thread_watches_on_after_a_caller_has_used_up_its_wake_up() {
    explore(3, || {
        let (rig, background) = Background::start();
        rig.send(1, Kind::Pressing);
        poll(&mut rig.server.lock(), Look::Thorough);
        background.must_read(Kind::Pressing);
    });
}

#[test]
#[timeout(300_000)]
fn the_thread_takes_over_while_a_caller_is_away() {
    explore(4, || {
        let (rig, background) = Background::start();
        make_busy(&rig).away(|| background.must_read(Kind::Plain));
    });
}

#[test]
#[timeout(300_000)]
fn a_deposed_leader_that_wakes_late_leaves_the_source_armed_for_the_thread() {
    explore(2, || {
        let (rig, background) = Background::start();
        let low = rig.waiter(1, Grade::Low);
        let mut mailbox = rig.server.lock();
        mailbox.read.extend([1, 2]);
        wait_for(&mut mailbox, 2, Grade::High);
        drop(mailbox);
        low.join().unwrap();
        background.must_read(Kind::Pressing);
    });
}

#[test]
#[timeout(300_000)]
fn the_thread_does_a_chore_that_a_caller_leaves_however_slow_its_polls() {
    explore(3, || {
        let (rig, background) = Background::start();
        rig.server.lock().read.push(LEFT);
        background.until_done();
        background.stop();
    });
}

#[test]
#[timeout(300_000)]
fn the_thread_stops_whatever_its_duty() {
    explore(4, || {
        let (rig, background) = Background::start();
        drop(make_busy(&rig));
        rig.send(1, Kind::Bulky);
        drop(make_busy(&rig));
        background.stop();
        assert!(!rig.server.lock().release_to_background());
    });
}

#[test]
#[timeout(300_000)]
fn stopping_the_thread_strands_no_leader() {
    explore(3, || {
        let (rig, background) = Background::start();
        let leader = rig.waiter(1, Grade::Low);
        make_busy(&rig).stop_background();
        background.thread.join().unwrap();
        rig.send(1, Kind::Plain);
        leader.join().unwrap();
        rig.assert_at_rest();
    });
}
