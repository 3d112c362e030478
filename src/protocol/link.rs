//! What the core keeps for each link, and how a link's work comes to the notice of its rail.
//!
//! A peer has a link on each rail that reaches it. Both ends number them alike, and the first, number 0, is there for
//! as long as any is. Credits and the order of messages are the peer's; queues, lanes and marks are each link's own.

use std::collections::VecDeque;
use std::ops::{Index, IndexMut};
use std::sync::Arc;

use stratos_drivers::Lane;
use stratos_strategies::{Job, Scheduler, Strategy};

use super::forecast::{Gauge, Run};
use super::peer::PeerState;
use super::rail::RailName;
use super::wire::Record;
use super::{Core, OutboundId, PeerId, RequestId, Time};

/// The most links to one peer.
pub(crate) const MAX_LINKS: usize = 4;

/// One of the links to a peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Via {
    pub peer: PeerId,
    pub link: u8,
}

impl Via {
    #[inline]
    pub fn first(peer: PeerId) -> Via {
        Via { peer, link: 0 }
    }
}

/// What a job in a link's queues stands for.
#[derive(Clone, Copy)]
pub(super) enum Work {
    /// The next envelope of a stream.
    Envelopes(u32),
    /// The granted bytes of a rendezvous.
    Payload(OutboundId),
}

/// Something to send that no policy ranks.
pub(super) enum Control {
    Record(Record),
    /// This end's ceiling, as it is when it leaves.
    Announce,
    /// A ping, which is timed from when it leaves.
    Ping,
    /// The answer to the peer's latest ping.
    Pong,
    /// Not sent: the request completes once all before it have been. Its caller may not call again for a long time.
    Complete(RequestId),
}

/// Arrays are by lane.
pub(super) struct LinkState {
    /// `None` until the link opens, and again once the peer has gone.
    pub rail: Option<usize>,
    pub name: RailName,
    pub has_regions: bool,
    pub queues: [Scheduler<Work>; 2],
    pub control: [VecDeque<Control>; 2],
    /// The engine holds a packet for the lane.
    pub busy: [bool; 2],
    /// How many packets the main lane has finished.
    pub main_packets: u64,
    /// The lane is in the core's attention list.
    pub listed: [bool; 2],
    /// The job that stands for the link in its rail's scheduler.
    pub placed: Option<Job>,
    /// The rail has passed the link over until its lane is free or its peer answers.
    pub parked: bool,
    /// Tight bytes sent since the last mark. They are not in the window yet.
    pub unmarked: usize,
    /// Loose bytes in flight. Those in frames are followed only while the peer has several links.
    pub loose: usize,
    /// When the oldest bytes in flight, loose or tight, are taken to have begun to leave.
    pub leaving_since: Time,
    pub heard_goodbye: [bool; 2],
    /// What is known of the link outwards, and what is being timed inwards.
    pub gauge: Gauge,
    pub run: Run,
}

impl LinkState {
    fn new(strategy: &Arc<Strategy>) -> LinkState {
        LinkState {
            rail: None,
            name: 0,
            has_regions: false,
            queues: Lane::BOTH.map(|_| Scheduler::new(strategy.clone())),
            control: Default::default(),
            busy: [false; 2],
            main_packets: 0,
            listed: [false; 2],
            placed: None,
            parked: false,
            unmarked: 0,
            loose: 0,
            leaving_since: 0,
            heard_goodbye: [false; 2],
            gauge: Gauge::default(),
            run: Run::default(),
        }
    }

    #[inline]
    pub fn rail(&self) -> usize {
        self.rail.expect("the link is open")
    }

    /// Whether records have yet to reach the driver.
    pub fn owes_records(&self) -> bool {
        self.busy[Lane::Express as usize] || !self.control[Lane::Express as usize].is_empty()
    }
}

/// A peer's links, by number. Some of the others may not have opened.
pub(super) struct Links {
    pub first: LinkState,
    others: Vec<LinkState>,
}

impl Links {
    pub fn new(strategy: &Arc<Strategy>) -> Links {
        Links { first: LinkState::new(strategy), others: Vec::new() }
    }

    /// Makes room for the link of this number.
    pub fn add(&mut self, link: u8, strategy: &Arc<Strategy>) -> &mut LinkState {
        self.others.resize_with(self.others.len().max(link.into()), || LinkState::new(strategy));
        &mut self[link]
    }

    #[inline]
    pub fn are_several(&self) -> bool {
        !self.others.is_empty()
    }

    /// The numbers up to the highest that has opened.
    #[inline]
    pub fn numbers(&self) -> std::ops::Range<u8> {
        0..self.others.len() as u8 + 1
    }

    pub fn is_open(&self, link: u8) -> bool {
        self.numbers().contains(&link) && self[link].rail.is_some()
    }

    pub fn open(&self) -> impl Iterator<Item = (u8, &LinkState)> {
        self.numbers().map(|link| (link, &self[link])).filter(|(_, state)| state.rail.is_some())
    }

