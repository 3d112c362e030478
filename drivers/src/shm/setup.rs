//! Opening a link: over an abstract Unix socket, the dialler sends its bell and the link's memory, and the other end
//! answers with its own bell.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};

use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketAddrUnix, SocketFlags, SocketType,
};

use crate::system::{hung_up, invalid};

/// Changes with the layout of the segment, the rings or the bell.
const GREETING: [u8; 8] = *b"STRSHM01";

const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);

fn socket_for(name: &str) -> io::Result<(OwnedFd, SocketAddrUnix)> {
    let socket = net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, FLAGS, None)?;
    Ok((socket, SocketAddrUnix::new_abstract_name(format!("stratos-{name}").as_bytes())?))
}

pub(super) fn listen(name: &str) -> io::Result<OwnedFd> {
    let (socket, address) = socket_for(name)?;
    net::bind(&socket, &address)?;
    net::listen(&socket, i32::MAX)?;
    Ok(socket)
}

pub(super) fn connect(name: &str) -> io::Result<OwnedFd> {
    let (socket, address) = socket_for(name)?;
    net::connect(&socket, &address)?;
    Ok(socket)
}

pub(super) fn accept(listener: &OwnedFd) -> io::Result<OwnedFd> {
    Ok(net::accept_with(listener, FLAGS)?)
}

/// The process id at the other end, which is 0 from another PID namespace. Another user's process is an error: it
/// would be handed the bell before it has shown the session's key.
pub(super) fn peer_pid(socket: &OwnedFd) -> io::Result<i32> {
    let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let mut len = size_of::<libc::ucred>() as libc::socklen_t;
    let (fd, into) = (socket.as_raw_fd(), (&raw mut peer).cast());
    // SAFETY: `into` has `len` bytes. (The wrapper in rustix cannot give a process id of 0.)
    if unsafe { libc::getsockopt(fd, libc::SOL_SOCKET, libc::SO_PEERCRED, into, &mut len) } != 0 {
        return Err(io::Error::last_os_error());
    }
    if peer.uid != rustix::process::geteuid().as_raw() {
        return Err(io::Error::new(io::ErrorKind::PermissionDenied, "the peer runs as another user"));
    }
    Ok(peer.pid)
}

pub(super) fn send_descriptors(socket: &OwnedFd, descriptors: &[BorrowedFd<'_>]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(descriptors));
    net::sendmsg(socket, &[IoSlice::new(&GREETING)], &mut control, SendFlags::NOSIGNAL)?;
    Ok(())
}

pub(super) fn receive_descriptors<const N: usize>(socket: &OwnedFd) -> io::Result<[OwnedFd; N]> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let mut greeting = [0; GREETING.len()];
    if net::recvmsg(socket, &mut [IoSliceMut::new(&mut greeting)], &mut control, RecvFlags::CMSG_CLOEXEC)?.bytes == 0 {
        return Err(hung_up());
    }
    let descriptors: Vec<OwnedFd> = match control.drain().next() {
        Some(RecvAncillaryMessage::ScmRights(descriptors)) if greeting == GREETING => descriptors.collect(),
        _ => Vec::new(),
    };
    descriptors.try_into().map_err(|_| invalid("the peer's greeting is not that of this version's shm driver"))
}
