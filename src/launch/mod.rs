//! A session's place in its job, as the launcher gives it.

mod pmi;

use std::env;
use std::os::fd::{FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::OnceLock;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use rustix::io::FdFlags;

use self::pmi::{Pmi, failure};
use crate::key::random_bytes;
use crate::{Address, Error, Key, Peer, Result};

/// Variables by which other launchers give the size of a job, and what to do under each.
const FOREIGN_LAUNCHERS: [(&str, &str); 4] = [
    ("OMPI_COMM_WORLD_SIZE", "Open MPI's mpirun has no PMI-1; use `stratos run`, or MPICH's mpiexec"),
    ("SLURM_STEP_NUM_TASKS", "give srun the option --mpi=pmi2"),
    ("PMI_SIZE", "the launcher set PMI_SIZE but not PMI_FD; have it pass a descriptor, or use `stratos run`"),
    ("PMIX_RANK", "PMIx is not supported; choose PMI-1 (for srun, --mpi=pmi2), or use `stratos run`"),
];

/// A launcher gives a process one connection, to be ended once, so all its sessions share it.
static LAUNCHER: OnceLock<Result<Option<Launcher>>> = OnceLock::new();

pub(crate) struct Launcher {
    rank: u32,
    size: u32,
    process: u32,
    /// The connection, and how many sessions have joined through it.
    pmi: Mutex<(Pmi, u32)>,
}

/// The ranks of a job, as one session sees them.
pub(crate) struct Job {
    pub rank: u32,
    pub size: u32,
    /// A random number that all the ranks have.
    pub id: [u8; 12],
    /// The launcher, and which of this process's sessions this is.
    launcher: Option<(&'static Launcher, u32)>,
    /// The ranks that have been looked up.
    pub peers: Mutex<FxHashMap<u32, Peer>>,
}

fn number<T: std::str::FromStr>(name: &str) -> Result<T> {
    let value = env::var(name).ok().and_then(|value| value.parse().ok());
    value.ok_or_else(|| failure(format!("{name} is not set to a number")))
}

impl Launcher {
    /// This process's launcher, if it has one.
    pub fn get() -> Result<Option<&'static Launcher>> {
        LAUNCHER.get_or_init(Launcher::connect).as_ref().map(Option::as_ref).map_err(Error::clone)
    }

    fn connect() -> Result<Option<Launcher>> {
        if env::var_os("PMI_FD").is_none() {
            let many = |name: &str| env::var_os(name).is_some_and(|size| name == "PMIX_RANK" || size != "1");
            return match FOREIGN_LAUNCHERS.iter().find(|(name, _)| many(name)) {
                Some((_, remedy)) => Err(failure(remedy)),
                None => Ok(None),
            };
        }
        let (fd, rank, size): (RawFd, u32, u32) = (number("PMI_FD")?, number("PMI_RANK")?, number("PMI_SIZE")?);
        if rank >= size {
            return Err(failure(format!("PMI_RANK is {rank}, but PMI_SIZE is {size}")));
        }
        // A descriptor that came through `exec` is not close-on-exec. One that is belongs to something else here.
        // SAFETY: this only reads the flags, and fails if nothing has that number.
        if unsafe { libc::fcntl(fd, libc::F_GETFD) } != 0 {
            return Err(failure(format!(
                "PMI_FD is {fd}, but no such descriptor was inherited; unset it to run alone"
            )));
        }
        // SAFETY: it is open. It is never closed from here, in case the variable names one that is not ours after all.
        let inherited = std::mem::ManuallyDrop::new(unsafe { OwnedFd::from_raw_fd(fd) });
        let socket = UnixStream::from(inherited.try_clone().map_err(failure)?);
        let pmi = Mutex::new((Pmi::connect(socket)?, 0));
        // A child of this rank must not speak in its name.
        rustix::io::fcntl_setfd(&*inherited, FdFlags::CLOEXEC).map_err(failure)?;
        // SAFETY: the function is fit to run at exit. Launchers count a rank that does not finalize as failed.
        unsafe { libc::atexit(finalize) };
        Ok(Some(Launcher { rank, size, process: std::process::id(), pmi }))
    }

    /// Publishes a session's address, waits for the other ranks to, and gets the job's key from rank 0.
    pub fn join(&'static self, address: &Address) -> Result<(Job, Key)> {
        let (pmi, sessions) = &mut *self.pmi.lock();
        *sessions += 1;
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

extern "C" fn finalize() {
    if let Some(Ok(Some(launcher))) = LAUNCHER.get()
        && launcher.process == std::process::id()
        && let Some(mut pmi) = launcher.pmi.try_lock()
    {
        // The process is ending, and nobody is left to tell.
        let _ = pmi.0.finalize();
    }
}

impl Job {
    /// A job with no launcher to ask.
    pub fn new(rank: u32, size: u32, id: [u8; 12]) -> Job {
        Job { rank, size, id, launcher: None, peers: Mutex::default() }
    }

    pub fn app_number(&self) -> Option<usize> {
        self.launcher?.0.pmi.lock().0.app_number().ok()?
    }

    pub fn abort(&self, code: i32) -> ! {
        let status = if code != 0 && code as u8 == 0 { 1 } else { code as u8 };
        let _ = std::io::Write::flush(&mut std::io::stdout());
        // SAFETY: a null stream stands for all of them.
        unsafe { libc::fflush(std::ptr::null_mut()) };
        if let Some((launcher, _)) = self.launcher
            && let Some(mut pmi) = launcher.pmi.try_lock_for(std::time::Duration::from_secs(1))
        {
            let _ = pmi.0.abort(status);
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
