//! Threads that wait on a server: they sleep, they are woken, and they keep their time limits.
//!
//! No timer stands in for a wake-up, so one that is lost shows as a test that runs out of time.

use std::io::{ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::mpsc;
use std::thread::{self, Scope, ScopedJoinHandle};
use std::time::{Duration, Instant};

use ntest::timeout;
use stratos_pioman::{Interest, Look, Polled, Server, Source, Waiter};

const SHORT: Duration = Duration::from_millis(20);

/// Counts events: bytes from a socket, a timer, or what a thread adds under the lock.
struct Counter {
    count: u64,
    socket: UnixStream,
    timer: Option<Instant>,
    armed: bool,
    polls: u64,
    /// Tells of each sleep without the lock, since taking that would end the sleep.
    on_arm: mpsc::Sender<u64>,
}

impl Counter {
    fn poll(&mut self, target: u64) -> Polled {
        let before = self.count;
        self.polls += 1;
        self.count += u64::from(self.timer.take_if(|timer| *timer <= Instant::now()).is_some());
        match self.socket.read(&mut [0; 64]) {
            Ok(bytes) => self.count += bytes as u64,
            Err(error) => assert_eq!(error.kind(), ErrorKind::WouldBlock),
        }
        match self.count {
            count if count >= target => Polled::Done,
            count if count > before => Polled::Short,
            _ => Polled::Idle,
        }
    }
}

impl Source for Counter {
    fn news(&self) -> u64 {
        self.count
    }

    fn arm(&mut self, _: Interest) -> Option<Duration> {
        assert!(!std::mem::replace(&mut self.armed, true), "two threads sleep on the source");
        self.on_arm.send(self.polls).unwrap();
        self.timer.map(|timer| timer.saturating_duration_since(Instant::now()))
    }

    fn disarm(&mut self) {
        assert!(std::mem::take(&mut self.armed), "disarmed twice");
    }
}

struct Rig {
    server: Server<Counter>,
    socket: UnixStream,
}

/// Also gives the number of polls made before each sleep.
fn rig() -> (Rig, mpsc::Receiver<u64>) {
    let ((inside, socket), (on_arm, sleeps)) = (UnixStream::pair().unwrap(), mpsc::channel());
    inside.set_nonblocking(true).unwrap();
    let descriptors = vec![inside.try_clone().unwrap().into()];
    let counter = Counter { count: 0, socket: inside, timer: None, armed: false, polls: 0, on_arm };
    (Rig { server: Server::new(counter, descriptors).unwrap(), socket }, sleeps)
}

fn within(limit: Option<Duration>) -> Waiter {
    Waiter { deadline: limit.map(|limit| Instant::now() + limit), ..Waiter::default() }
}

impl Rig {
    fn wait_for(&self, count: u64, limit: Option<Duration>) -> bool {
        self.server.lock().wait(within(limit), |counter, _| counter.poll(count))
    }

    /// Starts a thread that waits, and returns once that has polled. The first such thread leads.
    fn waiter<'a>(
        &'a self,
        threads: &'a Scope<'a, '_>,
        limit: Option<Duration>,
        mut poll: impl FnMut(&mut Counter) -> Polled + Send + 'a,
    ) -> ScopedJoinHandle<'a, bool> {
        let (started, has_started) = mpsc::channel::<()>();
        let mut started = Some(started);
        let waiter = threads.spawn(move || {
            self.server.lock().wait(within(limit), |counter, _| {
                started.take();
                poll(counter)
            })
        });
        has_started.recv().unwrap_err();
        waiter
    }

    fn send_byte(&self) {
        (&self.socket).write_all(&[0]).unwrap();
    }
}

#[test]
#[timeout(60_000)]
fn an_idle_waiter_stops_polling_until_its_descriptor_is_readable() {
    let (rig, sleeps) = rig();
    thread::scope(|threads| {
        let waiter = rig.waiter(threads, None, |counter| counter.poll(1));
        let polls = sleeps.recv().unwrap();
        thread::sleep(SHORT);
        rig.send_byte();
        assert!(waiter.join().unwrap());
        let counter = rig.server.lock();
        assert_eq!((counter.polls, counter.armed), (polls + 1, false));
    });
}

#[test]
#[timeout(60_000)]
fn a_sleeper_is_woken_by_whoever_releases_the_lock() {
    let (rig, sleeps) = rig();
    thread::scope(|threads| {
        let waiter = rig.waiter(threads, None, |counter| counter.poll(1));
        sleeps.recv().unwrap();
        rig.server.lock().count += 1;
        assert!(waiter.join().unwrap());
    });
}

#[test]
#[timeout(60_000)]
fn a_sleeper_is_woken_before_work_that_is_done_without_the_lock() {
    let (rig, sleeps) = rig();
    thread::scope(|threads| {
        let waiter = rig.waiter(threads, None, |counter| counter.poll(1));
        sleeps.recv().unwrap();
        let mut counter = rig.server.lock();
        counter.count += 1;
        assert!(counter.unlocked(|| waiter.join().unwrap()));
    });
}

#[test]
#[timeout(60_000)]
fn a_quiet_release_wakes_nobody_and_a_needless_wake_ends_in_another_sleep() {
    let (rig, sleeps) = rig();
    thread::scope(|threads| {
        rig.waiter(threads, None, |counter| counter.poll(1));
        sleeps.recv().unwrap();
        rig.server.lock().release_quietly();
        let after_quiet = sleeps.recv_timeout(SHORT);
        drop(rig.server.lock());
        sleeps.recv().unwrap();
        let after_that = sleeps.recv_timeout(SHORT);
        rig.send_byte();
        assert_eq!((after_quiet.ok(), after_that.ok()), (None, None));
    });
}

