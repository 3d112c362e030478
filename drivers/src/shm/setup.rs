//! Opening a link: over an abstract Unix socket, the dialler sends its bell and the link's memory, and the other end
//! answers with its own bell.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};

use rustix::io::Errno;
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketAddrUnix, SocketFlags, SocketType,
};

use crate::door::refused;
use crate::fork::Private;
use crate::system::{hung_up, invalid};

/// Changes with the layout of the segment, the rings or the bell.
const GREETING: [u8; 8] = *b"STRSHM02";

/// Sent instead, by an end that has run out of descriptors.
pub(super) const REFUSAL: &[u8] = b"STRSHMNO";

const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);

fn socket_for(name: &str) -> io::Result<(Private<OwnedFd>, SocketAddrUnix)> {
    let socket = Private::new(|| net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, FLAGS, None))?;
    Ok((socket, SocketAddrUnix::new_abstract_name(format!("stratos-{name}").as_bytes())?))
}

pub(super) fn listen(name: &str) -> io::Result<Private<OwnedFd>> {
    let (socket, address) = socket_for(name)?;
    net::bind(&socket, &address)?;
    net::listen(&socket, i32::MAX)?;
    Ok(socket)
}

pub(super) fn connect(name: &str) -> io::Result<Private<OwnedFd>> {
    let (socket, address) = socket_for(name)?;
    net::connect(&socket, &address)?;
    Ok(socket)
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
    match net::sendmsg(socket, &[IoSlice::new(&GREETING)], &mut control, SendFlags::NOSIGNAL) {
        // The other end has hung up. The next read says so, or finds its refusal.
        Ok(_) | Err(Errno::PIPE | Errno::CONNRESET) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

pub(super) fn receive_descriptors<const N: usize>(socket: &OwnedFd) -> io::Result<[OwnedFd; N]> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let mut greeting = [0; GREETING.len()];
    let mut read =
        || net::recvmsg(socket, &mut [IoSliceMut::new(&mut greeting)], &mut control, RecvFlags::CMSG_CLOEXEC);
    // An end that hangs up with a greeting unread resets the socket, which is told before what it had sent.
    let message = read().or_else(|error| if error == Errno::CONNRESET { read() } else { Err(error) })?;
    let descriptors: Vec<OwnedFd> = match control.drain().next() {
        Some(RecvAncillaryMessage::ScmRights(descriptors)) => descriptors.collect(),
        _ => Vec::new(),
    };
    match descriptors.try_into() {
        Ok(descriptors) if greeting == GREETING => Ok(descriptors),
        _ if message.bytes == 0 => Err(hung_up()),
        _ if greeting == REFUSAL => Err(refused()),
        Err(few) if few.len() < N && message.flags.contains(ReturnFlags::CTRUNC) => {
            let _ = net::send(socket, REFUSAL, SendFlags::NOSIGNAL);
            Err(Errno::MFILE.into())
        }
        _ => Err(invalid("the peer's greeting is not that of this version's shm driver")),
    }
}
