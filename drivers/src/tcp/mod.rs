//! TCP, with a connection for each lane.

mod lanes;
mod setup;

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, Shutdown, SocketAddr};
use std::os::fd::BorrowedFd;
use std::sync::Arc;

use rustix::event::epoll::EventFlags;
use slab::Slab;
use socket2::Socket;

use self::lanes::{Connection, TcpReceiver, TcpSender};
use self::setup::Token;
pub use self::setup::interfaces;
use crate::system::{Epoll, host_id, invalid, random_bytes};
use crate::{Driver, Effort, Events, Lane, Link, LinkEvent, LinkId, Profile, Ready};

/// Between hosts, where the speed is unknown until it has been measured.
const NETWORK: Profile = Profile {
    rail: 0,
    cpu_bound: false,
    inline: false,
    // A rendezvous costs two more trips through the kernel, which is worth an extra copy of this much.
    eager_limit: 32 * 1024,
    loose_slice: 512 * 1024,
    tight_slice: 8 * 1024..=64 * 1024,
    window: 16 * 1024..=16 * 1024 * 1024,
    bandwidth: 1e8,
    round_trip: 100_000,
    // A few times the cost of a write.
    gather: 20_000,
    regions_from: usize::MAX,
    region_slice: 0,
};

/// On one host, where a system call costs as much as copying tens of kilobytes.
const LOOPBACK: Profile = Profile {
    rail: 1,
    cpu_bound: true,
    tight_slice: 64 * 1024..=64 * 1024,
    window: 256 * 1024..=256 * 1024,
    bandwidth: 1e9,
    ..NETWORK
};

/// After this many empty looks the links count as quiet.
const QUIET_AFTER: u32 = 256;

/// A spinning caller asks the kernel about quiet links at one poll in this many, so that they do not slow other drivers.
const QUIET_STRIDE: u32 = 64;

const LISTENER: u64 = u64::MAX;

/// The `tcp` driver.
pub struct Tcp {
    host: String,
    listener: Socket,
    port: u16,
    ips: Vec<IpAddr>,
    epoll: Arc<Epoll>,
    links: Slab<State>,
    /// Accepted connections that wait for their twins.
    singles: HashMap<Token, LinkId>,
    empty_polls: u32,
}

enum State {
    Dialling { sockets: [Socket; 2], token: Token, connected: [bool; 2] },
    Accepted { socket: Socket, preamble: Vec<u8> },
    Single { socket: Socket, lane: Lane, token: Token },
    Open([Arc<Connection>; 2]),
    Failed,
}

fn epoll_token(id: LinkId, lane: Lane) -> u64 {
    (id as u64) << 1 | lane as u64
}

impl Tcp {
    /// Starts to listen at `address`. Port 0 takes any free port.
    pub fn new(address: SocketAddr) -> io::Result<Tcp> {
        let ((listener, bound), epoll) = (setup::listen(address)?, Epoll::new()?);
        epoll.add(&listener, LISTENER, EventFlags::IN)?;
        Ok(Tcp {
            host: host_id()?,
            listener,
            port: bound.port(),
            ips: setup::addresses(bound.ip())?,
            epoll: Arc::new(epoll),
            links: Slab::new(),
            singles: HashMap::new(),
            empty_polls: 0,
        })
    }

    fn accept(&mut self) -> io::Result<()> {
        let (socket, _) = self.listener.accept()?;
        socket.set_nonblocking(true)?;
        self.epoll.add(&socket, epoll_token(self.links.vacant_key(), Lane::Express), EventFlags::IN)?;
        self.links.insert(State::Accepted { socket, preamble: Vec::new() });
        Ok(())
    }

    /// Takes a link's sockets out of the driver's care, and leaves it `Failed`.
    fn detach(&mut self, id: LinkId) -> State {
        let state = std::mem::replace(&mut self.links[id], State::Failed);
        match &state {
            State::Dialling { sockets, .. } => sockets.iter().for_each(|socket| self.epoll.remove(socket)),
            State::Accepted { socket, .. } => self.epoll.remove(socket),
            State::Single { socket, token, .. } => {
                self.singles.remove(token);
                self.epoll.remove(socket);
            }
            State::Open(connections) => connections.iter().for_each(|each| self.epoll.remove(&each.socket)),
            State::Failed => {}
        }
        state
    }

    fn open(&mut self, id: LinkId, sockets: [Socket; 2]) -> io::Result<Link> {
        let profile = if setup::is_loopback(&sockets[0])? { LOOPBACK } else { NETWORK };
        let [express, main] = sockets;
        let connections = [(Lane::Express, express), (Lane::Main, main)].map(|(lane, socket)| {
            Arc::new(Connection { socket, epoll: self.epoll.clone(), token: epoll_token(id, lane) })
        });
        self.links[id] = State::Open(connections.clone());
        for connection in &connections {
            setup::tune(&connection.socket)?;
            self.epoll.add(&connection.socket, connection.token, EventFlags::IN)?;
        }
        Ok(Link {
            profile,
            senders: connections.clone().map(|connection| Box::new(TcpSender::new(connection)) as _),
            receivers: Lane::BOTH.map(|lane| Box::new(TcpReceiver::new(connections[lane as usize].clone(), lane)) as _),
            regions: None,
        })
    }

