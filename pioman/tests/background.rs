//! The background thread's duties, with real descriptors and timers.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use ntest::timeout;
use stratos_pioman::{Grade, Guard, Interest, Polled, Server, Source, Waiter};

/// Many leases long: time enough for the thread to do what it should not.
const QUIET: Duration = Duration::from_millis(30);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Who {
    Caller,
    Background,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Seen {
    Armed(Interest),
    Byte,
    Timer,
    Chore,
}

struct Line {
    socket: UnixStream,
    bytes: u64,
    /// It is busy until it has read this many.
    expected: u64,
    timer: Option<Instant>,
    chore_due: bool,
    background_polls: u64,
    /// Tells the test what happens without the lock, since taking that counts as a call.
    log: mpsc::Sender<(Who, Seen)>,
}

fn who() -> Who {
    if thread::current().name() == Some("background") { Who::Background } else { Who::Caller }
}

impl Line {
    fn note(&self, seen: Seen) {
        self.log.send((who(), seen)).unwrap();
    }

    fn poll(&mut self) -> Polled {
        self.background_polls += u64::from(who() == Who::Background);
        if self.timer.take_if(|timer| *timer <= Instant::now()).is_some() {
            self.note(Seen::Timer);
        }
        if self.socket.read(&mut [0]).is_err() {
            return Polled::Idle;
        }
        self.bytes += 1;
        self.note(Seen::Byte);
        Polled::Short
    }
}

impl Source for Line {
    fn news(&self) -> u64 {
        self.bytes
    }

    fn is_busy(&self) -> bool {
        self.bytes < self.expected || self.timer.is_some() || self.chore_due
    }

    fn arm(&mut self, interest: Interest) -> Option<Duration> {
        self.note(Seen::Armed(interest));
        let timer = self.timer.map(|timer| timer.saturating_duration_since(Instant::now()));
        if self.chore_due { Some(Duration::ZERO) } else { timer }
    }

    fn disarm(&mut self) {}
}

fn wait_for(server: &Server<Line>, bytes: u64) {
    let waiter = Waiter { grade: Grade::Low, ..Waiter::default() };
    server
        .lock()
        .wait(waiter, |line, _| line.poll().max(if line.bytes >= bytes { Polled::Done } else { Polled::Idle }));
}

/// The chore waits for a byte, as any caller might.
fn chore(server: &Server<Line>, line: &mut Guard<'_, Line>) -> bool {
    let due = std::mem::take(&mut line.chore_due);
    if due {
        line.note(Seen::Chore);
        line.away(|| wait_for(server, 1));
    }
    due
}

struct Rig {
    server: Arc<Server<Line>>,
    socket: UnixStream,
    log: mpsc::Receiver<(Who, Seen)>,
    thread: JoinHandle<()>,
}

impl Rig {
    fn start() -> Rig {
        let ((inside, socket), (tell, log)) = (UnixStream::pair().unwrap(), mpsc::channel());
        inside.set_nonblocking(true).unwrap();
        let descriptors = vec![inside.try_clone().unwrap().into()];
        let line = Line {
            socket: inside,
            bytes: 0,
            expected: 0,
            timer: None,
            chore_due: false,
            background_polls: 0,
            log: tell,
        };
        let server = Arc::new(Server::new(line, descriptors).unwrap());
        server.lock().start_background();
        let shared = server.clone();
        let serve = move || shared.serve(|line, _| line.poll(), |line| chore(&shared, line));
        let thread = thread::Builder::new().name("background".into()).spawn(serve).unwrap();
        let rig = Rig { server, socket, log, thread };
        rig.expect(Who::Caller, &[Seen::Armed(Interest::Pressing)]);
        rig
    }

    #[track_caller]
    fn expect(&self, who: Who, all: &[Seen]) {
        for &seen in all {
            assert_eq!(self.log.recv().unwrap(), (who, seen));
        }
    }

    #[track_caller]
    fn expect_quiet(&self) {
        assert_eq!(self.log.recv_timeout(QUIET).ok(), None);
    }

    fn send_byte(&self) {
        (&self.socket).write_all(&[0]).unwrap();
    }

    /// The thread reads a byte, finds the source idle, and watches it.
    #[track_caller]
    fn expect_last_byte_in_background(&self) {
        self.send_byte();
        self.expect(Who::Background, &[Seen::Byte, Seen::Armed(Interest::Pressing)]);
    }

    /// Gives how often the thread has polled.
    fn stop(&self) -> u64 {
        self.server.lock().stop_background();
        while !self.thread.is_finished() {
            thread::sleep(Duration::from_millis(1));
        }
        self.server.lock().background_polls
    }
}

#[test]
#[timeout(60_000)]
fn an_idle_source_is_never_polled_though_callers_come_and_go() {
    let rig = Rig::start();
    (0..100).for_each(|_| wait_for(&rig.server, 0));
    rig.expect_quiet();
    assert_eq!(rig.stop(), 0);
}

#[test]
#[timeout(60_000)]
fn each_event_on_an_idle_source_is_polled_for_and_followed_by_a_sleep() {
    let rig = Rig::start();
    (0..3).for_each(|_| rig.expect_last_byte_in_background());
    rig.expect_quiet();
    // One finds the byte, and one finds that there is no more.
    assert_eq!(rig.stop(), 3 * 2);
}

#[test]
#[timeout(60_000)]
fn a_source_left_busy_is_taken_over_and_slept_on_for_any_event() {
    let rig = Rig::start();
    rig.server.lock().expected = 1;
    rig.expect(Who::Background, &[Seen::Armed(Interest::All)]);
    rig.expect_quiet();
    rig.expect_last_byte_in_background();
    rig.stop();
}

#[test]
#[timeout(60_000)]
fn a_source_that_is_released_to_the_thread_is_armed_at_once_with_no_lease() {
    let rig = Rig::start();
    let mut line = rig.server.lock();
    line.expected = 1;
    assert!(line.release_to_background());
    rig.expect(Who::Caller, &[Seen::Armed(Interest::All)]);
    rig.expect_quiet();
    rig.expect_last_byte_in_background();
    rig.stop();
}

#[test]
#[timeout(60_000)]
fn the_thread_keeps_the_timer_of_the_source() {
    let rig = Rig::start();
    rig.server.lock().timer = Some(Instant::now() + QUIET);
    // On a slow machine the time is up before the thread first sleeps.
    let first = rig.log.iter().find(|(_, seen)| *seen != Seen::Armed(Interest::All));
    assert_eq!(first, Some((Who::Background, Seen::Timer)));
    rig.stop();
}

#[test]
#[timeout(60_000)]
fn the_thread_leaves_events_to_a_leader_and_watches_again_when_that_has_left() {
    let rig = Rig::start();
    let server = rig.server.clone();
    let leader = thread::spawn(move || wait_for(&server, 3));
    for _ in 0..3 {
        rig.expect(Who::Caller, &[Seen::Armed(Interest::All)]);
        rig.send_byte();
        rig.expect(Who::Caller, &[Seen::Byte]);
    }
    leader.join().unwrap();
    rig.expect(Who::Caller, &[Seen::Armed(Interest::Pressing)]);
    rig.expect_last_byte_in_background();
    assert_eq!(rig.stop(), 2);
}

#[test]
#[timeout(60_000)]
fn a_chore_may_wait_on_the_server() {
    let rig = Rig::start();
    rig.server.lock().chore_due = true;
    rig.expect(Who::Background, &[Seen::Chore, Seen::Armed(Interest::All)]);
    rig.expect_last_byte_in_background();
    rig.stop();
}

#[test]
#[timeout(60_000)]
fn a_thread_that_has_stopped_takes_nothing_over() {
    let rig = Rig::start();
    rig.stop();
    let mut line = rig.server.lock();
    line.expected = 1;
    assert!(!line.release_to_background());
    rig.send_byte();
    wait_for(&rig.server, 1);
    assert_eq!(Vec::from_iter(rig.log.try_iter()), [(Who::Caller, Seen::Byte)]);
}
