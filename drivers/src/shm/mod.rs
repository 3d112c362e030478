//! Shared memory, between the processes of one user on one host.
//!
//! A link is four rings in a `memfd`, and a Unix socket that carries wake-ups and tells of the peer's death. Links in
//! use are *hot* and polled; the others are covered by the session's bell, so that idle peers cost nothing.

mod bell;
mod copy;
pub(crate) mod lanes;
pub(crate) mod mapping;
#[cfg(all(test, loom))]
mod models;
mod regions;
pub(crate) mod ring;
pub(crate) mod segment;
mod setup;
#[cfg_attr(all(test, loom), path = "models/sync.rs")]
mod sync;

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};

use rustix::event::epoll::EventFlags;
use rustix::net::RecvFlags;
use slab::Slab;

use self::bell::Bell;
use self::lanes::{Remote, Watch};
use self::regions::{Process, ProcessRegions};
use self::segment::Segment;
use self::sync::fence;
use crate::door::Door;
use crate::fork::Private;
use crate::system::{Epoll, host_id, random_bytes};
use crate::{Driver, Effort, Events, Lane, Link, LinkEvent, LinkId, Profile, Ready, Regions, Wake};

const PROFILE: Profile = Profile {
    rail: 0,
    cpu_bound: true,
    inline: true,
    // A rendezvous costs as much as copying this much through the ring.
    eager_limit: 32 * 1024,
    // Below the eager limit, this spares a message that has had to queue its copy into a packet.
    long_eager: 8 * 1024 + 1..96 * 1024,
    loose_slice: 96 * 1024,
    // About 2 µs of copying, which is what an urgent message waits for at each end.
    tight_slice: 24 * 1024..=24 * 1024,
    window: 192 * 1024..=192 * 1024,
    bandwidth: 2e9,
    round_trip: 10_000,
    gather: 0,
    copies_alone: true,
    // A cross-process copy costs a system call and the pinning of its pages before it moves a byte.
    regions_from: 96 * 1024,
    tight_regions: false,
    region_slice: 256 * 1024,
};

/// Polls between two searches for hot links that have gone quiet.
const SWEEP_EVERY: u32 = 4096;

/// This many links stay hot however quiet they are, since the bell costs a message two more cache misses.
const ALWAYS_HOT: usize = 2;

/// The `shm` driver.
pub struct Shm {
    host: String,
    name: String,
    door: Door<OwnedFd>,
    epoll: Arc<Epoll>,
    bell: Bell,
    bell_fd: OwnedFd,
    links: Slab<State>,
    hot: Vec<Hot>,
    polls: u32,
    armed: Option<Wake>,
}

enum State {
    /// Waits for the peer's descriptors. The end that dialled has the segment already.
    Greeting {
        socket: Private<OwnedFd>,
        segment: Option<Segment>,
    },
    Open {
        watch: Arc<Watch>,
        process: Option<Arc<Process>>,
        hot: bool,
    },
    Failed,
}

struct Hot {
    id: LinkId,
    watch: Arc<Watch>,
    used: bool,
}

fn remote(watch: &Watch) -> &Remote {
    watch.peer.as_ref().expect("this driver's links have a peer")
}

fn set_armed(watch: &Watch, armed: bool) {
    remote(watch).segment.ours().armed.0.store(armed.into(), SeqCst);
}

impl Shm {
    /// Starts to listen, under a random name.
    pub fn new() -> io::Result<Shm> {
        let name = format!("{:016x}", u64::from_ne_bytes(random_bytes()?));
        let (epoll, links) = (Arc::new(Epoll::new()?), Slab::new());
        let door = Door::new(setup::listen(&name)?, epoll.clone(), setup::REFUSAL)?;
        let (bell, bell_fd) = Bell::create()?;
        Ok(Shm { host: host_id()?, name, door, epoll, bell, bell_fd, links, hot: Vec::new(), polls: 0, armed: None })
    }

