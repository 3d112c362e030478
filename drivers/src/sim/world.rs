//! The state of a simulated network: its nodes, its links, and what is in flight.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use super::Model;
use super::regions::Card;
use crate::{Direction, Lane, LinkId, Ready, RegionCopy};

/// One frame, or one copy between regions, as it was handed to the network.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Transit {
    /// When.
    pub time: Duration,
    /// The node that the bytes leave.
    pub from: usize,
    /// The node that they go to.
    pub to: usize,
    /// The rail that they take, from 0.
    pub rail: usize,
    /// Whether they take the express lane.
    #[doc(hidden)]
    pub express: bool,
    /// Bytes of control and of eager messages. 0 for a copy between regions.
    #[doc(hidden)]
    pub head: usize,
    /// Bytes of a slice.
    pub payload: usize,
}

/// Ends are numbered in pairs, so the other end of a link is `end ^ 1`.
pub(super) type EndId = usize;

#[derive(Default)]
pub(super) struct Node {
    /// By link id.
    pub ends: Vec<EndId>,
    pub opened: Vec<LinkId>,
    pub ready: Vec<(LinkId, Ready)>,
    /// By rail, when each port is next free: outgoing, then incoming.
    free_at: Vec<[u64; 2]>,
    removed: bool,
}

#[derive(Default)]
pub(super) struct End {
    node: usize,
    id: LinkId,
    pub rail: usize,
    pub closed: bool,
    is_cut: bool,
    /// By lane: frames that have arrived, where `None` is the lane's end.
    pub inbox: [VecDeque<Option<Packet>>; 2],
    /// By lane: bytes sent from here and not yet read.
    pub queued: [usize; 2],
    pub awaits_room: [bool; 2],
    /// By lane: what a stall keeps from leaving here, and the end that sent or started it.
    pub held: [VecDeque<(EndId, Cargo)>; 2],
    pub card: Card,
}

pub(super) struct Packet {
    pub head: Vec<u8>,
    pub payload: Vec<u8>,
}

pub(super) enum Cargo {
    Frame(Lane, Option<Packet>),
    Copy(RegionCopy),
}

/// Something that an end sent or started.
struct Flight {
    end: EndId,
    cargo: Cargo,
    /// The port that it has yet to pass, and for how long.
    port_ahead: Option<(usize, u64)>,
}

#[derive(Default)]
pub(super) struct World {
    pub model: Model,
    pub now: u64,
    pub nodes: Vec<Node>,
    pub ends: Vec<End>,
    pub log: Vec<Transit>,
    /// The nodes that have had news.
    pub stirred: BTreeSet<usize>,
    /// The node that bytes would leave, the one that they would go to, and the lane.
    stalls: BTreeSet<(usize, usize, usize)>,
    /// By time, then by order of scheduling.
    flights: BTreeMap<(u64, u64), Flight>,
    scheduled: u64,
}

impl World {
    pub fn new(model: Model) -> World {
        World { model, ..World::default() }
    }

    pub fn add_node(&mut self) -> usize {
        self.nodes.push(Node { free_at: vec![[0; 2]; self.model.wires.len()], ..Node::default() });
        self.nodes.len() - 1
    }

    pub fn remove_node(&mut self, node: usize) {
        self.nodes[node].removed = true;
        (0..self.nodes[node].ends.len()).for_each(|id| self.close(node, id));
    }

    pub fn connect(&mut self, from: usize, to: usize, rail: usize) -> Option<LinkId> {
        self.nodes.get(to).filter(|node| !node.removed && rail < node.free_at.len())?;
        let [id, _] = [from, to].map(|node| {
            let id = self.nodes[node].ends.len();
            self.nodes[node].ends.push(self.ends.len());
            self.nodes[node].opened.push(id);
            self.stirred.insert(node);
            self.ends.push(End { node, id, rail, ..End::default() });
            id
        });
        Some(id)
    }

    pub fn close(&mut self, node: usize, id: LinkId) {
        let end = self.nodes[node].ends[id];
        self.nodes[node].opened.retain(|&opened| opened != id);
        self.nodes[node].ready.retain(|&(ready, _)| ready != id);
        if !std::mem::replace(&mut self.ends[end].closed, true) {
            self.ends[end].held = Default::default();
            Lane::BOTH.into_iter().for_each(|lane| self.launch(end, Cargo::Frame(lane, None)));
        }
    }

