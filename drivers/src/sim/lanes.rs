//! The lanes of a simulated link.

use std::io;

use super::Network;
use super::world::{Cargo, EndId, Packet};
use crate::system::hung_up;
use crate::{Frame, Lane, Ready, Receiver, Sender, Writer};

pub(super) struct SimSender {
    network: Network,
    end: EndId,
    lane: Lane,
    head: Vec<u8>,
}

impl SimSender {
    pub fn new(network: Network, end: EndId, lane: Lane) -> SimSender {
        SimSender { network, end, lane, head: Vec::new() }
    }
}

impl Sender for SimSender {
    fn reserve(&mut self, head: usize, payload: usize) -> Option<Writer<'_>> {
        assert!((1..=self.lane.max_head()).contains(&head) && (payload == 0 || head <= 1024));
        let world = &mut *self.network.0.lock();
        let (end, lane) = (&mut world.ends[self.end], self.lane as usize);
        end.awaits_room[lane] = end.queued[lane] >= world.model.queue;
        if end.awaits_room[lane] {
            return None;
        }
        self.head = vec![0; head];
        Some(Writer::from(&mut self.head[..]))
    }

    fn commit(&mut self, payload: &[u8]) -> io::Result<bool> {
        let packet = Packet { head: std::mem::take(&mut self.head), payload: payload.to_vec() };
        let mut world = self.network.0.lock();
        world.ends[self.end].queued[self.lane as usize] += packet.head.len() + payload.len();
        world.launch(self.end, Cargo::Frame(self.lane, Some(packet)));
        Ok(true)
    }

    fn is_settled(&self) -> bool {
        self.network.0.lock().ends[self.end].held[self.lane as usize].is_empty()
    }
}

pub(super) struct SimReceiver {
    network: Network,
    end: EndId,
    lane: Lane,
    packet: Packet,
    payload_read: usize,
}

impl SimReceiver {
    pub fn new(network: Network, end: EndId, lane: Lane) -> SimReceiver {
        SimReceiver { network, end, lane, packet: Packet { head: Vec::new(), payload: Vec::new() }, payload_read: 0 }
    }
}

impl Receiver for SimReceiver {
    fn head(&mut self) -> io::Result<Option<Frame<'_>>> {
        let (mut world, lane) = (self.network.0.lock(), self.lane as usize);
        let Some(next) = world.ends[self.end].inbox[lane].pop_front() else { return Ok(None) };
        self.packet = next.ok_or_else(hung_up)?;
        self.payload_read = 0;
        let sender = &mut world.ends[self.end ^ 1];
        sender.queued[lane] -= self.packet.head.len() + self.packet.payload.len();
        if std::mem::take(&mut sender.awaits_room[lane]) {
            world.signal(self.end ^ 1, Ready::default().with_write(self.lane, true));
        }
        Ok(Some(Frame { head: self.packet.head[..].into(), payload: self.packet.payload.len() }))
    }

    fn payload(&mut self, into: &mut [u8]) -> io::Result<usize> {
        into.copy_from_slice(&self.packet.payload[self.payload_read..][..into.len()]);
        self.payload_read += into.len();
        Ok(into.len())
    }
}