    fn await_greeting(&mut self, socket: Private<OwnedFd>, segment: Option<Segment>) -> io::Result<LinkId> {
        self.epoll.add(&socket, self.links.vacant_key() as u64, EventFlags::IN)?;
        Ok(self.links.insert(State::Greeting { socket, segment }))
    }

    fn introduce(segment: &Segment, id: LinkId) -> io::Result<()> {
        segment.ours().bell_bit.store((id % bell::BITS) as u32, Relaxed);
        regions::offer_cookie(segment)
    }

    /// Reads the peer's greeting, and answers it unless this end dialled.
    fn open(&mut self, id: LinkId, socket: Private<OwnedFd>, dialled: Option<Segment>) -> io::Result<Link> {
        let (pid, answer) = (setup::peer_pid(&socket)?, dialled.is_none());
        let (bell, segment) = match dialled {
            Some(segment) => setup::receive_descriptors(&socket).map(|[bell]| (bell, segment))?,
            None => {
                setup::receive_descriptors(&socket).and_then(|[bell, memory]| Ok((bell, Segment::open(&memory)?)))?
            }
        };
        let bell = Bell::open(&{ bell })?;
        // Last, as it takes a descriptor that the link can do without.
        let process = Process::find(pid).map(Arc::new);
        let can_copy = process.as_ref().is_some_and(|process| process.probe(&segment));
        if answer {
            Self::introduce(&segment, id)?;
            setup::send_descriptors(&socket, &[self.bell_fd.as_fd()])?;
        }
        let mut watch = Watch::new(Lane::BOTH.map(|l| segment.incoming(l)), Lane::BOTH.map(|l| segment.outgoing(l)));
        self.epoll.add(&socket, id as u64, EventFlags::IN)?;
        watch.peer = Some(Remote { segment, bell, socket });
        let watch = Arc::new(watch);
        let regions = process
            .clone()
            .map(|process| Box::new(ProcessRegions::new(watch.clone(), process, can_copy)) as Box<dyn Regions>);
        self.hot.push(Hot { id, watch: watch.clone(), used: true });
        let link = watch.link(regions);
        self.links[id] = State::Open { watch, process, hot: true };
        Ok(link)
    }

    #[inline(never)]
    fn serve_sockets(&mut self, events: &mut Events) {
        let mut dialled_in = self.door.is_stuck();
        self.epoll.clone().ready(|token, _| {
            events.roused |= self.armed.is_some();
            match token {
                Door::<OwnedFd>::TOKEN => dialled_in = true,
                _ => self.serve_socket(token as LinkId, events),
            }
        });
        if dialled_in {
            for socket in self.door.admit(events) {
                // A dialler that is accepted and then dropped learns it from its socket.
                events.links.extend(self.await_greeting(socket, None).map(LinkEvent::Accepted));
            }
        }
    }

    fn serve_socket(&mut self, id: LinkId, events: &mut Events) {
        if let State::Open { watch, .. } = &self.links[id] {
            let socket = &remote(watch).socket;
            if !matches!(
                rustix::net::recv(socket, &mut [0], RecvFlags::DONTWAIT),
                Ok((1.., _)) | Err(rustix::io::Errno::AGAIN)
            ) {
                self.epoll.remove(socket);
                watch.hung_up.store(true, Release);
                events.ready.push((id, Ready::default().with_read(Lane::Express, true).with_read(Lane::Main, true)));
            }
        } else if let State::Greeting { socket, segment } = std::mem::replace(&mut self.links[id], State::Failed) {
            // Closing is not enough to leave the set while a child that has yet to `exec` holds the socket.
            self.epoll.remove(&socket);
            events.links.push(match self.open(id, socket, segment) {
                Ok(link) => LinkEvent::Opened(id, Box::new(link)),
                Err(error) => LinkEvent::Failed(id, error),
            });
        }
    }

