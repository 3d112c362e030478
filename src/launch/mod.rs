//! A session's place in its job, as the launcher gives it.

mod environment;
mod output;
pub(crate) mod pmi;

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Once, OnceLock};
use std::time::Duration;
use std::{process, ptr};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use self::environment::{Found, find_launcher};
use self::pmi::{Pmi, failure};
use crate::key::random_bytes;
use crate::{Address, Error, Key, Peer, Result};

/// How long a failing rank waits for the launcher to act. Longer suits a busy launcher; shorter, one that never does.
const PATIENCE: Duration = Duration::from_secs(1);

/// A launcher gives a process one connection, to be ended once, so all its sessions share it.
static LAUNCHER: OnceLock<Result<Option<Launcher>>> = OnceLock::new();

pub(crate) struct Launcher {
    pub rank: u32,
    size: u32,
    process: u32,
    /// The connection, and how many sessions have joined through it.
    pmi: Mutex<(Pmi, u32)>,
    /// How many of those the program has not closed by a call.
    unclosed: AtomicU32,
}

/// The ranks of a job, as one session sees them.
pub(crate) struct Job {
    pub rank: u32,
    pub size: u32,
    /// A random number that all the ranks have.
    pub id: [u8; 12],
    /// The launcher, and which of this process's sessions this is.
    launcher: Option<(&'static Launcher, u32)>,
    closed: Once,
    /// The ranks that have been looked up.
    pub peers: Mutex<FxHashMap<u32, Peer>>,
}

impl Launcher {
    /// This process's launcher, if it has one.
    pub fn get() -> Result<Option<&'static Launcher>> {
        LAUNCHER.get_or_init(Launcher::connect).as_ref().map(Option::as_ref).map_err(Error::clone)
    }

    fn connect() -> Result<Option<Launcher>> {
        let Some(Found { mut pmi, rank, size }) = find_launcher()? else { return Ok(None) };
        if rank >= size || size > Peer::OUTSIDER {
            return Err(failure(format!("it gave rank {rank} in a job of {size}")));
        }
        pmi.init()?;
        // SAFETY: the function is fit to run at exit, or when the library that holds it is unloaded.
        unsafe { __cxa_atexit(leave, ptr::null_mut(), &raw const __dso_handle) };
        Ok(Some(Launcher {
            rank,
            size,
            process: process::id(),
            pmi: Mutex::new((pmi, 0)),
            unclosed: AtomicU32::new(0),
        }))
    }

    /// Publishes a session's address, waits for the other ranks to, and gets the job's key from rank 0.
    pub fn join(&'static self, address: &Address) -> Result<(Job, Key)> {
        let (pmi, sessions) = &mut *self.pmi.lock();
        *sessions += 1;
        self.unclosed.fetch_add(1, Relaxed);
        let name = format!("stratos-{sessions}-secret");
        pmi.put(&address_name(*sessions, self.rank), &address.to_string())?;
        if self.rank == 0 {
            pmi.put(&name, &hex::encode(random_bytes::<44>()?))?;
        }
        pmi.barrier()?;
        let mut secret = [0; 44];
        hex::decode_to_slice(pmi.get(&name)?, &mut secret).map_err(|_| failure("it damaged the job's key"))?;
        let (id, key) = (std::array::from_fn(|i| secret[i]), std::array::from_fn(|i| secret[12 + i]));
        Ok((Job { launcher: Some((self, *sessions)), ..Job::new(self.rank, self.size, id) }, Key::from_bytes(key)))
    }
}

fn address_name(session: u32, rank: u32) -> String {
    format!("stratos-{session}-address-{rank}")
}

unsafe extern "C" {
    static __dso_handle: u8;

    /// What `atexit` calls. This way, glibc gives the handler the exit status.
    fn __cxa_atexit(handler: extern "C" fn(*mut c_void, c_int), argument: *mut c_void, library: *const u8) -> c_int;
}

/// Hydra ends the job when a rank leaves without finalizing, and only then, whatever its status. So a rank that fails
/// in the middle of its work must not finalize, or the others would wait for it for ever.
extern "C" fn leave(_: *mut c_void, status: c_int) {
    if let Some(Ok(Some(launcher))) = LAUNCHER.get()
        && launcher.process == process::id()
        && let Some(mut pmi) = launcher.pmi.try_lock()
    {
        // The process is ending, and nobody is left to tell of an error.
        if cfg!(target_env = "gnu") && status != 0 && launcher.unclosed.load(Relaxed) > 0 {
            let flushed = output::flush(PATIENCE);
            // Hydra overlooks a connection that it finds closed only after it has seen the exit.
            let _ = pmi.0.hang_up(PATIENCE);
            if !flushed {
                // SAFETY: it has no conditions. The rest of `exit` would wait for the flush that is stuck.
                unsafe { libc::_exit(status) }
            }
        } else {
            let _ = pmi.0.finalize();
        }
    }
}

impl Job {
    /// A job with no launcher to ask.
    pub fn new(rank: u32, size: u32, id: [u8; 12]) -> Job {
        Job { rank, size, id, launcher: None, closed: Once::new(), peers: Mutex::default() }
    }

    /// The program has finished with this session, which one dropped by an error or a panic does not show.
    pub fn note_closed(&self) {
        if let Some((launcher, _)) = self.launcher {
            self.closed.call_once(|| _ = launcher.unclosed.fetch_sub(1, Relaxed));
        }
    }

    pub fn app_number(&self) -> Option<usize> {
        self.launcher?.0.pmi.lock().0.app_number().ok()?
    }

    pub fn abort(&self, code: i32) -> ! {
        let status = if code != 0 && code as u8 == 0 { 1 } else { code as u8 };
        output::flush(PATIENCE);
        if let Some((launcher, _)) = self.launcher
            && let Some(mut pmi) = launcher.pmi.try_lock_for(PATIENCE)
        {
            output::wait_until_read(PATIENCE);
            // If this rank left at once, a peer that sees it go could fail first, and give the job another status.
            let _ = pmi.0.abort(status, PATIENCE);
        }
        // SAFETY: it has no conditions.
        unsafe { libc::_exit(status.into()) }
    }

    /// Asks the launcher for a rank's address.
    pub fn address_of(&self, rank: u32) -> Result<Address> {
        let (launcher, session) = self.launcher.ok_or_else(|| failure("there is none"))?;
        launcher.pmi.lock().0.get(&address_name(session, rank))?.parse()
    }
}
