//! Loom models of the bell's handshakes, between two real drivers: `make test-loom`. The ring's are in `ring.rs`.
//!
//! No thread sleeps here. One end prepares to while the other acts, and if it was cleared to sleep, its descriptor must
//! be readable by the time both are done.

use loom::thread;
use ntest::timeout;
use rustix::event::{PollFd, PollFlags, Timespec};

use super::Shm;
use super::segment::RING_SIZES;
use super::sync::explore;
use crate::{Driver, Effort, Events, Lane, Link, LinkEvent, LinkId, ShortHead, Wake};

const LANE: usize = Lane::Express as usize;

struct End {
    driver: Shm,
    id: LinkId,
    link: Box<Link>,
}

impl End {
    fn pair() -> (End, End) {
        let (mut dialler, listener) = (Shm::new().unwrap(), Shm::new().unwrap());
        dialler.dial(&listener.name).unwrap();
        (End::open(listener), End::open(dialler))
    }

    fn open(mut driver: Shm) -> End {
        let mut events = Events::default();
        // One poll may be needed to accept, and one reads the greeting.
        (0..2).for_each(|_| driver.serve_sockets(&mut events));
        let Some(LinkEvent::Opened(id, link)) = events.links.pop() else { panic!("the link did not open") };
        End { driver, id, link }
    }

    fn inject(&mut self) {
        assert!(self.link.senders[LANE].inject(&[1; size_of::<ShortHead>()], 1));
    }

    /// Sends a frame that takes about a quarter of the ring, in parts. Gives whether there was room for all.
    fn send_quarter(&mut self) -> bool {
        let (sender, payload) = (&mut self.link.senders[LANE], vec![0; RING_SIZES[LANE] / 4 - 64]);
        let reserved = sender.reserve(1, payload.len()).map(|mut head| head.put_bytes(&[1]));
        reserved.is_some() && sender.commit(&payload).unwrap()
    }

    /// Reads a frame, if one has come.
    fn receive(&mut self) -> bool {
        let receiver = &mut self.link.receivers[LANE];
        let Some(mut left) = receiver.head().unwrap().map(|frame| frame.payload) else { return false };
        while left > 0 {
            left -= receiver.payload(&mut vec![0; left]).unwrap();
        }
        true
    }

    /// Leaves the link to the bell, unless it has traffic. The first sweep only forgets that it was used.
    fn cool(&mut self) {
        (0..2).for_each(|_| self.driver.sweep());
    }

    fn finds_link_ready(&mut self) -> bool {
        let mut events = Events::default();
        self.driver.poll(Effort::All, &mut events);
        events.ready.iter().any(|(id, _)| *id == self.id)
    }

    fn is_woken(&self) -> bool {
        let descriptor = self.driver.descriptor().unwrap();
        rustix::event::poll(&mut [PollFd::new(&descriptor, PollFlags::IN)], Some(&Timespec::default())).unwrap() > 0
    }

    /// Runs `theirs` on the peer in a race with `ours`, which gives whether this end was cleared to sleep.
    fn must_notice(mut self, mut peer: End, theirs: fn(&mut End), ours: impl FnOnce(&mut End) -> bool) {
        // The peer is handed back, since closing it would wake this end.
        let racer = thread::spawn(move || {
            theirs(&mut peer);
            peer
        });
        let sleeps = ours(&mut self);
        let _peer = racer.join().unwrap();
        assert!(!sleeps || self.is_woken(), "the wake-up is lost");
        self.driver.disarm();
        assert!(self.finds_link_ready(), "the link is not polled");
    }
}

fn sleep(end: &mut End) -> bool {
    end.driver.arm(Wake::Always)
}

#[test]
#[timeout(300_000)]
fn a_frame_keeps_its_reader_awake_or_wakes_it() {
    for send in [End::inject, |end: &mut End| assert!(end.send_quarter())] {
        explore(move || {
            let (reader, writer) = End::pair();
            reader.must_notice(writer, send, sleep);
        });
    }
}

#[test]
#[timeout(300_000)]
fn new_room_keeps_a_blocked_writer_awake_or_wakes_it() {
    explore(|| {
        let (mut writer, reader) = End::pair();
        while writer.send_quarter() {}
        writer.must_notice(reader, |reader| assert!(reader.receive()), sleep);
    });
}

#[test]
#[timeout(300_000)]
fn a_frame_keeps_its_link_hot_or_makes_it_so_again() {
    explore(|| {
        let (reader, writer) = End::pair();
        reader.must_notice(writer, End::inject, |reader| {
            reader.cool();
            false
        });
    });
}

#[test]
#[timeout(300_000)]
fn a_frame_on_a_cold_link_keeps_its_reader_awake_or_wakes_it() {
    explore(|| {
        let (mut reader, writer) = End::pair();
        reader.cool();
        reader.must_notice(writer, End::inject, sleep);
    });
}

#[test]
#[timeout(300_000)]
fn a_frame_and_a_rouse_keep_a_light_sleeper_awake_or_wake_it() {
    for cold in [false, true] {
        explore(move || {
            let (mut reader, writer) = End::pair();
            if cold {
                reader.cool();
            }
            let press = |writer: &mut End| {
                writer.inject();
                writer.driver.rouse(writer.id);
            };
            reader.must_notice(writer, press, |reader| reader.driver.arm(Wake::Roused));
        });
    }
}