    /// Makes hot the links whose peers have rung.
    #[cold]
    fn answer_bell(&mut self) {
        let mut bits = self.bell.take();
        while bits != 0 {
            for id in (bits.trailing_zeros() as usize..self.links.capacity()).step_by(bell::BITS) {
                if let Some(State::Open { watch, hot: hot @ false, .. }) = self.links.get_mut(id)
                    && remote(watch).segment.ours().armed.0.load(SeqCst) == 0
                {
                    *hot = true;
                    self.hot.push(Hot { id, watch: watch.clone(), used: true });
                }
            }
            bits &= bits - 1;
        }
    }

    /// Leaves to the bell the links that had no traffic since the last sweep.
    #[cold]
    fn sweep(&mut self) {
        self.hot.retain_mut(|link| {
            if std::mem::take(&mut link.used) {
                return true;
            }
            set_armed(&link.watch, true);
            fence(SeqCst);
            let ready = !link.watch.ready().is_empty();
            if let State::Open { hot, .. } = &mut self.links[link.id] {
                *hot = ready;
            }
            ready
        });
    }
}

impl Driver for Shm {
    fn name(&self) -> &'static str {
        "shm"
    }

    fn address(&self) -> String {
        format!("{},{}", self.host, self.name)
    }

    fn routes(&self, address: &str) -> Vec<String> {
        address
            .split_once(',')
            .filter(|(host, _)| *host == self.host)
            .map(|(_, name)| name.into())
            .into_iter()
            .collect()
    }

    fn dial(&mut self, route: &str) -> io::Result<LinkId> {
        let socket = setup::connect(route)?;
        setup::peer_pid(&socket)?;
        let (segment, memory) = Segment::create()?;
        Self::introduce(&segment, self.links.vacant_key())?;
        setup::send_descriptors(&socket, &[self.bell_fd.as_fd(), memory.as_fd()])?;
        self.await_greeting(socket, Some(segment))
    }

    fn set_room(&mut self, connections: usize) {
        self.door.set_room(connections);
    }

    fn poll(&mut self, effort: Effort, events: &mut Events) {
        if effort == Effort::All {
            self.serve_sockets(events);
        }
        if self.bell.has_rung() {
            self.answer_bell();
        }
        for link in &mut self.hot {
            let ready = link.watch.report();
            if !ready.is_empty() {
                link.used = true;
                events.ready.push((link.id, ready));
            }
        }
        if self.hot.len() > ALWAYS_HOT {
            self.polls = self.polls.wrapping_add(1);
            if self.polls.is_multiple_of(SWEEP_EVERY) {
                self.sweep();
            }
        }
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        Some(self.epoll.descriptor())
    }

    fn rouse(&mut self, id: LinkId) {
        if let State::Open { watch, .. } = &self.links[id] {
            remote(watch).rouse();
        }
    }

    fn arm(&mut self, wake: Wake) -> bool {
        self.armed = Some(wake);
        self.bell.set_asleep(self.armed);
        if wake == Wake::Always {
            self.hot.iter().for_each(|link| set_armed(&link.watch, true));
        }
        fence(SeqCst);
        !self.bell.has_rung() && self.hot.iter().all(|link| link.watch.ready().is_empty())
    }

    fn disarm(&mut self) {
        self.bell.set_asleep(None);
        if self.armed.take() == Some(Wake::Always) {
            self.hot.iter().for_each(|link| set_armed(&link.watch, false));
        }
    }

    fn close(&mut self, id: LinkId) -> bool {
        self.hot.retain(|link| link.id != id);
        match &mut self.links[id] {
            State::Greeting { socket, .. } => self.epoll.remove(socket),
            State::Open { watch, process, hot } => {
                // Keeps the bell from bringing the link back.
                *hot = true;
                self.epoll.remove(&remote(watch).socket);
                if process.as_ref().is_some_and(|process| !regions::shut_gate(remote(watch), process)) {
                    return false;
                }
                let _ = rustix::net::shutdown(&remote(watch).socket, rustix::net::Shutdown::Both);
            }
            State::Failed => {}
        }
        self.links.remove(id);
        true
    }
}
