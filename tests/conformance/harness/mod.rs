//! Runs a case in several processes.
//!
//! The test's own process only supervises. It starts the test binary again for each rank, with the same test selected,
//! so every rank reaches the same [`Job::run`] and there runs the case's body.
//!
//! `tests/scenarios/` uses it too.

#![allow(dead_code, unused_imports, unused_macros, reason = "each test program uses a part")]

#[macro_use]
mod macros;
mod fabric;
mod payload;
mod process;
mod rank;
mod sandbox;
mod seccomp;
mod supervisor;

use std::fmt::Debug;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{panic, thread};

use stratos::{Builder, Peer, ProgressThread, Reactivity, Session};

pub use self::fabric::clear_files_of;
pub use self::payload::*;
pub use self::process::*;
pub use self::rank::Rank;
pub use self::sandbox::shell;
pub use self::seccomp::{forbid_copies, refuse_copies};
pub use self::supervisor::Seat;

/// Where every session listens, unless its job has a network of its own.
pub const LOOPBACK: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 0);

pub const GRADES: [Reactivity; 3] = [Reactivity::Low, Reactivity::Normal, Reactivity::High];

/// How the ranks of a job reach each other.
#[derive(Clone, Copy)]
pub struct Transport {
    driver: &'static str,
    /// libfabric's.
    provider: Option<&'static str>,
    copies: bool,
    thread: bool,
}

impl Transport {
    pub fn new(driver: &'static str) -> Transport {
        Transport { driver, provider: None, copies: true, thread: true }
    }

    pub fn ofi(provider: &'static str) -> Transport {
        Transport { provider: Some(provider), ..Transport::new("ofi") }
    }

    /// The kernel refuses copies between processes, as it does in many containers.
    pub fn without_copies(self) -> Transport {
        Transport { copies: false, ..self }
    }

    /// Whether sessions keep the background thread that they have by default.
    pub fn with_thread(self, thread: bool) -> Transport {
        Transport { thread, ..self }
    }
}

/// One case on one transport.
pub struct Job {
    test: &'static str,
    transport: Transport,
    settings: fn(Builder) -> Builder,
    linked: bool,
    cores: usize,
    namespaces: Option<fn(usize) -> &'static str>,
    prepare: fn(&Seat),
}

impl Job {
    /// `path` is that of the test function, from the crate's name on.
    pub fn new(path: &'static str, transport: Transport) -> Job {
        let (_, test) = path.split_once("::").expect("a path starts with its crate");
        let settings = |builder| builder;
        Job { test, transport, settings, linked: true, cores: usize::MAX, namespaces: None, prepare: |_| {} }
    }

    /// Runs a case under a time limit. The supervisor's own, shorter, limit is the one that shows the ranks' output.
    ///
    /// An attribute on each test would do the same, and take minutes to compile.
    #[inline(never)]
    pub fn give_to(self, case: fn(Job)) {
        const LIMIT: Duration = Duration::from_secs(150);
        let (running, end) = mpsc::channel::<()>();
        let runner = thread::spawn(move || {
            let _running = running;
            case(self);
        });
        assert_eq!(end.recv_timeout(LIMIT), Err(RecvTimeoutError::Disconnected), "the case hangs");
        runner.join().unwrap_or_else(|panic| panic::resume_unwind(panic));
    }

    /// Changes the settings of every rank's session.
    pub fn with(self, settings: fn(Builder) -> Builder) -> Job {
        Job { settings, ..self }
    }

    /// The ranks start with each other's addresses, but with no links.
    pub fn unlinked(self) -> Job {
        Job { linked: false, ..self }
    }

    /// All the ranks share the same few CPUs.
    pub fn on_cores(self, cores: usize) -> Job {
        Job { cores, ..self }
    }

    /// The job has a network of its own, with no way out, and its ranks may act as root there. `options` gives each
    /// rank's options for `unshare`, which name the namespaces that it has to itself.
    pub fn in_namespaces(self, options: fn(usize) -> &'static str) -> Job {
        Job { namespaces: Some(options), ..self }
    }

    /// Each rank calls `prepare` before it makes its session.
    pub fn prepared_by(self, prepare: fn(&Seat)) -> Job {
        Job { prepare, ..self }
    }

    /// Runs `body` in each of `ranks` processes. The test passes if they all get to its end and close cleanly.
    pub fn run(self, ranks: usize, body: impl FnOnce(&Rank) -> Outcome) {
        let Some(seat) = Seat::of_this_process() else { return supervisor::supervise(&self, ranks) };
        (self.prepare)(&seat);
        if !self.transport.copies {
            refuse_copies();
        }
        confine_to(allowed_cpus().into_iter().take(self.cores));
        let me = Rank::join(self, seat);
        let Ok(()) = body(&me);
        me.meet();
        me.exit()
    }

    /// Runs `body` in two processes, each of which is given the other.
    pub fn pair(self, body: impl FnOnce(&Rank, Peer) -> Outcome) {
        self.run(2, |me| body(me, me.peer(1 - me.index)));
    }

    fn builder(&self) -> Builder {
        let builder = Session::builder().drivers(self.transport.driver);
        let builder = if self.namespaces.is_some() { builder } else { builder.listen(LOOPBACK) };
        (self.settings)(if self.transport.thread { builder } else { builder.progress(ProgressThread::Off) })
    }
}

/// What a case's body returns, so that it can use `?`.
pub type Outcome<T = ()> = Result<T, Panic>;

/// An error that is never made: `?` panics instead, which shows the line that failed.
pub enum Panic {}

impl<E: Debug> From<E> for Panic {
    #[track_caller]
    fn from(error: E) -> Panic {
        panic!("{error:?}")
    }
}

/// Asserts that an expression matches a pattern, and shows its value if not.
macro_rules! assert_is {
    ($value:expr, $pattern:pat $(if $guard:expr)?) => {
        match $value {
            $pattern $(if $guard)? => {}
            ref other => panic!("{other:?} is not {}", stringify!($pattern $(if $guard)?)),
        }
    };
}
