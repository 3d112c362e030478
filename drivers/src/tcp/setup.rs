//! Sockets and addresses.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use socket2::{Domain, Socket, Type};

use crate::fork::Private;

/// How long a silent address is given before the next is tried. It allows for two lost SYNs.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// The most that a socket holds unsent. Those bytes cannot be overtaken, but too few let the link run dry.
const UNSENT_LIMIT: u32 = 128 * 1024;

/// The most addresses that a session advertises, which keeps its own address within a launcher's limits.
const MAX_ADDRESSES: usize = 8;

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

/// The addresses at which a listener bound to `ip` can be reached.
pub(super) fn addresses(ip: IpAddr) -> io::Result<Vec<IpAddr>> {
    if !ip.is_unspecified() {
        return Ok(vec![ip]);
    }
    let loopback = if ip.is_ipv4() { [127, 0, 0, 1].into() } else { std::net::Ipv6Addr::LOCALHOST.into() };
    let interfaces = if_addrs::get_if_addrs()?;
    let others =
        interfaces.iter().filter(|i| !i.is_loopback() && !i.is_link_local() && i.ip().is_ipv4() == ip.is_ipv4());
    Ok([loopback].into_iter().chain(others.map(|interface| interface.ip())).take(MAX_ADDRESSES).collect())
}

/// The name and the IPv4 address of each interface that has one.
pub fn interfaces() -> io::Result<Vec<(String, IpAddr)>> {
    let all = if_addrs::get_if_addrs()?.into_iter().filter(|interface| interface.ip().is_ipv4());
    Ok(all.map(|interface| (interface.name.clone(), interface.ip())).collect())
}

pub(super) fn connect(address: SocketAddr, limit: Duration) -> io::Result<Private<Socket>> {
    let socket = socket_for(address)?;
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
    let ours = socket.local_addr()?.as_socket().map(|ours| ours.ip());
    Ok(ours == Some(address.ip()) || address.ip().to_canonical().is_loopback())
}
