//! Sockets and addresses.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::AsRawFd;
use std::time::Duration;

use socket2::{Domain, Socket, Type};

use crate::fork::Private;

/// How long a silent address is given before the next is tried. It allows for two lost SYNs.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// The most that a socket holds unsent. Those bytes cannot be overtaken, but too few let the link run dry.
const UNSENT_LIMIT: u32 = 128 * 1024;

/// How often a port that is free at one address may turn out to be taken at another.
const PORT_TRIES: usize = 64;

fn socket_for(address: SocketAddr) -> io::Result<Private<Socket>> {
    Private::new(|| Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None))
}

pub(super) fn listen(address: SocketAddr) -> io::Result<(Private<Socket>, SocketAddr)> {
    let socket = socket_for(address)?;
    socket.set_reuse_address(true)?;
    socket.bind(&address.into())?;
    socket.listen(i32::MAX)?;
    let bound = socket.local_addr()?.as_socket().expect("an IP socket has an IP address");
    Ok((socket, bound))
}

/// Listens at one port of each of `ips`, and gives that port. Port 0 takes one that is free at them all.
pub(super) fn listen_at_each(ips: &[IpAddr], port: u16) -> io::Result<(Vec<Private<Socket>>, u16)> {
    let attempt = || {
        ips.iter().try_fold((Vec::new(), port), |(mut listeners, port), &ip| {
            let (listener, bound) = listen((ip, port).into())?;
            listeners.push(listener);
            Ok((listeners, bound.port()))
        })
    };
    let is_unlucky = |error: &io::Error| port == 0 && error.kind() == io::ErrorKind::AddrInUse;
    (1..PORT_TRIES).map(|_| attempt()).find(|outcome| !outcome.as_ref().is_err_and(is_unlucky)).unwrap_or_else(attempt)
}

pub(super) fn local_ip(socket: &Socket) -> io::Result<IpAddr> {
    Ok(socket.local_addr()?.as_socket().expect("an IP socket has an IP address").ip())
}

/// The address from which the system would reach `address`. Nothing is sent.
pub(super) fn source_for(address: SocketAddr) -> io::Result<IpAddr> {
    let socket = Socket::new(Domain::for_address(address), Type::DGRAM, None)?;
    socket.connect(&address.into())?;
    local_ip(&socket)
}

/// Leaves the choice of a port to `connect`, which can use one port for many peers.
fn bind_to(socket: &Socket, ip: IpAddr) -> io::Result<()> {
    let (fd, on, len) = (socket.as_raw_fd(), 1 as libc::c_int, size_of::<libc::c_int>() as libc::socklen_t);
    // SAFETY: the value has that length. If the option is refused, the socket merely takes a port of its own.
    unsafe { libc::setsockopt(fd, libc::IPPROTO_IP, libc::IP_BIND_ADDRESS_NO_PORT, (&raw const on).cast(), len) };
    socket.bind(&SocketAddr::new(ip, 0).into())
}

/// With no `source`, the system chooses one.
pub(super) fn connect(source: Option<IpAddr>, address: SocketAddr, limit: Duration) -> io::Result<Private<Socket>> {
    let socket = socket_for(address)?;
    source.map_or(Ok(()), |ip| bind_to(&socket, ip))?;
    socket.set_tcp_user_timeout(Some(CONNECT_TIMEOUT.min(limit)))?;
    match socket.connect(&address.into()) {
        Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => Err(error),
        _ => Ok(socket),
    }
}

pub(super) fn tune(socket: &Socket) -> io::Result<()> {
    // A peer may compute for as long as it likes before it reads.
    socket.set_tcp_user_timeout(None)?;
    socket.set_tcp_nodelay(true)?;
    socket.set_tcp_notsent_lowat(UNSENT_LIMIT)
}

/// Whether a socket that has begun to connect to `address` will have both its ends on this host.
pub(super) fn is_on_this_host(socket: &Socket, address: SocketAddr) -> io::Result<bool> {
    Ok(local_ip(socket)? == address.ip() || address.ip().to_canonical().is_loopback())
}
