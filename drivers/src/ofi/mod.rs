//! Fast networks, through libfabric's reliable datagram endpoints. `docs/libfabric.md` has the design.
//!
//! Each card has a *port* for each lane, which all its links share. A link also has a *side channel*, a `tcp` link that
//! opens it, notices its peer's death and repeats what is lost; and, for regions, a *bulk* endpoint of its own.

mod bulk;
mod catalogue;
mod devices;
mod domain;
mod endpoint;
mod environment;
mod hub;
mod lanes;
mod objects;
mod opening;
mod operations;
mod polling;
mod port;
mod profiles;
mod providers;
mod regions;
mod repair;
mod routes;
mod side;
mod sleep;
mod stall;
mod state;
mod stream;
mod wire;

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use if_addrs::IfAddr;
use parking_lot::Mutex;

pub use self::catalogue::providers;
pub use self::devices::{Device, devices, has_hardware, version};
use self::domain::Domain;
use self::hub::{ENDPOINT_DESCRIPTORS, Handle, Hub, Shared, check_descriptors};
use self::lanes::{OfiReceiver, OfiSender};
use self::polling::Round;
use self::port::Port;
use self::regions::{MAX_BULKS, OfiRegions};
use self::routes::{MAX_CARDS, Own, Pair, Place};
use self::sleep::Alarm;
use crate::system::{Epoll, host_id, invalid};
use crate::tcp::Tcp;
use crate::{Driver, Effort, Events, Lane, Link, LinkEvent, LinkId, Wake};

/// After this many empty polls the links count as quiet.
const QUIET_AFTER: u32 = 256;

/// A spinning caller asks the provider about quiet links at one poll in this many, so that they do not slow other
/// drivers. Without a card, asking is a system call.
const QUIET_STRIDE: u32 = 32;
const QUIET_STRIDE_ON_A_CARD: u32 = 4;

/// While traffic keeps to one lane, a spinning caller looks at the other at one poll in this many.
const BOTH_LANES_EVERY: u32 = 4;

/// The `ofi` driver.
pub struct Ofi {
    hub: Arc<Mutex<Hub>>,
    side: Tcp,
    side_events: Events,
    /// The cards of the dials whose side channels have yet to open.
    dials: HashMap<LinkId, Pair>,
    devices: Vec<Device>,
    places: Vec<Own>,
    host: String,
    peer_timeout: Duration,
    epoll: Arc<Epoll>,
    has_links: bool,
    empty_polls: u32,
    polls: u32,
    /// The last lane that had anything, and the same if it had twice in a row.
    last_lane: Option<Lane>,
    likely_lane: Option<Lane>,
    quiet_stride: u32,
}

fn place_of(device: &Device, interfaces: &[if_addrs::Interface]) -> Own {
    let prefix = interfaces.iter().find(|interface| Some(interface.ip()) == device.ip).map(|found| match &found.addr {
        IfAddr::V4(address) => address.prefixlen,
        IfAddr::V6(address) => address.prefixlen,
    });
    (if device.is_local() { Place::Host } else { device.ip.map_or(Place::Fabric, Place::Ip) }, prefix.unwrap_or(0))
}

fn open_card(device: &Device) -> io::Result<[Port; 2]> {
    check_descriptors(2 * ENDPOINT_DESCRIPTORS)?;
    let domain = Arc::new(Domain::open(device.clone())?);
    Ok([Port::open(&domain, Lane::Express)?, Port::open(&domain, Lane::Main)?])
}

