//! Sockets, and the preamble by which the two connections of a link find each other.

use std::io::{self, Read};
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use socket2::{Domain, Socket, Type};

use crate::Lane;
use crate::system::{hung_up, invalid};

/// Changes with the framing.
const MAGIC: [u8; 8] = *b"STRTCP01";

/// A preamble is the magic, a lane's number, and a random token that is the same on both lanes.
const PREAMBLE: usize = MAGIC.len() + 1 + size_of::<Token>();

pub(super) type Token = [u8; 16];

/// How long a silent address is given before the next is tried. It allows for two lost SYNs.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// The most that a socket holds unsent. Those bytes cannot be overtaken, but too few let the link run dry.
const UNSENT_LIMIT: u32 = 128 * 1024;

/// The most addresses that a session advertises, which keeps its own address within a launcher's limits.
const MAX_ADDRESSES: usize = 8;

fn socket_for(address: SocketAddr) -> io::Result<Socket> {
    Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)
}

pub(super) fn listen(address: SocketAddr) -> io::Result<(Socket, SocketAddr)> {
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

pub(super) fn connect(address: SocketAddr) -> io::Result<Socket> {
    let socket = socket_for(address)?;
    socket.set_tcp_user_timeout(Some(CONNECT_TIMEOUT))?;
    match socket.connect(&address.into()) {
        Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => Err(error),
        _ => Ok(socket),
    }
}

pub(super) fn tune(socket: &Socket) -> io::Result<()> {
    // A peer may compute for as long as it likes before it reads.
    socket.set_tcp_user_timeout(None)?;
    socket.set_nonblocking(true)?;
    socket.set_tcp_nodelay(true)?;
    socket.set_tcp_notsent_lowat(UNSENT_LIMIT)
}

/// Whether both ends of a connection are on this host.
pub(super) fn is_loopback(socket: &Socket) -> io::Result<bool> {
    let [ours, theirs] = [socket.local_addr()?, socket.peer_addr()?].map(|end| end.as_socket().map(|end| end.ip()));
    Ok(ours == theirs || theirs.is_some_and(|ip| ip.to_canonical().is_loopback()))
}

/// Sends the preamble on a socket whose `connect` has ended.
pub(super) fn send_preamble(socket: &Socket, lane: Lane, token: &Token) -> io::Result<()> {
    if let Some(error) = socket.take_error()? {
        return Err(error);
    }
    let sent = socket.send_with_flags(&[&MAGIC[..], &[lane as u8], token].concat(), libc::MSG_NOSIGNAL)?;
    if sent == PREAMBLE { Ok(()) } else { Err(io::ErrorKind::WriteZero.into()) }
}

/// Reads on in a preamble, and gives it once it is whole.
pub(super) fn read_preamble(mut socket: &Socket, so_far: &mut Vec<u8>) -> io::Result<Option<(Lane, Token)>> {
    let mut bytes = [0; PREAMBLE];
    match socket.read(&mut bytes[so_far.len()..]) {
        Ok(0) => return Err(hung_up()),
        Ok(count) => so_far.extend_from_slice(&bytes[so_far.len()..][..count]),
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
        Err(error) => return Err(error),
    }
    if so_far.len() < PREAMBLE {
        return Ok(None);
    }
    match so_far.strip_prefix(&MAGIC) {
        Some([lane @ (0 | 1), token @ ..]) => {
            Ok(token.try_into().ok().map(|token| (Lane::BOTH[*lane as usize], token)))
        }
        _ => Err(invalid("not a Stratos connection")),
    }
}
