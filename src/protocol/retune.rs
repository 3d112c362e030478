//! Opening, changing and closing a flow's QoS, with messages under way.

use stratos_drivers::Lane;
use stratos_pioman::Grade;

use super::ceiling::Ceiling;
use super::flows::{FlowState, Paced, Settings, check_qos};
use super::link::{Control, Via};
use super::peer::PeerState;
use super::{Core, FlowId, PeerId, Way};
use crate::setup::Communicator;
use crate::{Qos, Result};

impl Core {
    /// Adds a handle to the flow of this label, and gives the flow this QoS.
    pub fn open_flow(&mut self, label: u32, qos: &Qos) -> Result<FlowId> {
        self.check_new_qos(qos)?;
        let flow = self.flows.acquire(label)?;
        self.flows[flow].asked.qos = qos.clone();
        self.tune(flow);
        Ok(flow)
    }

    pub fn set_qos(&mut self, flow: FlowId, qos: &Qos) -> Result<()> {
        self.check_new_qos(qos)?;
        self.flows[flow].asked.qos = qos.clone();
        self.tune(flow);
        Ok(())
    }

    pub fn set_communicator(&mut self, flow: FlowId, communicator: Communicator) {
        self.flows[flow].asked.communicator = Some(communicator);
        self.tune(flow);
    }

    fn check_new_qos(&self, qos: &Qos) -> Result<()> {
        self.check_open(None)?;
        check_qos(qos, &self.strategy, self.usable_rails())
    }

    /// Gives a flow the QoS that the program has asked for, with what the settings file changes in it.
    fn tune(&mut self, flow: FlowId) {
        let FlowState { label, asked, .. } = &self.flows[flow];
        let qos = self.overrides.apply(asked.qos.clone(), *label, asked.communicator.as_ref());
        let settings = Settings::new(&qos, &self.strategy, self.usable_rails()).expect("each part has been checked");
        self.observe_flow(flow, &qos);
        self.apply(flow, settings);
    }

    pub fn grade_of(&self, flow: FlowId) -> Grade {
        self.flows[flow].grade()
    }

    pub fn retain_flow(&mut self, flow: FlowId) {
        self.flows[flow].users += 1;
    }

    #[inline]
    pub fn release_flow(&mut self, flow: FlowId) {
        self.flows[flow].users -= 1;
        if self.flows[flow].users == 0 {
            self.close_flow(flow);
        }
    }

    #[cold]
    fn close_flow(&mut self, flow: FlowId) {
        let (before, mut freed) = (self.flows.ceiling(), Vec::new());
        self.flows.remove(flow, &mut freed);
        self.announce_change(before);
        freed.into_iter().for_each(|job| self.resume(job));
    }

    fn apply(&mut self, flow: FlowId, settings: Settings) {
        let (before, now, mut freed) = (self.flows.ceiling(), self.now(), Vec::new());
        if !self.flows.set(flow, settings, &self.strategy, now, &mut freed) {
            return;
        }
        self.announce_change(before);
        freed.into_iter().for_each(|job| self.resume(job));
        // A flow whose only user is the caller's handle has no messages under way.
        if self.flows[flow].users == 1 {
            return;
        }
        for peer in 0..self.peers.len() as PeerId {
            self.reclassify_queued(peer, flow);
        }
        let sends: Vec<_> = self.outbound.iter().filter(|(_, each)| each.flow == flow).map(|(id, _)| id).collect();
        sends.into_iter().for_each(|id| self.reclassify_outbound(id));
        let receives: Vec<_> = self.inbound.iter().filter(|(_, each)| each.is_for(flow)).map(|(id, _)| id).collect();
        receives.into_iter().for_each(|id| self.reclassify_inbound(id));
    }

    /// Tells every peer if the ceiling is no longer what it was.
    pub(super) fn announce_change(&mut self, before: Ceiling) {
        if self.flows.ceiling() == before {
            return;
        }
        for peer in 0..self.peers.len() as PeerId {
            if self.peers[peer as usize].is_linked() {
                self.push_control(Via::first(peer), Lane::Express, Control::Announce);
            }
        }
    }

    /// Takes in a linked peer's ceiling.
    pub(super) fn handle_ceiling(&mut self, peer: PeerId, ceiling: Ceiling) {
        let (old, new) =
            (std::mem::replace(&mut self.peers[peer as usize].ceiling, ceiling).standing(), ceiling.standing());
        for link in self.peers[peer as usize].links.numbers() {
            let Some(rail) = self.peers[Via { peer, link }].rail else { continue };
            let highest = self.rails[rail].highest;
            if new > highest || (old == highest && new != old) {
                self.find_highest(rail);
            }
        }
        self.tell_if_outranked(peer);
    }

    /// Works out anew the highest ceiling on a rail, and tells its peers.
    pub(super) fn find_highest(&mut self, rail: usize) {
        let on_rail = |state: &PeerState| state.links.open().any(|(_, link)| link.rail() == rail);
        self.rails[rail].highest =
            self.peers.iter().filter(|state| on_rail(state)).filter_map(|state| state.ceiling.standing()).max();
        for state in self.peers.iter_mut().filter(|state| on_rail(state)) {
            state.highest = state.links.open().filter_map(|(_, link)| self.rails[link.rail()].highest).max();
        }
        (0..self.peers.len() as PeerId).for_each(|peer| self.tell_if_outranked(peer));
    }

    /// A peer that takes itself for the highest would send long messages past this end's grants.
    fn tell_if_outranked(&mut self, peer: PeerId) {
        let state = &mut self.peers[peer as usize];
        let is_outranked = state.ceiling.is_open() && state.ceiling.standing() < state.highest;
        if std::mem::replace(&mut state.outranked[Way::In as usize], is_outranked) != is_outranked && !state.mute {
            self.push_control(Via::first(peer), Lane::Express, Control::Announce);
        }
    }

    /// Puts back in its scheduler a job that a rate cap held, if it still exists.
    pub(super) fn resume(&mut self, job: Paced) {
        match job {
            Paced::Envelopes(peer, stream) => {
                if let Some(state) = self.peers[peer as usize].streams.get_mut(stream as usize) {
                    state.paced = false;
                    self.refresh_stream(peer, stream);
                    self.refresh_links(peer);
                }
            }
            Paced::Outbound(id) => {
                if let Some(outbound) = self.outbound.get_mut(id) {
                    outbound.paced = false;
                    let peer = outbound.via.peer;
                    self.refresh_outbound(id);
                    self.refresh_links(peer);
                }
            }
            Paced::Inbound(id) => self.resume_inbound(id),
        }
    }
}
