//! What a waiter's grade decides: who is woken first, who leads, and who spins.

use std::cell::RefCell;
use std::ops::ControlFlow;
use std::sync::mpsc;
use std::thread::{self, Scope};
use std::time::Duration;

use ntest::timeout;
use stratos_pioman::{Grade, Guard, Interest, Polled, Server, Source, Waiter};

/// The followers' grades, in the order in which they begin to wait, and their places in that list in the order due.
const GRADES: [Grade; 6] = [Grade::Low, Grade::Normal, Grade::High, Grade::Low, Grade::High, Grade::Normal];
const ORDER: [usize; 6] = [2, 4, 1, 5, 0, 3];

#[derive(Default)]
struct Gate {
    open: bool,
    news: u64,
    /// The followers' thread ids.
    followers: Vec<i32>,
    /// The followers that each look at them found newly awake.
    woken: RefCell<Vec<Vec<usize>>>,
    /// The followers that have left.
    passed: Vec<usize>,
    polls: u32,
    polls_before_sleep: Option<u32>,
}

/// Whether a thread is blocked in `thread::park`, which waits on a futex that holds -1.
///
/// That stops being so when the thread is woken, whether or not Linux has let it run yet.
fn is_parked(thread: i32) -> bool {
    // A thread that has ended has no such file.
    let call = std::fs::read_to_string(format!("/proc/self/task/{thread}/syscall")).unwrap_or_default();
    let words = Vec::from_iter(call.split(' '));
    matches!(words[..], [number, _, _, "0xffffffff", ..] if number.parse() == Ok(libc::SYS_futex))
}

impl Gate {
    fn note_woken(&self) {
        let mut woken = self.woken.borrow_mut();
        let awake = (0..self.followers.len()).filter(|&n| !is_parked(self.followers[n]));
        let new = Vec::from_iter(awake.filter(|n| !woken.concat().contains(n)));
        woken.extend((!new.is_empty()).then_some(new));
    }
}

impl Source for Gate {
    fn news(&self) -> u64 {
        self.news
    }

    /// The server asks this between one wake-up and the next.
    fn is_over(&self, _: u64) -> bool {
        self.note_woken();
        self.open
    }

    fn arm(&mut self, _: Interest) -> Option<Duration> {
        self.polls_before_sleep.get_or_insert(self.polls);
        Some(Duration::ZERO)
    }

    fn disarm(&mut self) {}
}

fn server() -> Server<Gate> {
    Server::new(Gate::default(), Vec::new()).unwrap()
}

fn graded(grade: Grade) -> Waiter {
    Waiter { grade, key: Some(0), deadline: None }
}

/// Starts a thread, and gives its id once it is asleep or has ended.
fn until_parked_or_over<'a>(threads: &'a Scope<'a, '_>, work: impl FnOnce() + Send + 'a) -> i32 {
    let (tell, told) = mpsc::channel();
    let handle = threads.spawn(move || {
        tell.send(rustix::thread::gettid().as_raw_pid()).unwrap();
        work();
    });
    let thread = told.recv().unwrap();
    while !is_parked(thread) && !handle.is_finished() {
        thread::sleep(Duration::from_millis(1));
    }
    thread
}

/// Starts the followers, each when the one before is asleep, and gives their thread ids.
fn line_up<'a>(server: &'a Server<Gate>, threads: &'a Scope<'a, '_>) -> Vec<i32> {
    let follow = move |n: usize| {
        let mut gate = server.lock();
        gate.wait(graded(GRADES[n]), |gate, _| if gate.open { Polled::Done } else { Polled::Idle });
        gate.passed.push(n);
    };
    (0..GRADES.len()).map(|n| until_parked_or_over(threads, move || follow(n))).collect()
}

/// Leads while the followers line up, opens the gate, and goes on with `poll`. Returns when all have left.
fn lead(server: &Server<Gate>, mut poll: impl FnMut(&mut Guard<'_, Gate>) -> Polled) {
    thread::scope(|threads| {
        server.lock().wait(graded(Grade::High), |gate, _| {
            if !gate.open {
                gate.followers = gate.unlocked(|| line_up(server, threads));
                gate.open = true;
            }
            poll(gate)
        });
    });
}

#[test]
#[timeout(60_000)]
fn followers_that_finish_together_are_woken_by_grade_and_then_by_age() {
    let server = server();
    lead(&server, |gate| {
        if std::mem::replace(&mut gate.news, 1) == 0 {
            return Polled::Short;
        }
        gate.note_woken();
        Polled::Done
    });
    assert_eq!(server.lock().woken.take(), ORDER.map(|n| vec![n]));
}

#[test]
#[timeout(60_000)]
fn the_lead_passes_by_grade_and_then_by_age() {
    // With no news, a follower is woken only by the one before it, as that leaves.
    let server = server();
    lead(&server, |_| Polled::Done);
    assert_eq!(server.lock().passed, ORDER);
}

#[test]
#[timeout(60_000)]
fn only_a_higher_grade_takes_the_lead() {
    let all = [Grade::Low, Grade::Normal, Grade::High];
    for (first, second) in all.into_iter().flat_map(|first| all.map(|second| (first, second))) {
        let server = server();
        // The rival comes and goes during the first waiter's poll. Only a leader arms the source.
        let rival = || {
            server.lock().wait(graded(second), |gate, _| {
                if gate.open || gate.polls_before_sleep.is_some() { Polled::Done } else { Polled::Idle }
            });
        };
        thread::scope(|threads| {
            let mut gate = server.lock();
            gate.wait(graded(first), |gate, _| {
                gate.unlocked(|| until_parked_or_over(threads, rival));
                Polled::Done
            });
            gate.open = true;
        });
        assert_eq!(server.lock().polls_before_sleep.is_some(), second > first, "{second:?} after {first:?}");
    }
}

#[test]
#[timeout(60_000)]
fn only_the_low_grade_sleeps_after_its_first_idle_poll() {
    let polls = [Grade::Low, Grade::Normal, Grade::High].map(|grade| {
        let server = server();
        let mut gate = server.lock();
        gate.wait(graded(grade), |gate, _| {
            gate.polls += 1;
            if gate.polls_before_sleep.is_some() { Polled::Done } else { Polled::Idle }
        });
        gate.polls_before_sleep.unwrap()
    });
    assert!(matches!(polls, [1, normal, high] if normal > 1 && high > 1), "{polls:?}");
}

#[test]
#[timeout(60_000)]
fn only_the_low_grade_does_not_spin_before_a_wait() {
    let polls = [Grade::Low, Grade::Normal, Grade::High].map(|grade| {
        let server = server();
        let mut gate = server.lock();
        gate.spin::<()>(grade, |gate, _| {
            gate.polls += 1;
            ControlFlow::Continue(())
        });
        gate.polls
    });
    assert!(matches!(polls, [1, normal, high] if normal > 1 && high > 1), "{polls:?}");
}
