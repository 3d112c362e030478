//! Drivers, and links between them.

use std::net::Ipv4Addr;
use std::time::Duration;
use std::{env, io, thread};

use rustix::event::{PollFd, PollFlags, Timespec};
use stratos_drivers::ofi::{self, Device, Ofi};
use stratos_drivers::{Driver, Effort, Events, Lane, Link, LinkEvent, LinkId, Wake};

/// One for each provider under test, which reaches no other host unless it has been asked for.
pub fn devices() -> Vec<Device> {
    let all = ofi::devices().unwrap();
    let find = |provider: &str, card: Option<&str>| {
        let is_wanted = |it: &&Device| it.provider().starts_with(provider) && card.is_none_or(|card| it.name() == card);
        all.iter().find(is_wanted).unwrap_or_else(|| panic!("no {provider} among {all:?}")).clone()
    };
    match env::var("CONFORMANCE_PROVIDER") {
        Ok(provider) => vec![find(&provider, provider.starts_with("tcp").then_some("lo"))],
        Err(_) => vec![find("tcp", Some("lo")), find("shm", None)],
    }
}

pub struct Node {
    pub driver: Ofi,
    pub events: Events,
    pub device: Device,
}

pub struct End {
    pub id: LinkId,
    pub link: Box<Link>,
}

impl Node {
    pub fn new(devices: &[Device]) -> Node {
        println!("on {devices:?}");
        let driver = Ofi::new(devices.into(), (Ipv4Addr::LOCALHOST, 0).into(), Duration::from_secs(30)).unwrap();
        Node { driver, events: Events::default(), device: devices[0].clone() }
    }

    pub fn poll(&mut self) {
        self.events.ready.clear();
        self.driver.poll(Effort::All, &mut self.events);
        thread::yield_now();
    }

    /// Sleeps as a waiter does, and polls. Gives whether anything ended the sleep within `limit`.
    pub fn sleep(&mut self, limit: Duration) -> bool {
        let woke = !self.driver.arm(Wake::Always) || self.is_woken(limit);
        self.driver.disarm();
        self.poll();
        woke
    }

    pub fn is_woken(&self, limit: Duration) -> bool {
        let (descriptor, limit) = (self.driver.descriptor().unwrap(), Timespec::try_from(limit).unwrap());
        rustix::event::poll(&mut [PollFd::new(&descriptor, PollFlags::IN)], Some(&limit)).unwrap() > 0
    }

    pub fn opened(&mut self) -> Option<End> {
        let place = self.events.links.iter().position(|event| matches!(event, LinkEvent::Opened(..)))?;
        let LinkEvent::Opened(id, link) = self.events.links.remove(place) else { unreachable!() };
        Some(End { id, link })
    }

    pub fn failure(&mut self, of: LinkId) -> Option<io::Error> {
        let place =
            self.events.links.iter().position(|event| matches!(event, LinkEvent::Failed(id, _) if *id == of))?;
        let LinkEvent::Failed(_, error) = self.events.links.remove(place) else { unreachable!() };
        Some(error)
    }
}

pub fn link_along(route: &str, dialler: &mut Node, other: &mut Node) -> [End; 2] {
    let (id, mut ends) = (dialler.driver.dial(route).unwrap(), [None, None]);
    while ends.iter().any(Option::is_none) {
        for (node, end) in [&mut *dialler, &mut *other].into_iter().zip(&mut ends) {
            node.poll();
            *end = end.take().or_else(|| node.opened());
        }
        dialler.failure(id).inspect(|error| panic!("{error}"));
    }
    ends.map(Option::unwrap)
}

pub fn link(dialler: &mut Node, other: &mut Node) -> [End; 2] {
    link_along(&dialler.driver.routes(&other.driver.address())[0], dialler, other)
}

/// Runs `case` on two linked drivers of each provider.
pub fn on_pairs(case: impl Fn([Node; 2], [End; 2])) {
    for device in devices() {
        let [mut first, mut second] = [(); 2].map(|()| Node::new(std::slice::from_ref(&device)));
        let ends = link(&mut first, &mut second);
        case([first, second], ends);
    }
}

pub fn pattern(seed: usize, len: usize) -> Vec<u8> {
    (0..len).map(|index| ((index + seed) % 251) as u8).collect()
}

impl End {
    /// Starts a frame, and gives whether the lane has taken it all.
    pub fn send(&mut self, lane: Lane, head: &[u8], payload: &[u8]) -> bool {
        let sender = &mut self.link.senders[lane as usize];
        sender.reserve(head.len(), payload.len()).unwrap().put_bytes(head);
        sender.commit(payload).unwrap()
    }

    /// The next frame's head and payload. It calls `meanwhile` until they are all there.
    pub fn receive(&mut self, lane: Lane, mut meanwhile: impl FnMut()) -> io::Result<[Vec<u8>; 2]> {
        let receiver = &mut self.link.receivers[lane as usize];
        let (head, mut payload) = loop {
            if let Some(mut frame) = receiver.head()? {
                let mut head = vec![0; frame.head.len()];
                frame.head.copy_to(&mut head);
                break (head, vec![0; frame.payload]);
            }
            meanwhile();
        };
        let mut filled = 0;
        while filled < payload.len() {
            match receiver.payload(&mut payload[filled..])? {
                0 => meanwhile(),
                count => filled += count,
            }
        }
        Ok([head, payload])
    }
}
