//! Following a main lane's bytes while they are in flight, by marks that the receiver answers.

use stratos_strategies::Job;

use super::link::Via;
use super::rail::Way;
use super::transmit::Filling;
use super::window::Admission;
use super::wire::{Mark, Record};
use super::{Core, Time};

impl Core {
    /// Whether the pause and the window let a tight job put `bytes` on a main lane.
    pub(super) fn admits(&mut self, filling: &mut Filling<'_>, job: &Job, bytes: usize) -> bool {
        let now = self.time_of(filling);
        let link = &mut self.peers[filling.via];
        let rail = &mut self.rails[link.rail()];
        // What is not marked yet is in flight all the same.
        match rail.admit(Way::Out, job, bytes, Some((filling.via.peer, link.unmarked + filling.tight + bytes)), now) {
            Admission::Open => true,
            Admission::Full(_) => false,
            Admission::Stalled => {
                link.parked = true;
                false
            }
        }
    }

    /// Asks to be told of the packet's arrival, if it has loose bytes to follow or ends a batch of tight ones.
    pub(super) fn mark(&mut self, filling: &mut Filling<'_>) {
        let mut tight = 0;
        if filling.tight > 0 {
            let (now, peer) = (self.time_of(filling), filling.via.peer);
            let link = &mut self.peers[filling.via];
            let window = self.rails[link.rail()].window(Way::Out);
            link.unmarked += filling.tight;
            if link.unmarked >= window.batch(peer) {
                tight = std::mem::take(&mut link.unmarked);
                window.put(peer, tight, now);
            }
        }
        if tight + filling.loose > 0 {
            Record::from(Mark { tight: tight as u32, loose: filling.loose as u32 }).write(&mut filling.packet.head);
            filling.packet.needs_answer = true;
        }
    }

    /// Bytes have arrived. More than are in flight count as all of them.
    pub(super) fn handle_seen(&mut self, via: Via, tight: usize, loose: usize) {
        let (now, link) = (self.now(), &mut self.peers[via]);
        if tight > 0 {
            self.rails[link.rail()].window(Way::Out).take(via.peer, tight, now);
        }
        link.loose = link.loose.saturating_sub(loose);
        link.leaving_since = now.saturating_sub((2e9 * link.gauge.latency()) as Time);
        if std::mem::take(&mut link.parked) || self.peers[via.peer as usize].links.are_several() {
            self.reconsider(via.peer);
            self.refresh_links(via.peer);
        }
    }
}
