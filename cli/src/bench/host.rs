//! What two ranks share if they are on one host: the kernel's `eventfd`s, and its monotonic clock.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::event::{EventfdFlags, eventfd};
use rustix::io::retry_on_intr;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
    recvmsg, sendmsg,
};
use rustix::time::{ClockId, clock_gettime};

use super::pair::Pair;

/// An `eventfd` each way between the ranks: the least that it can cost to wake another process.
pub struct Bells {
    ours: OwnedFd,
    theirs: OwnedFd,
}

impl Bells {
    /// Gives `None` on both ranks unless they share a host and its clock.
    pub fn share(pair: &Pair) -> Result<Option<Bells>> {
        // An eventfd cannot be opened through /proc, so each rank posts its own to a socket of the other's.
        let (job, rank) = (pair.agree(fastrand::u64(..))?, pair.stratos.session.rank());
        let address = |rank: usize| SocketAddr::from_abstract_name(format!("stratos-bells-{job:x}-{rank}"));
        let socket = UnixDatagram::bind_addr(&address(rank)?).context("cannot make a socket to pass an eventfd")?;
        // As a semaphore, it keeps two rings apart even if both come before the first wait.
        let ours = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::SEMAPHORE).context("cannot make an eventfd")?;

        let before = monotonic_ns();
        pair.stratos.meet()?;
        let found = socket.connect_addr(&address(1 - rank)?).is_ok();
        let [_, between] = pair.stratos.exchange(monotonic_ns())?;
        // Containers on one host can have clocks of their own.
        let same_clock = (before..=monotonic_ns()).contains(&between);
        if pair.stratos.exchange(u8::from(found && same_clock))?.contains(&0) {
            return Ok(None);
        }
        let theirs = swap(&socket, &ours).context("cannot pass an eventfd between the ranks")?;
        Ok(Some(Bells { ours, theirs }))
    }

    /// Ends one [`wait`](Self::wait) of the other rank.
    pub fn ring(&self) -> Result<()> {
        rustix::io::write(&self.theirs, &1_u64.to_ne_bytes()).map(drop).context("cannot write to an eventfd")
    }

    pub fn wait(&self) -> Result<()> {
        retry_on_intr(|| rustix::io::read(&self.ours, &mut [0; 8])).map(drop).context("cannot read an eventfd")
    }
}

/// Sends a descriptor, and gives the one that comes back.
fn swap(socket: &UnixDatagram, ours: &OwnedFd) -> io::Result<OwnedFd> {
    let (mut space, rights) = ([MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))], [ours.as_fd()]);
    let mut outgoing = SendAncillaryBuffer::new(&mut space);
    outgoing.push(SendAncillaryMessage::ScmRights(&rights));
    sendmsg(socket, &[IoSlice::new(&[0])], &mut outgoing, SendFlags::empty())?;

    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut incoming = RecvAncillaryBuffer::new(&mut space);
    recvmsg(socket, &mut [IoSliceMut::new(&mut [0])], &mut incoming, RecvFlags::CMSG_CLOEXEC)?;
    let theirs = incoming.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    });
    theirs.ok_or_else(|| io::Error::other("none came"))
}

/// A reading that, unlike an `Instant`, can be sent to another process.
pub fn monotonic_ns() -> u64 {
    read(ClockId::Monotonic).as_nanos() as u64
}

/// The CPU time that the calling thread has used.
pub fn thread_cpu_time() -> Duration {
    read(ClockId::ThreadCPUTime)
}

fn read(clock: ClockId) -> Duration {
    clock_gettime(clock).try_into().expect("these clocks are never negative")
}
