//! The scenarios' two hosts, with a second wire between them.

use std::net::SocketAddr;
use std::os::fd::{BorrowedFd, RawFd};
use std::{fs, process};

use stratos::{Peer, Session};

use crate::support::*;

/// The interfaces, which have the same names on both hosts.
pub const WIRES: [&str; 2] = ["wire", "wire2"];

/// Takes a sixth of a second on both wires together.
pub const BULK: usize = LARGE;

pub fn on_two_wires(job: Job) -> Job {
    on_two_hosts(job).prepared_by(lay_out_wires)
}

pub fn lay_out_wires(seat: &Seat) {
    lay_out(seat);
    let pids = seat.gather(&process::id().to_string(), || false);
    if seat.index == 0 {
        shell(&format!("ip link add wire2 type veth peer name wire2 netns {}", pids[1]));
    }
    seat.gather("", || false);
    shell(&format!(
        "ip address add {}/24 dev wire2; ip link set wire2 addrgenmode none
         tc qdisc add dev wire2 root tbf rate 400mbit burst 64kb limit 4mb; ip link set wire2 up",
        address_on(1, seat.index)
    ));
    eventually(|| shell("ip link show wire2").contains("state UP"));
    seat.gather("", || false);
}

fn address_on(wire: usize, host: usize) -> String {
    format!("198.18.{wire}.{}", host + 1)
}

/// The rails of the open links to a peer, the first one first.
pub fn rails_to(session: &Session, peer: Peer) -> Vec<String> {
    session.links(peer).unwrap().into_iter().map(|link| link.rail).collect()
}

/// Waits until both ends have a link on each wire. Gives the wires' numbers, that of the first link first.
pub fn await_both_links(me: &Rank, peer: Peer) -> [usize; 2] {
    eventually(|| {
        me.session.progress();
        rails_to(&me.session, peer).len() > 1
    });
    me.meet();
    let rails = rails_to(&me.session, peer);
    assert!(rails == WIRES || rails.iter().rev().eq(WIRES), "{rails:?}");
    if rails == WIRES { [0, 1] } else { [1, 0] }
}

/// Runs `work` at both ranks, and gives the bytes that this host sent on each wire meanwhile, as its kernel counts
/// them.
pub fn bytes_sent_by(me: &Rank, work: impl FnOnce()) -> [usize; 2] {
    let before = WIRES.map(transmitted);
    me.meet();
    work();
    me.meet();
    [0, 1].map(|wire| transmitted(WIRES[wire]) - before[wire])
}

fn transmitted(interface: &str) -> usize {
    // The name is followed by eight figures on what was received.
    let table = fs::read_to_string("/proc/self/net/dev").unwrap();
    let figures = table.lines().find_map(|line| line.trim().strip_prefix(interface)?.strip_prefix(':')).unwrap();
    figures.split_whitespace().nth(8).unwrap().parse().unwrap()
}

/// Has the kernel reset this process's connections on one wire, as a firewall that has lost its state does.
pub fn reset_connections(me: &Rank, wire: usize) {
    let (ours, mut count) = (address_on(wire, me.index), 0);
    let names = Vec::from_iter(fs::read_dir("/proc/self/fd").unwrap().map(|entry| entry.unwrap().file_name()));
    for number in names.iter().map(|name| name.to_str().unwrap().parse::<RawFd>().unwrap()) {
        // SAFETY: the session may close it meanwhile, and then the calls fail. Nothing here opens another socket.
        let socket = unsafe { BorrowedFd::borrow_raw(number) };
        let local = rustix::net::getsockname(socket).ok().and_then(|address| SocketAddr::try_from(address).ok());
        if local.is_some_and(|local| local.ip().to_string() == ours) && rustix::net::getpeername(socket).is_ok() {
            count += usize::from(rustix::net::connect_unspec(socket).is_ok());
        }
    }
    assert!(count > 0, "there is no connection from {ours}");
}
