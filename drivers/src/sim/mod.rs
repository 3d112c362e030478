//! A simulated network, in virtual time.
//!
//! Every node has one port on the switch of each rail. A frame waits its turn at the sender's port, crosses in the
//! model's latency, and waits its turn at the receiver's port. Ports are first come, first served, whatever the lane:
//! as in a real card, bytes that have been handed over cannot be overtaken. Time moves only in [`Network::advance_to`].

mod lanes;
mod model;
mod regions;
mod world;

use std::io;
use std::os::fd::BorrowedFd;
use std::sync::Arc;

use parking_lot::Mutex;

pub use self::model::Model;
pub use self::world::Transit;
use self::world::World;
use crate::{Driver, Effort, Events, Lane, Link, LinkEvent, LinkId, Wake};

/// A simulated network. Clones are handles to the same one.
#[derive(Clone)]
pub struct Network(Arc<Mutex<World>>);

impl Network {
    /// A network with no nodes, at time 0.
    pub fn new(model: Model) -> Network {
        Network(Arc::new(Mutex::new(World::new(model))))
    }

    /// Adds a node. Nodes are numbered from 0, and a node's number is its address.
    pub fn add_node(&self) -> Sim {
        Sim { network: self.clone(), node: self.0.lock().add_node() }
    }

    /// The time, in nanoseconds.
    pub fn now(&self) -> u64 {
        self.0.lock().now
    }

    /// When something next happens to what is in flight.
    pub fn next_event(&self) -> Option<u64> {
        self.0.lock().next_event()
    }

    /// Moves time on, and delivers what is due.
    pub fn advance_to(&self, time: u64) {
        self.0.lock().advance_to(time);
    }

    /// Has one lane from one node to another hold what it is given from now on, or send that and go on.
    ///
    /// Copies between regions count as the main lane's. An end that closes loses what is held, as a socket may.
    pub fn set_stalled(&self, from: usize, to: usize, lane: Lane, stalled: bool) {
        self.0.lock().set_stalled(from, to, lane, stalled);
    }

    /// Sets the speed of a rail's ports, for what they are given from now on.
    pub fn set_bandwidth(&self, rail: usize, bytes_per_second: u64) {
        self.0.lock().model.wires[rail].bandwidth = bytes_per_second.max(1);
    }

    /// Breaks the link between two nodes on one rail, if they have one. What is in flight on it is lost.
    pub fn cut(&self, nodes: [usize; 2], rail: usize) {
        self.0.lock().cut(nodes, rail);
    }

    /// Takes one of the nodes whose drivers have had something new to report, so that the others need no polling.
    pub fn pop_stirred(&self) -> Option<usize> {
        self.0.lock().stirred.pop_first()
    }

    /// What has been handed to the network since the last call.
    pub fn take_log(&self) -> Vec<Transit> {
        std::mem::take(&mut self.0.lock().log)
    }
}

/// The `sim` driver of one node.
pub struct Sim {
    network: Network,
    node: usize,
}

impl Driver for Sim {
    fn name(&self) -> &'static str {
        "sim"
    }

    fn address(&self) -> String {
        self.node.to_string()
    }

    fn routes(&self, address: &str) -> Vec<String> {
        vec![format!("{address},0")]
    }

    fn other_routes(&self, address: &str, _taken: &str) -> Vec<String> {
        (1..self.network.0.lock().model.wires.len()).map(|rail| format!("{address},{rail}")).collect()
    }

    fn rails(&self) -> Vec<String> {
        (0..self.network.0.lock().model.wires.len()).map(|rail| format!("sim{rail}")).collect()
    }

    fn dial(&mut self, route: &str) -> io::Result<LinkId> {
        let ends = route.split_once(',').and_then(|(to, rail)| to.parse().ok().zip(rail.parse().ok()));
        let link = ends.and_then(|(to, rail)| self.network.0.lock().connect(self.node, to, rail));
        link.ok_or_else(|| io::ErrorKind::ConnectionRefused.into())
    }

    fn poll(&mut self, _effort: Effort, events: &mut Events) {
        let World { model, nodes, ends, .. } = &mut *self.network.0.lock();
        let (node, has_regions) = (&mut nodes[self.node], model.regions);
        events.ready.append(&mut node.ready);
        for id in node.opened.drain(..) {
            let (network, end) = (&self.network, node.ends[id]);
            let link = Link {
                profile: model.profile(ends[end].rail),
                senders: Lane::BOTH.map(|lane| Box::new(lanes::SimSender::new(network.clone(), end, lane)) as _),
                receivers: Lane::BOTH.map(|lane| Box::new(lanes::SimReceiver::new(network.clone(), end, lane)) as _),
                regions: has_regions.then(|| Box::new(regions::SimRegions { network: network.clone(), end }) as _),
            };
            events.links.push(LinkEvent::Opened(id, Box::new(link)));
        }
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    fn arm(&mut self, _wake: Wake) -> bool {
        let node = &self.network.0.lock().nodes[self.node];
        node.ready.is_empty() && node.opened.is_empty()
    }

    fn close(&mut self, link: LinkId) -> bool {
        self.network.0.lock().close(self.node, link);
        true
    }
}

impl Drop for Sim {
    fn drop(&mut self) {
        self.network.0.lock().remove_node(self.node);
    }
}