    /// Has both ends of each link between two nodes on a rail read the end of their lanes, after what has come.
    pub fn cut(&mut self, nodes: [usize; 2], rail: usize) {
        for end in self.nodes[nodes[0]].ends.clone() {
            if self.ends[end].rail == rail && self.ends[end ^ 1].node == nodes[1] {
                self.flights.retain(|_, flight| flight.end | 1 != end | 1);
                for (end, lane) in [end, end ^ 1].into_iter().flat_map(|end| Lane::BOTH.map(|lane| (end, lane))) {
                    self.ends[end].is_cut = true;
                    self.ends[end].inbox[lane as usize].push_back(None);
                    self.signal(end, Ready::default().with_read(lane, true));
                }
            }
        }
    }

    pub fn signal(&mut self, end: EndId, ready: Ready) {
        let End { node, id, closed, .. } = self.ends[end];
        if !closed {
            self.nodes[node].ready.push((id, ready));
            self.stirred.insert(node);
        }
    }

    pub fn set_stalled(&mut self, from: usize, to: usize, lane: Lane, stalled: bool) {
        if stalled {
            self.stalls.insert((from, to, lane as usize));
        } else if self.stalls.remove(&(from, to, lane as usize)) {
            // What is for other stalled nodes is held again.
            for source in self.nodes[from].ends.clone() {
                let held = std::mem::take(&mut self.ends[source].held[lane as usize]);
                held.into_iter().for_each(|(end, cargo)| self.launch(end, cargo));
            }
        }
    }

    /// Puts cargo in line at the port of the node that its bytes leave, unless a stall holds it.
    pub fn launch(&mut self, end: EndId, cargo: Cargo) {
        let (source, lane, head, payload) = match &cargo {
            Cargo::Frame(lane, None) => (end, *lane, 0, 0),
            Cargo::Frame(lane, Some(packet)) => (end, *lane, packet.head.len(), packet.payload.len()),
            Cargo::Copy(copy) => (end ^ usize::from(copy.direction == Direction::Pull), Lane::Main, 0, copy.len),
        };
        let (from, to, rail) = (self.ends[source].node, self.ends[source ^ 1].node, self.ends[source].rail);
        if self.ends[end].is_cut {
            return;
        } else if self.stalls.contains(&(from, to, lane as usize)) {
            return self.ends[source].held[lane as usize].push_back((end, cargo));
        }
        if head + payload > 0 {
            let express = lane == Lane::Express;
            self.log.push(Transit { time: Duration::from_nanos(self.now), from, to, rail, express, head, payload });
        }
        let wire = self.model.wires[rail];
        let duration = wire.duration(head + payload);
        let start = self.occupy(from, rail, 0, duration) - duration;
        self.schedule(start + wire.latency, Flight { end, cargo, port_ahead: Some((to, duration)) });
    }

    /// Books a port, and gives the time at which it is free again.
    fn occupy(&mut self, node: usize, rail: usize, port: usize, duration: u64) -> u64 {
        let free_at = &mut self.nodes[node].free_at[rail][if self.model.cpu_bound { 0 } else { port }];
        *free_at = self.now.max(*free_at) + duration;
        *free_at
    }

    fn schedule(&mut self, time: u64, flight: Flight) {
        self.scheduled += 1;
        self.flights.insert((time, self.scheduled), flight);
    }

    pub fn next_event(&self) -> Option<u64> {
        self.flights.first_key_value().map(|(&(time, _), _)| time)
    }

    pub fn advance_to(&mut self, time: u64) {
        while let Some(entry) = self.flights.first_entry().filter(|entry| entry.key().0 <= time) {
            self.now = entry.key().0;
            let mut flight = entry.remove();
            match (flight.port_ahead.take(), flight.cargo) {
                (Some((node, duration)), cargo) => {
                    let late =
                        if let Cargo::Copy(_) = cargo { self.ends[flight.end].card.lateness(duration) } else { 0 };
                    let time = self.occupy(node, self.ends[flight.end].rail, 1, duration) + late;
                    self.schedule(time, Flight { cargo, ..flight });
                }
                (None, Cargo::Frame(lane, packet)) => {
                    self.ends[flight.end ^ 1].inbox[lane as usize].push_back(packet);
                    self.signal(flight.end ^ 1, Ready::default().with_read(lane, true));
                }
                (None, Cargo::Copy(copy)) => self.finish_copy(flight.end, copy),
            }
        }
        self.now = self.now.max(time);
    }
}
