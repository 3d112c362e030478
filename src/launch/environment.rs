//! Finds the launcher by the variables that it sets.

use std::env;
use std::net::TcpStream;
use std::os::fd::{BorrowedFd, RawFd};

use rustix::io::FdFlags;

use super::pmi::{Pmi, failure};
use crate::Result;

/// Variables by which launchers give the size of a job, and what to do if one comes without PMI-1.
const SIZES: [(&str, &str); 4] = [
    ("OMPI_COMM_WORLD_SIZE", "Open MPI's mpirun has no PMI-1; use `stratos run`, or MPICH's mpiexec"),
    ("FLUX_JOB_SIZE", "Flux offers this job no PMI-1; give it the option -o pmi=simple"),
    ("SLURM_STEP_NUM_TASKS", "Slurm offers this step no PMI-1; give srun the option --mpi=pmi2"),
    ("PMI_SIZE", "it set PMI_SIZE, but neither PMI_FD nor PMI_PORT; use `stratos run`, or MPICH's mpiexec"),
];

/// A connection on which PMI-1 has yet to start, and the place that it stands for.
pub(super) struct Found {
    pub pmi: Pmi,
    pub rank: u32,
    pub size: u32,
}

/// Gives `None` for a process that is alone.
pub(super) fn find_launcher() -> Result<Option<Found>> {
    if env::var_os("PMI_FD").is_some() {
        inherit().map(Some)
    } else if let Some(address) = env::var_os("PMI_PORT") {
        dial(&address.to_string_lossy()).map(Some)
    } else {
        check_alone().map(|()| None)
    }
}

fn number<T: std::str::FromStr>(name: &str) -> Result<T> {
    let value = env::var(name).ok().and_then(|value| value.parse().ok());
    value.ok_or_else(|| failure(format!("{name} is not set to a number")))
}

fn inherit() -> Result<Found> {
    let (fd, rank, size): (RawFd, _, _) = (number("PMI_FD")?, number("PMI_RANK")?, number("PMI_SIZE")?);
    // A descriptor that came through `exec` is not close-on-exec. One that is belongs to something else here.
    // SAFETY: this only reads the flags, and fails if nothing has that number.
    if unsafe { libc::fcntl(fd, libc::F_GETFD) } != 0 {
        return Err(failure(format!("PMI_FD is {fd}, but no such descriptor was inherited; unset it to run alone")));
    }
    // SAFETY: it is open. It is never closed from here, in case the variable names one that is not ours after all.
    let inherited = unsafe { BorrowedFd::borrow_raw(fd) };
    // A child of this rank must not speak in its name.
    rustix::io::fcntl_setfd(inherited, FdFlags::CLOEXEC).map_err(failure)?;
    Ok(Found { pmi: Pmi::new(inherited.try_clone_to_owned().map_err(failure)?), rank, size })
}

/// Hydra listens with `-pmi-port`, for ranks behind a wrapper that closes descriptors.
fn dial(address: &str) -> Result<Found> {
    let id = number("PMI_ID")?;
    let socket = TcpStream::connect(address).map_err(|error| failure(format!("PMI_PORT is {address}: {error}")))?;
    let mut pmi = Pmi::new(socket.into());
    let (rank, size) = pmi.introduce(id)?;
    Ok(Found { pmi, rank, size })
}

/// Without this, each process of a job under another launcher would take itself for rank 0 of 1.
fn check_alone() -> Result<()> {
    let sizes: Vec<_> = SIZES.iter().filter_map(|(name, remedy)| Some((env::var_os(name)?, remedy))).collect();
    if let Some((_, remedy)) = sizes.iter().find(|(size, _)| size != "1") {
        return Err(failure(remedy));
    }
    // PMIx has no variable for the size.
    if env::var_os("PMIX_RANK").is_some_and(|rank| rank != "0" || sizes.is_empty()) {
        return Err(failure("PMIx is not supported; choose PMI-1 (for srun, --mpi=pmi2), or use `stratos run`"));
    }
    Ok(())
}
