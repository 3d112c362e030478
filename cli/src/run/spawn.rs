//! Starts one rank.
//!
//! Ranks stay in the launcher's process group, so that a terminal treats the job as it does a pipeline: rank 0 may read
//! it, and Ctrl-C, Ctrl-Z and `fg` reach every rank.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use nix::sys::signal::SigSet;
use rustix::io::Errno;
use rustix::process::{Pid, Resource, Rlimit, Signal, getpid, getppid, set_parent_process_death_signal, setrlimit};
use rustix::thread::sched_setaffinity;

use super::bind::Places;
use super::family::Mark;
use super::{Job, descriptors};

/// The launcher's ends of a started rank.
pub struct Started {
    pub pid: Pid,
    pub pmi: UnixStream,
    pub stdout: Option<OwnedFd>,
    pub stderr: Option<OwnedFd>,
}

pub struct Spawner<'a> {
    job: &'a Job,
    name: &'a str,
    limit: Rlimit,
    places: &'a Places,
    /// Holds the number that becomes `PMI_FD` in every rank, so that it displaces no inherited descriptor.
    placeholder: File,
}

impl<'a> Spawner<'a> {
    /// Call this before opening anything else: `sh` can only name descriptors below 10.
    pub fn new(job: &'a Job, name: &'a str, limit: Rlimit, places: &'a Places) -> io::Result<Self> {
        Ok(Self { job, name, limit, places, placeholder: File::open("/dev/null")? })
    }

    pub fn start(&self, rank: usize, mask: SigSet, mark: Option<Mark>) -> io::Result<Started> {
        let (pmi, ranks_end) = UnixStream::pair()?;
        let (socket, pmi_fd) = (ranks_end.as_raw_fd(), self.placeholder.as_raw_fd());
        let (launcher, limit, cpus) = (getpid(), self.limit, self.places.of(rank));
        let prepare = move || {
            set_parent_process_death_signal(Some(Signal::KILL))?;
            // The launcher may have died before the request above.
            if getppid() != Some(launcher) {
                return Err(Errno::SRCH.into());
            }
            // SAFETY: both descriptors were open at the fork, and the child has no use for the one replaced.
            if unsafe { libc::dup2(socket, pmi_fd) } < 0 {
                return Err(io::Error::last_os_error());
            }
            if let Some(mark) = mark {
                mark.apply();
            }
            // Before `exec`, so that every thread of the rank inherits the set and first touches its memory there.
            if let Some(cpus) = &cpus {
                sched_setaffinity(None, cpus)?;
            }
            setrlimit(Resource::Nofile, limit)?;
            Ok(mask.thread_set_mask()?)
        };
        let mut command = self.command(rank);
        // SAFETY: `prepare` only makes system calls. It neither allocates nor locks, so it may run after a fork.
        let child = unsafe { command.pre_exec(prepare) }.spawn()?;
        let pid = Pid::from_child(&child);
        Ok(Started { pid, pmi, stdout: child.stdout.map(Into::into), stderr: child.stderr.map(Into::into) })
    }

    fn command(&self, rank: usize) -> Command {
        let mut command = Command::new(&self.job.program);
        command
            .args(&self.job.args)
            .envs(self.job.env.iter().cloned())
            .env("PMI_FD", self.placeholder.as_raw_fd().to_string())
            .env("PMI_RANK", rank.to_string())
            .env("PMI_SIZE", self.job.ranks.to_string())
            .env("PMI_JOBID", self.name)
            .stdin(if rank == 0 { Stdio::inherit() } else { Stdio::null() })
            .stdout(Stdio::piped())
            .stderr(if rank == 0 && self.job.inherit_stderr { Stdio::inherit() } else { Stdio::piped() });
        // These would describe an enclosing job.
        for variable in ["PMI_PORT", "PMI_ID", "PMI_SPAWNED"] {
            command.env_remove(variable);
        }
        command
    }

    /// The exit status and the message for an error from `start`.
    pub fn explain(&self, rank: usize, error: &io::Error) -> (u8, String) {
        let program = self.job.program.display();
        match Errno::from_io_error(error) {
            Some(Errno::MFILE) => (1, format!("cannot start rank {rank}: {}", descriptors::advice())),
            Some(Errno::AGAIN) => (1, format!("cannot start rank {rank}: too many processes (see ulimit -u)")),
            Some(Errno::NFILE | Errno::NOMEM) => (1, format!("cannot start rank {rank}: {error}")),
            Some(Errno::NOENT) => (127, format!("cannot run '{program}': not found")),
            _ => (126, format!("cannot run '{program}': {error}")),
        }
    }
}
