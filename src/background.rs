//! A session's progress thread.

use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{io, ptr};

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use stratos_pioman::{Server, place_near};

use crate::engine::{self, Engine};
use crate::setup::named;
use crate::shared::run_callbacks;
use crate::{Error, Result};

/// The thread that advances a session's transfers while the program makes no call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ProgressThread {
    /// On the CPUs that the thread which makes the session may use; with the feature `hwloc`, on those near it.
    #[default]
    Auto,
    /// There is none: messages move only inside calls, such as [`Session::progress`](crate::Session::progress).
    Off,
    /// On this CPU, which must be one of those.
    OnCpu(usize),
}

impl ProgressThread {
    pub(crate) fn text(self) -> String {
        match self {
            ProgressThread::Auto => "auto".into(),
            ProgressThread::Off => "off".into(),
            ProgressThread::OnCpu(cpu) => cpu.to_string(),
        }
    }

    /// An error says what is wanted. A CPU that the launcher or the container has not given is one.
    pub(crate) fn parse(text: &str) -> Result<ProgressThread, String> {
        let Ok(cpu) = text.parse() else {
            let word = named(text, [("auto", ProgressThread::Auto), ("off", ProgressThread::Off)]);
            return word.map_err(|_| "auto, off or the number of a CPU".into());
        };
        let allowed = sched_getaffinity(None).map_err(|error| format!("a CPU that is known to be allowed: {error}"))?;
        let allowed: Vec<_> = (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)).collect();
        allowed
            .contains(&cpu)
            .then_some(ProgressThread::OnCpu(cpu))
            .ok_or_else(|| format!("a CPU of those allowed, {allowed:?}"))
    }

    pub(crate) fn start(self, server: &Arc<Server<Engine>>) -> Result<Option<Running>> {
        if self == ProgressThread::Off {
            return Ok(None);
        }
        server.lock().start_background();
        let (server, caller_cpu, (placing, placed)) = (server.clone(), this_cpu(), mpsc::channel::<()>());
        let (running, ended) = mpsc::channel();
        let run = move || {
            let _running = running;
            self.place(caller_cpu);
            drop(placing);
            // The panic has been printed, and there is no call for it to come out of.
            server
                .serve(engine::step, |engine| catch_unwind(AssertUnwindSafe(|| run_callbacks(engine))).unwrap_or(true));
        };
        let spawned = without_signals(|| thread::Builder::new().name("stratos-bg".into()).spawn(run));
        // From here on the thread reads no file, and is where it belongs.
        let _ = placed.recv();
        spawned
            .map(|thread| Some(Running { thread, ended }))
            .map_err(|error| Error::system("start the progress thread", error))
    }

    fn place(self, caller_cpu: usize) {
        let ProgressThread::OnCpu(cpu) = self else { return place_near(caller_cpu) };
        let mut set = CpuSet::new();
        set.set(cpu);
        // It fails only if the CPU has been taken away since it was checked, and then any other will do.
        let _ = sched_setaffinity(None, &set);
    }
}

fn this_cpu() -> usize {
    // SAFETY: it has no conditions. (The wrapper in rustix looks for the vDSO, which crashes under valgrind.)
    usize::try_from(unsafe { libc::sched_getcpu() }).unwrap_or(0)
}

/// The least time that a thread is given to end in, even on a busy machine.
const TIME_TO_END: Duration = Duration::from_secs(1);

/// A progress thread that has been started.
pub(crate) struct Running {
    thread: JoinHandle<()>,
    ended: mpsc::Receiver<()>,
}

impl Running {
    /// Waits for the thread, which has been told to stop. One that is still in a callback after `limit`, or is the
    /// caller, is left to end by itself: it holds no buffer there.
    pub fn join(self, limit: Duration) {
        let is_caller = self.thread.thread().id() == thread::current().id();
        if !is_caller && self.ended.recv_timeout(limit.max(TIME_TO_END)) == Err(mpsc::RecvTimeoutError::Disconnected) {
            // A panic there has been printed.
            let _ = self.thread.join();
        }
    }
}

/// A thread that is started in `spawn` gets none of the program's signals, but for those of its own faults.
fn without_signals<T>(spawn: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    let (mut blocked, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: each set is filled before it is read, and these calls fail only on arguments that are not valid.
    unsafe {
        libc::sigfillset(blocked.as_mut_ptr());
        for fault in [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGSYS] {
            libc::sigdelset(blocked.as_mut_ptr(), fault);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, blocked.as_ptr(), before.as_mut_ptr());
    }
    let spawned = spawn();
    // SAFETY: as above.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), ptr::null_mut()) };
    spawned
}