impl Ofi {
    /// Opens from 1 to 4 devices of one provider, the nearest first, as a rail each. One that fails is done
    /// without, unless all do. The other arguments are for the side channel, as [`Tcp::new`] takes them.
    pub fn new(mut devices: Vec<Device>, listen: SocketAddr, peer_timeout: Duration) -> io::Result<Ofi> {
        if !(1..=MAX_CARDS).contains(&devices.len()) || devices.iter().any(|it| it.provider() != devices[0].provider())
        {
            let problem = format!("`ofi` takes from 1 to {MAX_CARDS} devices of one provider, not {devices:?}");
            return Err(io::Error::new(io::ErrorKind::InvalidInput, problem));
        }
        let (side, epoll) = (Tcp::new(listen, peer_timeout)?, Arc::new(Epoll::new()?));
        let (alarm, mut ports) = (Alarm::new(epoll.clone())?, Vec::new());
        alarm.watch(side.descriptor())?;
        let mut failure = None;
        devices.retain(|device| {
            open_card(device).map(|pair| ports.push(pair)).map_err(|error| _ = failure.get_or_insert(error)).is_ok()
        });
        failure.filter(|_| devices.is_empty()).map_or(Ok(()), Err)?;
        ports.iter().flatten().try_for_each(|port| alarm.watch(port.endpoint.descriptor()))?;
        let shared = Shared { ports, attended: Vec::new(), bulks: 0, max_bulks: MAX_BULKS, alarm };
        let interfaces = if_addrs::get_if_addrs()?;
        Ok(Ofi {
            hub: Arc::new(Mutex::new(Hub { links: Vec::new(), by_token: HashMap::new(), next_bell: 0, shared })),
            side,
            side_events: Events::default(),
            dials: HashMap::new(),
            places: devices.iter().map(|device| place_of(device, &interfaces)).collect(),
            quiet_stride: if devices[0].is_hardware() { QUIET_STRIDE_ON_A_CARD } else { QUIET_STRIDE },
            devices,
            host: host_id()?,
            peer_timeout,
            epoll,
            has_links: false,
            empty_polls: 0,
            polls: 0,
            last_lane: None,
            likely_lane: None,
        })
    }

    /// The side channel's part of an address, and the pairs of cards that lead there.
    fn pairs<'a>(&self, address: &'a str) -> (&'a str, Vec<Pair>) {
        let (side, theirs) =
            routes::parse_address(address, &routes::label(self.devices[0].provider())).unwrap_or_default();
        (side, routes::pairs(&self.places, &theirs, side.split(',').next() == Some(&self.host)))
    }

    fn poll_side(&mut self, events: &mut Events) {
        let hub = &mut *self.hub.lock();
        hub.ring_bells();
        self.side.poll(Effort::All, &mut self.side_events);
        events.stuck |= std::mem::take(&mut self.side_events.stuck);
        for event in self.side_events.links.drain(..) {
            match event {
                LinkEvent::Opened(id, side) => {
                    let failure = hub.adopt(id, *side, self.dials.remove(&id)).err();
                    events.links.extend(failure.map(|error| LinkEvent::Failed(id, error)));
                    self.has_links = true;
                }
                LinkEvent::Failed(id, error) if hub.links.get(id).is_some_and(Option::is_some) => {
                    hub.links[id].iter_mut().zip([error]).for_each(|(state, error)| {
                        state.break_off(error);
                        state.attend(id, &mut hub.shared.attended);
                    });
                }
                other => events.links.push(other),
            }
        }
        for (id, ready) in self.side_events.ready.drain(..) {
            let Some(Some(state)) = hub.links.get_mut(id) else { continue };
            for (lane, track) in Lane::BOTH.into_iter().zip(&mut state.tracks) {
                track.side.is_readable |= ready.can_read(lane);
                track.side.flush();
            }
            state.attend(id, &mut hub.shared.attended);
            hub.shared.alarm.note_progress();
        }
    }

    fn link(&self, hub: &Hub, id: LinkId) -> Link {
        let state = hub.links[id].as_ref().expect("the link has just opened");
        let handle = Handle { hub: self.hub.clone(), id, token: state.token };
        Link {
            profile: profiles::of(&self.devices[state.card], state.card),
            senders: Lane::BOTH.map(|lane| Box::new(OfiSender::new(handle.clone(), lane)) as _),
            receivers: Lane::BOTH.map(|lane| Box::new(OfiReceiver::new(handle.clone(), lane)) as _),
            regions: Some(Box::new(OfiRegions(handle))),
        }
    }

    #[inline(never)]
    fn poll_fabric(&mut self, effort: Effort, events: &mut Events) {
        let hub = &mut *self.hub.lock();
        self.polls = self.polls.wrapping_add(1);
        let is_hasty = effort == Effort::Spin && self.empty_polls < QUIET_AFTER && hub.shared.attended.is_empty();
        let likely = self.likely_lane.as_slice();
        let is_narrow = is_hasty && !likely.is_empty() && !self.polls.is_multiple_of(BOTH_LANES_EVERY);
        let found = hub.poll_ports(if is_narrow { likely } else { &Lane::BOTH });
        if found.is_some() {
            self.likely_lane = found.filter(|_| std::mem::replace(&mut self.last_lane, found) == found);
        }
        let is_quiet = found.is_none();
        if !is_quiet || !hub.shared.attended.is_empty() {
            let (now, first, mut opened) = ((effort == Effort::All).then(Instant::now), events.links.len(), Vec::new());
            hub.tend(&Round { now, is_quiet, peer_timeout: self.peer_timeout }, &mut opened, events);
            // A link opens before it fails.
            let opened = opened.into_iter().map(|id| LinkEvent::Opened(id, Box::new(self.link(hub, id))));
            events.links.splice(first..first, opened);
            self.empty_polls = 0;
            hub.shared.alarm.note_poll();
        }
    }
}

