//! Two drivers on loopback, between which a datagram is thrown away. They run only when their descriptors wake them.

use std::io::ErrorKind;
use std::net::Ipv4Addr;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};

use crate::ofi::port::Found;
use crate::ofi::{Ofi, devices};
use crate::{Driver, Effort, Events, Lane, Link, LinkEvent, Wake};

struct Pair {
    drivers: [Ofi; 2],
    links: [Option<Box<Link>>; 2],
}

impl Pair {
    fn open() -> Pair {
        let on_loopback = devices().unwrap().into_iter().find(|device| device.name() == "lo").unwrap();
        let start = || Ofi::new(vec![on_loopback.clone()], (Ipv4Addr::LOCALHOST, 0).into(), Duration::from_secs(30));
        let mut pair = Pair { drivers: [start().unwrap(), start().unwrap()], links: [None, None] };
        let route = pair.drivers[0].routes(&pair.drivers[1].address()).remove(0);
        pair.drivers[0].dial(&route).unwrap();
        while pair.links.iter().any(Option::is_none) {
            pair.sleep();
        }
        pair
    }

    fn poll(&mut self, end: usize) {
        let mut events = Events::default();
        self.drivers[end].disarm();
        self.drivers[end].poll(Effort::All, &mut events);
        for event in events.links {
            match event {
                LinkEvent::Opened(_, link) => self.links[end] = Some(link),
                // A link's connections give up their own numbers as they are put together.
                LinkEvent::Failed(_, error) => assert_eq!(error.kind(), ErrorKind::AlreadyExists, "{error}"),
                LinkEvent::Accepted(_) => {}
            }
        }
    }

    fn sleep(&mut self) {
        if self.drivers.iter_mut().all(|driver| driver.arm(Wake::Always)) {
            let descriptors = self.drivers.each_ref().map(|driver| driver.descriptor().unwrap());
            poll(&mut descriptors.each_ref().map(|descriptor| PollFd::new(descriptor, PollFlags::IN)), None).unwrap();
        }
        (0..2).for_each(|end| self.poll(end));
    }

    fn send(&mut self, lane: Lane, number: u32) {
        let sender = &mut self.links[0].as_mut().unwrap().senders[lane as usize];
        sender.reserve(4, 0).unwrap().put(number);
        assert!(sender.commit(&[]).unwrap());
    }

    fn lose(&mut self, lane: Lane, number: u32) {
        self.send(lane, number);
        let mut is_lost = false;
        while !is_lost {
            self.poll(0);
            let port = &mut self.drivers[1].hub.lock().shared.ports[0][lane as usize];
            port.poll(|found| is_lost |= matches!(found, Found::Datagram(datagram) if datagram.len() > 16)).unwrap();
        }
    }

    fn receive(&mut self, lane: Lane) -> u32 {
        loop {
            match self.links[1].as_mut().unwrap().receivers[lane as usize].head().unwrap() {
                Some(mut frame) => return frame.head.get().unwrap(),
                None => self.sleep(),
            }
        }
    }
}

#[test]
#[ntest::timeout(60_000)]
fn a_lost_datagram_is_repeated_in_its_place_even_if_it_was_the_last() {
    let mut pair = Pair::open();
    for lane in Lane::BOTH {
        pair.lose(lane, 1);
        pair.send(lane, 2);
        assert_eq!([pair.receive(lane), pair.receive(lane)], [1, 2]);
        pair.lose(lane, 3);
        assert_eq!(pair.receive(lane), 3);
        pair.send(lane, 4);
        assert_eq!(pair.receive(lane), 4);
    }
}

#[test]
#[ntest::timeout(60_000)]
fn a_loss_on_one_lane_is_made_good_while_the_other_keeps_sending() {
    let mut pair = Pair::open();
    pair.lose(Lane::Main, 7);
    while pair.links[1].as_mut().unwrap().receivers[Lane::Main as usize].head().unwrap().is_none() {
        pair.send(Lane::Express, 1);
        assert_eq!(pair.receive(Lane::Express), 1);
        std::thread::sleep(Duration::from_millis(10));
    }
}