    /// Takes a link that is not yet open one step further.
    fn advance(&mut self, id: LinkId, lane: Lane, flags: EventFlags) -> io::Result<Option<Link>> {
        match &mut self.links[id] {
            State::Dialling { sockets, token, connected } => {
                setup::send_preamble(&sockets[lane as usize], lane, token)?;
                self.epoll.remove(&sockets[lane as usize]);
                connected[lane as usize] = true;
                if *connected == [true; 2]
                    && let State::Dialling { sockets, .. } = self.detach(id)
                {
                    return self.open(id, sockets).map(Some);
                }
                Ok(None)
            }
            State::Accepted { socket, preamble } => match setup::read_preamble(socket, preamble)? {
                Some((lane, token)) => self.pair(id, lane, token),
                None => Ok(None),
            },
            State::Single { .. } if flags.intersects(EventFlags::RDHUP | EventFlags::HUP | EventFlags::ERR) => {
                Err(io::ErrorKind::ConnectionAborted.into())
            }
            _ => Ok(None),
        }
    }

    fn pair(&mut self, id: LinkId, lane: Lane, token: Token) -> io::Result<Option<Link>> {
        let State::Accepted { socket, .. } = self.detach(id) else { return Ok(None) };
        let Some(&twin_id) = self.singles.get(&token) else {
            self.epoll.add(&socket, epoll_token(id, lane), EventFlags::RDHUP)?;
            self.singles.insert(token, id);
            self.links[id] = State::Single { socket, lane, token };
            return Ok(None);
        };
        let twin = self.detach(twin_id);
        self.links.remove(twin_id);
        match (lane, twin) {
            (Lane::Express, State::Single { socket: main, lane: Lane::Main, .. }) => self.open(id, [socket, main]),
            (Lane::Main, State::Single { socket: express, lane: Lane::Express, .. }) => {
                self.open(id, [express, socket])
            }
            _ => Err(invalid("two connections claim one lane")),
        }
        .map(Some)
    }

    fn serve(&mut self, id: LinkId, lane: Lane, flags: EventFlags, events: &mut Events) {
        let dialled = match self.links.get(id) {
            Some(State::Open(_)) => {
                let broken = flags.intersects(EventFlags::HUP | EventFlags::ERR);
                let ready = Ready::default().with_read(lane, broken || flags.contains(EventFlags::IN));
                return events.ready.push((id, ready.with_write(lane, broken || flags.contains(EventFlags::OUT))));
            }
            Some(state) => matches!(state, State::Dialling { .. }),
            None => return,
        };
        match self.advance(id, lane, flags) {
            Ok(link) => events.links.extend(link.map(|link| LinkEvent::Opened(id, Box::new(link)))),
            Err(error) if dialled => {
                self.detach(id);
                events.links.push(LinkEvent::Failed(id, error));
            }
            Err(_) => drop(self.close(id)),
        }
    }

    #[inline(never)]
    fn serve_sockets(&mut self, events: &mut Events) {
        let mut dialled_in = false;
        self.epoll.clone().ready(|token, flags| {
            self.empty_polls = 0;
            match token {
                LISTENER => dialled_in = true,
                _ => self.serve((token >> 1) as LinkId, Lane::BOTH[token as usize & 1], flags, events),
            }
        });
        // Last, so that a number freed above is not handed out while its old events are still being read.
        if dialled_in {
            let _ = self.accept();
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
        let mut fields = address.split(',');
        let same_host = fields.next() == Some(&self.host);
        let Some(port) = fields.next().and_then(|port| port.parse().ok()) else { return Vec::new() };
        let ips = fields.filter_map(|ip| ip.parse::<IpAddr>().ok()).filter(|ip| same_host || !ip.is_loopback());
        // On one host the first address, which is loopback if the peer listens there, is as good as any.
        ips.take(if same_host { 1 } else { usize::MAX }).map(|ip| SocketAddr::new(ip, port).to_string()).collect()
    }

    fn dial(&mut self, route: &str) -> io::Result<LinkId> {
        let address = route.parse().map_err(|_| invalid("not an IP address and port"))?;
        let sockets = [setup::connect(address)?, setup::connect(address)?];
        let token = random_bytes()?;
        for (lane, socket) in Lane::BOTH.into_iter().zip(&sockets) {
            self.epoll.add(socket, epoll_token(self.links.vacant_key(), lane), EventFlags::OUT)?;
        }
        Ok(self.links.insert(State::Dialling { sockets, token, connected: [false; 2] }))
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
        if let State::Open(connections) = self.detach(id) {
            // The peer sees the end even if a forked child holds the sockets.
            connections.iter().for_each(|connection| drop(connection.socket.shutdown(Shutdown::Write)));
        }
        self.links.remove(id);
        true
    }
}