impl Driver for Ofi {
    fn name(&self) -> &'static str {
        "ofi"
    }

    fn address(&self) -> String {
        routes::address(&self.side.address(), &routes::label(self.devices[0].provider()), &self.places)
    }

    fn routes(&self, address: &str) -> Vec<String> {
        let (side, pairs) = self.pairs(address);
        let sides = if pairs.is_empty() { Vec::new() } else { self.side.routes(side) };
        pairs.into_iter().flat_map(|pair| sides.iter().map(move |side| routes::route(pair, side))).collect()
    }

    fn other_routes(&self, address: &str, taken: &str) -> Vec<String> {
        let Some((taken, side)) = routes::parse_route(taken) else { return Vec::new() };
        let others = self.pairs(address).1.into_iter().filter(|pair| pair.0 != taken.0 && pair.1 != taken.1);
        others.map(|pair| routes::route(pair, side)).collect()
    }

    fn rails(&self) -> Vec<String> {
        self.devices.iter().map(|device| device.name().into()).collect()
    }

    fn dial(&mut self, route: &str) -> io::Result<LinkId> {
        let parts =
            routes::parse_route(route).filter(|((ours, theirs), _)| *ours < self.devices.len() && *theirs < MAX_CARDS);
        let (pair, side) = parts.ok_or_else(|| invalid("not a route of `ofi`"))?;
        let id = self.side.dial(side)?;
        self.dials.insert(id, pair);
        Ok(id)
    }

    fn set_room(&mut self, connections: usize) {
        self.side.set_room(connections);
    }

    fn poll(&mut self, effort: Effort, events: &mut Events) {
        if effort == Effort::All {
            self.poll_side(events);
        } else if !self.has_links {
            return;
        }
        self.empty_polls = self.empty_polls.wrapping_add(1);
        if effort > Effort::Spin || self.empty_polls < QUIET_AFTER || self.empty_polls.is_multiple_of(self.quiet_stride)
        {
            self.poll_fabric(effort, events);
        }
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        Some(self.epoll.descriptor())
    }

    fn arm(&mut self, _wake: Wake) -> bool {
        self.hub.lock().arm()
    }

    fn disarm(&mut self) {
        self.hub.lock().shared.alarm.is_armed = false;
    }

    fn close(&mut self, id: LinkId) -> bool {
        let mut hub = self.hub.lock();
        hub.remove(id);
        self.dials.remove(&id);
        self.has_links = !hub.by_token.is_empty();
        self.side.close(id)
    }
}
