//! TCP, with a connection for each lane, and between hosts a third as a pulse.

mod cards;
#[cfg(test)]
mod cards_tests;
mod lanes;
mod opening;
mod preamble;
mod pulse;
mod rails;
#[cfg(test)]
mod rails_tests;
mod setup;

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, Shutdown, SocketAddr};
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::time::Duration;

use rustix::event::epoll::EventFlags;
use slab::Slab;
use socket2::Socket;

pub use self::cards::{Cards, Interface};
use self::lanes::Connection;
use self::preamble::Token;
use crate::door::Door;
use crate::fork::Private;
use crate::system::{Epoll, host_id, invalid};
use crate::{Driver, Effort, Events, Lane, LinkEvent, LinkId, Ready};

/// After this many empty looks the links count as quiet.
const QUIET_AFTER: u32 = 256;

/// A spinning caller asks the kernel about quiet links at one poll in this many, lest they slow other drivers.
const QUIET_STRIDE: u32 = 64;

/// A link's connections are numbered as its lanes are, and then comes this one.
const PULSE: usize = 2;

/// The `tcp` driver.
pub struct Tcp {
    host: String,
    /// One, or one for each address if the session keeps to some interfaces.
    doors: Vec<Door<Socket>>,
    /// How many more connections the doors may accept between them.
    room: usize,
    port: u16,
    ips: Vec<IpAddr>,
    cards: Cards,
    peer_timeout: Duration,
    epoll: Arc<Epoll>,
    links: Slab<State>,
    gathering: HashMap<Token, LinkId>,
    empty_polls: u32,
}

enum State {
    Dialling {
        sockets: Vec<Private<Socket>>,
        token: Token,
        connected: [bool; 3],
    },
    /// A connection whose preamble is being read.
    Accepted {
        socket: Private<Socket>,
        so_far: Vec<u8>,
    },
    /// Accepted connections that wait for the rest of their link.
    Gathering {
        sockets: Vec<Option<Private<Socket>>>,
        token: Token,
    },
    Open {
        lanes: [Arc<Connection>; 2],
        pulse: Option<Private<Socket>>,
    },
    Failed,
}

fn epoll_token(id: LinkId, connection: usize) -> u64 {
    (id << 2 | connection) as u64
}

impl Tcp {
    /// Starts to listen at `address`. Port 0 takes any free port. A link fails within `peer_timeout`, which is from 2 s
    /// to a day, if the other host falls silent.
    pub fn new(address: SocketAddr, peer_timeout: Duration) -> io::Result<Tcp> {
        Tcp::on(Cards::of_this_host()?, address, peer_timeout)
    }

    /// As [`Tcp::new`], but with `cards` for its rails. An unspecified address stands for those that are in use.
    pub fn on(cards: Cards, address: SocketAddr, peer_timeout: Duration) -> io::Result<Tcp> {
        let ips = cards.advertised(address.ip());
        if ips.is_empty() {
            return Err(io::ErrorKind::AddrNotAvailable.into());
        }
        let bound = if cards.is_restricted() { &ips[..] } else { &[address.ip()] };
        let ((listeners, port), epoll) = (setup::listen_at_each(bound, address.port())?, Arc::new(Epoll::new()?));
        let doors = listeners.into_iter().map(|listener| Door::new(listener, epoll.clone(), preamble::REFUSAL));
        Ok(Tcp {
            host: host_id()?,
            doors: doors.collect::<io::Result<_>>()?,
            room: usize::MAX,
            port,
            ips,
            cards,
            peer_timeout,
            epoll,
            links: Slab::new(),
            gathering: HashMap::new(),
            empty_polls: 0,
        })
    }

    /// Takes a link's sockets out of the driver's care, and leaves it `Failed`.
    fn detach(&mut self, id: LinkId) -> State {
        let (state, remove) = (std::mem::replace(&mut self.links[id], State::Failed), |each| self.epoll.remove(each));
        match &state {
            State::Dialling { sockets, .. } => sockets.iter().for_each(remove),
            State::Accepted { socket, .. } => remove(socket),
            State::Gathering { sockets, token } => {
                self.gathering.remove(token);
                sockets.iter().flatten().for_each(remove);
            }
            State::Open { lanes, pulse } => lanes.iter().map(|lane| &lane.socket).chain(pulse).for_each(remove),
            State::Failed => {}
        }
        state
    }

    fn serve(&mut self, id: LinkId, connection: usize, flags: EventFlags, events: &mut Events) {
        let State::Open { lanes, pulse } = &self.links[id] else { return self.advance(id, connection, events) };
        let broken = flags.intersects(EventFlags::HUP | EventFlags::ERR);
        if let Some(&lane) = Lane::BOTH.get(connection) {
            let ready = Ready::default().with_read(lane, broken || flags.contains(EventFlags::IN));
            events.ready.push((id, ready.with_write(lane, broken || flags.contains(EventFlags::OUT))));
        } else if let (Some(pulse), true) = (pulse, broken) {
            self.epoll.remove(pulse);
            // What has come can still be read.
            lanes.iter().for_each(|lane| drop(lane.socket.shutdown(Shutdown::Both)));
            events.links.push(LinkEvent::Failed(id, pulse::cause(pulse, self.peer_timeout)));
        }
    }

    #[inline(never)]
    fn serve_sockets(&mut self, events: &mut Events) {
        let mut dialled_in = self.doors.iter().any(Door::is_stuck);
        self.epoll.clone().ready(|token, flags| {
            self.empty_polls = 0;
            match token {
                Door::<Socket>::TOKEN => dialled_in = true,
                _ => self.serve((token >> 2) as LinkId, token as usize & 3, flags, events),
            }
        });
        if dialled_in {
            self.accept(events);
        }
    }
}

impl Driver for Tcp {
    fn name(&self) -> &'static str {
        "tcp"
    }

    fn address(&self) -> String {
        self.ips.iter().fold(format!("{},{}", self.host, self.port), |address, ip| format!("{address},{ip}"))
    }

    fn routes(&self, address: &str) -> Vec<String> {
        self.first_routes(address)
    }

    fn other_routes(&self, address: &str, taken: &str) -> Vec<String> {
        self.further_routes(address, taken)
    }

    fn rails(&self) -> Vec<String> {
        self.cards.rails()
    }

    fn dial(&mut self, route: &str) -> io::Result<LinkId> {
        self.start_dial(route.parse().map_err(|_| invalid("not an IP address and port"))?)
    }

    fn set_room(&mut self, connections: usize) {
        self.room = connections;
        self.doors.iter_mut().for_each(|door| door.set_room(connections));
    }

    fn poll(&mut self, effort: Effort, events: &mut Events) {
        if effort < Effort::All && self.links.is_empty() {
            return;
        }
        self.empty_polls = self.empty_polls.wrapping_add(1);
        if effort > Effort::Spin || self.empty_polls < QUIET_AFTER || self.empty_polls.is_multiple_of(QUIET_STRIDE) {
            self.serve_sockets(events);
        }
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        Some(self.epoll.descriptor())
    }

    fn close(&mut self, id: LinkId) -> bool {
        if let State::Open { lanes, .. } = self.detach(id) {
            // The peer sees the end even if a child that has yet to `exec` holds the sockets.
            lanes.iter().for_each(|lane| drop(lane.socket.shutdown(Shutdown::Write)));
        }
        self.links.remove(id);
        true
    }
}