    /// The link on the rail of this name, if there is a choice of links and that is one.
    #[inline]
    pub fn pinned(&self, name: Option<RailName>) -> Option<u8> {
        let name = name.filter(|_| self.are_several())?;
        self.open().find(|(_, state)| state.name == name).map(|(link, _)| link)
    }

    /// Whether a payload may travel on `link`. A pin to a link that is not open here counts for nothing.
    pub fn allows(&self, pin: Option<u8>, link: u8) -> bool {
        self.is_open(link) && pin.is_none_or(|pin| pin == link || !self.is_open(pin))
    }

    /// The most records that wait for one express lane.
    pub fn control_backlog(&self) -> usize {
        self.numbers().map(|link| self[link].control[Lane::Express as usize].len()).max().unwrap_or(0)
    }
}

impl Index<u8> for Links {
    type Output = LinkState;

    #[inline]
    fn index(&self, link: u8) -> &LinkState {
        if link == 0 { &self.first } else { &self.others[usize::from(link) - 1] }
    }
}

impl IndexMut<u8> for Links {
    #[inline]
    fn index_mut(&mut self, link: u8) -> &mut LinkState {
        if link == 0 { &mut self.first } else { &mut self.others[usize::from(link) - 1] }
    }
}

impl Index<Via> for Vec<PeerState> {
    type Output = LinkState;

    #[inline]
    fn index(&self, via: Via) -> &LinkState {
        &self[via.peer as usize].links[via.link]
    }
}

impl IndexMut<Via> for Vec<PeerState> {
    #[inline]
    fn index_mut(&mut self, via: Via) -> &mut LinkState {
        &mut self[via.peer as usize].links[via.link]
    }
}

/// Where a piece of work stands in its peer's queues: on each link, in at most one lane's.
#[derive(Default)]
pub(super) struct Placement {
    first: [Option<Job>; 2],
    others: Vec<[Option<Job>; 2]>,
}

impl Placement {
    /// Gives the work the job that `new` has for each link's number.
    #[inline]
    pub fn update(&mut self, links: &mut Links, work: Work, new: impl Fn(u8) -> Option<(Lane, Job)>) {
        let place = |state: &mut LinkState, placed: &mut [Option<Job>; 2], new: Option<(Lane, Job)>| {
            for lane in Lane::BOTH {
                let job = new.filter(|(on, _)| *on == lane).map(|(_, job)| job);
                state.queues[lane as usize].update(work, &mut placed[lane as usize], job);
            }
        };
        place(&mut links.first, &mut self.first, new(0));
        if links.are_several() {
            self.others.resize(links.others.len(), [None; 2]);
            for ((state, placed), link) in links.others.iter_mut().zip(&mut self.others).zip(1..) {
                place(state, placed, new(link));
            }
        }
    }
}

impl Core {
    pub(super) fn push_record(&mut self, via: Via, record: impl Into<Record>) {
        self.push_control(via, Lane::Express, Control::Record(record.into()));
    }

    pub(super) fn push_control(&mut self, via: Via, lane: Lane, control: Control) {
        let PeerState { links, said_goodbye, announce_due, .. } = &mut self.peers[via.peer as usize];
        let queue = &mut links[via.link].control[lane as usize];
        match (queue.back_mut(), control) {
            (_, Control::Record(_) | Control::Announce | Control::Ping | Control::Pong) if *said_goodbye => return,
            (_, Control::Announce) if std::mem::replace(announce_due, true) => {}
            (Some(Control::Record(Record::Grant(old))), Control::Record(Record::Grant(new)))
                if { old.id } == { new.id } =>
            {
                *old = new;
            }
            (Some(Control::Record(Record::Seen(old))), Control::Record(Record::Seen(new))) => {
                old.tight = { old.tight }.saturating_add(new.tight);
                old.loose = { old.loose }.saturating_add(new.loose);
            }
            (_, control) => queue.push_back(control),
        }
        self.list(via, lane);
    }

    #[inline]
    fn list(&mut self, via: Via, lane: Lane) {
        let link = &mut self.peers[via];
        if link.rail.is_some() && !std::mem::replace(&mut link.listed[lane as usize], true) {
            self.attention.push_back((via, lane));
        }
    }

    /// Brings the attention list and the rails up to date with a peer's queues. Call it after any change to those.
    pub(super) fn refresh_links(&mut self, peer: PeerId) {
        self.refresh_link(Via::first(peer));
        for link in self.peers[peer as usize].links.numbers().skip(1) {
            self.refresh_link(Via { peer, link });
        }
    }

    #[inline(always)]
    fn refresh_link(&mut self, via: Via) {
        let PeerState { links, mute, .. } = &mut self.peers[via.peer as usize];
        let LinkState { rail: Some(rail), queues: [express, main], control, placed, parked, .. } = &mut links[via.link]
        else {
            return;
        };
        let foremost = if *parked || *mute { None } else { main.foremost() };
        let job = foremost.map(|job| Job { account: via.peer.into(), ..job });
        self.rails[*rail].senders.update(via, placed, job);
        let due = [!express.is_empty() || !control[0].is_empty(), !control[1].is_empty()];
        for lane in Lane::BOTH {
            if due[lane as usize] {
                self.list(via, lane);
            }
        }
    }
}
