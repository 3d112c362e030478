//! Once it is warm, the small path allocates nothing.
//!
//! The two ends are sessions of this process. The allocator counts by thread, so that tests can run side by side.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::net::Ipv4Addr;
use std::sync::Barrier;
use std::thread;
use std::time::Duration;

use ntest::timeout;
use stratos::raw::{self, Buffer};
use stratos::{Any, Flow, Key, Peer, Priority, Qos, Result, Session};

/// Both are many laps of a ring and several rounds of credit, so whatever recurs is warmed up and then counted.
const WARM_UP: u64 = 6000;
const COUNTED: u64 = 6000;

thread_local! {
    static ALLOCATIONS: Cell<u64> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: the system's allocator does the work. The provided `realloc` and `alloc_zeroed` come through `alloc`.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn allocations_of(work: impl FnOnce()) -> u64 {
    let before = ALLOCATIONS.get();
    work();
    ALLOCATIONS.get() - before
}

struct End {
    session: Session,
    flow: Flow,
    peer: Peer,
    /// Whether this end sends first, where the two take turns.
    leads: bool,
}

/// One end's part in a round: it sends the round's number, and gives the number that it receives.
type Round = fn(&End, u64) -> Result<u64>;

impl End {
    /// A reply comes only after its request, so it nearly always finds its receive posted.
    fn ping_pong(&self, number: u64, receive: impl FnOnce() -> Result<u64>) -> Result<u64> {
        if self.leads {
            self.flow.send(self.peer, number, &number)?;
            receive()
        } else {
            receive().and_then(|received| self.flow.send(self.peer, number, &number).map(|()| received))
        }
    }

    fn receive(&self, tag: Option<u64>) -> Result<u64> {
        let mut received = 0;
        self.flow.recv(self.peer, tag, &mut received).map(|_| received)
    }

    /// A message that is probed is unexpected, however the threads are scheduled.
    fn probe_and_receive(&self) -> Result<u64> {
        self.receive(Some(self.flow.probe(Any, Any)?.tag()))
    }

    /// Goes through the states that the scheduling of the threads might otherwise bring about only after the warm-up:
    /// several unexpected messages at once, a wait that sleeps, and a sleep on a lock that another thread holds.
    fn warm_rare_states(&self) -> Result<()> {
        // A thread's first such sleep, on any lock, gives it a place in parking_lot's table.
        let lock = parking_lot::Mutex::new(());
        let _held = lock.lock();
        assert!(lock.try_lock_for(Duration::from_millis(1)).is_none());
        (0..4).try_for_each(|tag| self.flow.send(self.peer, tag, &tag))?;
        self.flow.probe(self.peer, 3)?;
        (0..4).try_for_each(|tag| self.receive(Some(tag)).map(drop))?;
        self.flow.irecv(self.peer, u64::MAX, vec![0_u8])?.wait_timeout(Duration::from_millis(20));
        Ok(())
    }

    fn count(&self, round: Round) -> u64 {
        let play = |number| assert_eq!(round(self, number), Ok(number));
        self.warm_rare_states().unwrap();
        (0..WARM_UP).for_each(play);
        allocations_of(|| (WARM_UP..WARM_UP + COUNTED).for_each(play))
    }
}

/// The allocations of each end in the counted rounds.
fn count(driver: &str, qos: &Qos, round: Round) -> [u64; 2] {
    let key = Key::random().unwrap();
    let builder = || Session::builder().drivers(driver).listen((Ipv4Addr::LOCALHOST, 0).into()).key(key.clone());
    let (sessions, counted) = ([builder().build().unwrap(), builder().build().unwrap()], Barrier::new(2));
    let run = |index: usize| {
        let (session, leads) = (sessions[index].clone(), index == 0);
        let flow = session.flow(0, qos.clone()).unwrap();
        let peer = if leads { session.connect(sessions[1].address()) } else { flow.probe(Any, Any).map(|s| s.peer()) };
        let allocations = End { session, flow, peer: peer.unwrap(), leads }.count(round);
        // A link that ends while the other end is still counting would count against it.
        counted.wait();
        sessions[index].close().unwrap();
        allocations
    };
    thread::scope(|scope| [0, 1].map(|index| scope.spawn(move || run(index))).map(|end| end.join().unwrap()))
}

#[track_caller]
fn assert_allocates_nothing(round: Round) {
    let flows = [("FIFO", Qos::fifo()), ("high", Qos::priority(Priority::HIGH)), ("LATENCY", Qos::latency())];
    let cases = ["shm", "tcp"].into_iter().flat_map(|driver| flows.iter().map(move |flow| (driver, flow)));
    let counts = cases.map(|(driver, (name, qos))| (driver, name, count(driver, qos, round)));
    let failures: Vec<_> = counts.filter(|(.., allocations)| *allocations != [0, 0]).collect();
    assert!(failures.is_empty(), "allocations of each end in {COUNTED} rounds: {failures:?}");
}

#[test]
#[timeout(10_000)]
fn the_allocator_counts_new_and_grown_blocks() {
    assert_eq!(allocations_of(|| std::hint::black_box(vec![0_u8; 8]).reserve(100)), 2);
}

#[test]
#[timeout(300_000)]
fn blocking_calls_allocate_nothing() {
    assert_allocates_nothing(|end, number| end.ping_pong(number, || end.receive(Some(number))));
}

#[test]
#[timeout(300_000)]
fn unexpected_messages_allocate_nothing() {
    assert_allocates_nothing(|end, number| end.ping_pong(number, || end.probe_and_receive()));
}

#[test]
#[timeout(300_000)]
fn raw_requests_allocate_nothing() {
    assert_allocates_nothing(|End { session, flow, peer, .. }, number| {
        let mut received = 0_u64;
        // SAFETY: both numbers are left alone until their requests are over.
        let (receive, send) = unsafe {
            let receive = raw::irecv(flow, *peer, Any, Buffer::new((&raw mut received).cast(), 8)).unwrap();
            (receive, raw::isend(flow, *peer, number, Buffer::new((&raw const number).cast(), 8)).unwrap())
        };
        let sent = send.map(|send| send.wait(session)).transpose();
        receive.wait(session).and(sent).map(|_| received)
    });
}

#[test]
#[timeout(300_000)]
fn scoped_requests_allocate_nothing() {
    assert_allocates_nothing(|End { session, flow, peer, .. }, number| {
        let mut received = 0_u64;
        session.scope(|scope| {
            scope.irecv(flow, *peer, number, &mut received)?;
            scope.isend(flow, *peer, number, &number).map(drop)
        })?;
        Ok(received)
    });
}

#[test]
#[timeout(300_000)]
fn owned_requests_allocate_nothing_if_their_buffers_are_reused() {
    thread_local! {
        static BUFFERS: Cell<[Vec<u64>; 2]> = Cell::new([vec![0], vec![0]]);
    }
    assert_allocates_nothing(|End { flow, peer, .. }, number| {
        let [mut out, into] = BUFFERS.take();
        out[0] = number;
        let (receive, send) = (flow.irecv(Any, Any, into)?, flow.isend(*peer, number, out)?);
        let (out, into) = (send.wait()?.1, receive.wait()?.1);
        let received = into[0];
        BUFFERS.set([out, into]);
        Ok(received)
    });
}
