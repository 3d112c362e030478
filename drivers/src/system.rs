//! What the drivers need from Linux, besides their own sockets.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::{fs, io};

use rustix::event::Timespec;
use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::process::{Resource, getrlimit};

/// Bytes from the system's random source.
pub fn random_bytes<const N: usize>() -> io::Result<[u8; N]> {
    // The kernel never cuts short a request of up to 256 bytes.
    const { assert!(N <= 256) };
    let mut bytes = [0; N];
    rustix::io::retry_on_intr(|| rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty()))?;
    Ok(bytes)
}

/// A name shared by the processes that share loopback and abstract sockets: one boot, one network namespace.
pub(crate) fn host_id() -> io::Result<String> {
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id")?;
    let namespace = rustix::fs::stat("/proc/thread-self/ns/net")?.st_ino;
    Ok(format!("{}-{namespace:x}", boot.trim().replace('-', "")))
}

/// An error's text. If the error is a lack of descriptors, that names the limit.
pub fn describe_error(error: &io::Error) -> String {
    match (error.raw_os_error(), getrlimit(Resource::Nofile).current) {
        (Some(libc::EMFILE | libc::ETOOMANYREFS), Some(limit)) => {
            format!("this process has run out of descriptors: raise its limit, `ulimit -n`, which is {limit}")
        }
        (Some(libc::ENFILE), _) => "this host has run out of descriptors: raise its limit, `fs.file-max`".into(),
        _ => error.to_string(),
    }
}

/// The error for bytes that no correct peer sends.
#[cold]
pub(crate) fn invalid(what: &'static str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, what)
}

/// The error at the end of a lane.
#[cold]
pub(crate) fn hung_up() -> io::Error {
    io::Error::new(io::ErrorKind::UnexpectedEof, "the other end has gone")
}

/// A level-triggered epoll set.
pub(crate) struct Epoll(OwnedFd);

impl Epoll {
    pub fn new() -> io::Result<Epoll> {
        Ok(Epoll(epoll::create(epoll::CreateFlags::CLOEXEC)?))
    }

    pub fn add(&self, fd: impl AsFd, token: u64, flags: EventFlags) -> io::Result<()> {
        Ok(epoll::add(&self.0, fd, EventData::new_u64(token), flags)?)
    }

    pub fn modify(&self, fd: impl AsFd, token: u64, flags: EventFlags) -> io::Result<()> {
        Ok(epoll::modify(&self.0, fd, EventData::new_u64(token), flags)?)
    }

    /// Stops watching `fd`, if it is watched.
    pub fn remove(&self, fd: impl AsFd) {
        let _ = epoll::delete(&self.0, fd);
    }

    /// Calls `each` for some of the descriptors that are ready now; the kernel rotates the rest to the front.
    pub fn ready(&self, mut each: impl FnMut(u64, EventFlags)) {
        let mut space = [const { std::mem::MaybeUninit::uninit() }; 64];
        // With no wait there is no interruption, and nothing else can fail on a set that we own.
        if let Ok((events, _)) = epoll::wait(&self.0, &mut space, Some(&Timespec::default())) {
            events.iter().for_each(|event| each(event.data.u64(), event.flags));
        }
    }

    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