#[test]
#[timeout(60_000)]
fn a_timer_that_is_set_during_a_sleep_ends_it() {
    let (rig, sleeps) = rig();
    thread::scope(|threads| {
        let waiter = rig.waiter(threads, None, |counter| counter.poll(1));
        sleeps.recv().unwrap();
        rig.server.lock().timer = Some(Instant::now() + SHORT);
        assert!(waiter.join().unwrap());
    });
}

#[test]
#[timeout(60_000)]
fn a_wait_polls_once_even_if_its_time_is_up() {
    let (rig, _sleeps) = rig();
    assert!(!rig.wait_for(1, Some(Duration::ZERO)));
    rig.send_byte();
    assert!(rig.wait_for(1, Some(Duration::ZERO)));
    assert_eq!(rig.server.lock().polls, 2);
}

#[test]
#[timeout(60_000)]
fn a_time_limit_ends_a_wait_and_not_early_whether_it_is_idle_or_busy() {
    let (rig, _sleeps) = rig();
    for polled in [Polled::Idle, Polled::Short, Polled::Long] {
        let deadline = Instant::now() + SHORT;
        assert!(!rig.server.lock().wait(Waiter { deadline: Some(deadline), ..Waiter::default() }, |_, _| polled));
        assert!(Instant::now() >= deadline);
    }
}

#[test]
#[timeout(60_000)]
fn a_follower_keeps_its_own_time_limit() {
    let (rig, _sleeps) = rig();
    thread::scope(|threads| {
        let leader = rig.waiter(threads, None, |counter| counter.poll(1));
        let start = Instant::now();
        let (done, waited) = (rig.wait_for(1, Some(SHORT)), start.elapsed());
        rig.send_byte();
        assert!(!done && waited >= SHORT && leader.join().unwrap());
    });
}

#[test]
#[timeout(60_000)]
fn the_leader_polls_for_its_followers() {
    let (rig, _sleeps) = rig();
    thread::scope(|threads| {
        let leader = rig.waiter(threads, None, |counter| counter.poll(2));
        let only_watch = |counter: &mut Counter| if counter.count > 0 { Polled::Done } else { Polled::Idle };
        let followers = [(); 3].map(|()| rig.waiter(threads, None, only_watch));
        rig.send_byte();
        assert_eq!(followers.map(|follower| follower.join().unwrap()), [true; 3]);
        rig.send_byte();
        assert!(leader.join().unwrap());
    });
}

#[test]
#[timeout(60_000)]
fn a_follower_takes_over_from_a_leader_that_is_done_times_out_or_panics() {
    type Poll = fn(&mut Counter) -> Polled;
    let leaders: [(Option<Duration>, Poll, Option<bool>); 3] = [
        (None, |counter| counter.poll(1), Some(true)),
        (Some(5 * SHORT), |counter| counter.poll(u64::MAX), Some(false)),
        (None, |counter| if counter.poll(1) == Polled::Done { panic!("on purpose") } else { Polled::Idle }, None),
    ];
    for (limit, poll, outcome) in leaders {
        let (rig, _sleeps) = rig();
        thread::scope(|threads| {
            let leader = rig.waiter(threads, limit, poll);
            let follower = rig.waiter(threads, None, |counter| counter.poll(2));
            rig.send_byte();
            let left = leader.join().ok();
            rig.send_byte();
            assert_eq!((left, follower.join().unwrap()), (outcome, true));
        });
    }
}

#[test]
#[timeout(60_000)]
fn a_leader_that_always_has_work_lets_others_take_the_lock() {
    let (rig, sleeps) = rig();
    thread::scope(|threads| {
        rig.waiter(threads, None, |counter| if counter.count < 100 { Polled::Short } else { Polled::Done });
        (0..100).for_each(|_| rig.server.lock().count += 1);
    });
    assert_eq!(sleeps.try_iter().count(), 0);
}

#[test]
#[timeout(60_000)]
fn waits_that_all_end_at_once_still_look_thoroughly_now_and_then() {
    let (rig, _sleeps) = rig();
    thread::sleep(SHORT);
    let mut looks = Vec::new();
    for _ in 0..1000 {
        rig.server.lock().wait(within(None), |_, look| {
            looks.push(look);
            Polled::Done
        });
    }
    let thorough = looks.iter().filter(|&&look| look == Look::Thorough).count();
    assert!((1..100).contains(&thorough), "{thorough} of {}", looks.len());
}

#[test]
#[timeout(300_000)]
fn no_wake_up_is_lost_among_threads_that_pass_a_token() {
    const THREADS: u64 = 5;
    const PASSES: u64 = 3000;
    let (rig, _sleeps) = &rig();
    thread::scope(|threads| {
        for first in 0..THREADS {
            threads.spawn(move || {
                for pass in (first..PASSES).step_by(THREADS as usize) {
                    assert!(rig.wait_for(pass, (pass % 7 == 0).then_some(Duration::from_secs(1000))));
                    // The token comes at every stage of a wait, from spinning to sleep, and by both ways.
                    thread::sleep(Duration::from_micros(pass * 37 % 400 * u64::from(pass % 3 == 0)));
                    if pass % 2 == 0 { rig.send_byte() } else { rig.server.lock().count += 1 }
                }
            });
        }
    });
    assert!(rig.wait_for(PASSES, None));
    assert_eq!(rig.server.lock().count, PASSES);
}
