//! Granting a matched rendezvous: whole if it is loose, and else in batches out of its rail's window.

use bytemuck::Zeroable;
use stratos_strategies::{Job, SMALL_MESSAGE};

use super::flows::Paced;
use super::inbound::Inbound;
use super::rail::Way;
use super::regions::Pull;
use super::window::Admission;
use super::wire::{Grant, WireTerms, flag, pin_flags};
use super::{Core, InboundId, PeerId, Time};

impl Core {
    /// Grants the sender's part at once if nothing could go ahead of it, and otherwise puts it in line.
    pub(super) fn start_granting(&mut self, id: InboundId) {
        let inbound = &self.inbound[id];
        let transfer = inbound.transfer().expect("the rendezvous is matched");
        let express = inbound.class().is_urgent() && transfer.size <= SMALL_MESSAGE && !inbound.is_capped_here();
        if transfer.size == 0 || express || !matches!(transfer.pull, Pull::None) || !self.inbound_is_tight(inbound) {
            self.grant_all(id);
            self.finish_inbound(id);
        } else {
            self.refresh_inbound(id);
        }
    }

    pub(super) fn grant_all(&mut self, id: InboundId) {
        let transfer = self.inbound[id].matched();
        transfer.granted = transfer.end;
        self.send_grant(id);
        self.refresh_inbound(id);
    }

    pub(super) fn send_grant(&mut self, id: InboundId) {
        let inbound = &mut self.inbound[id];
        let (via, wire_id, transfer) = (inbound.via, inbound.wire_id, inbound.matched());
        let key = transfer.keys[usize::from(via.link)];
        let grant = Grant {
            id: wire_id,
            upto: transfer.granted as u64,
            end: transfer.end as u64,
            flags: flag(Grant::HAS_KEY, key.is_some())
                | flag(Grant::HAS_TERMS, transfer.ours.is_some())
                | flag(Grant::PULLS, matches!(transfer.pull, Pull::Asked))
                | pin_flags(transfer.pin),
            key: key.unwrap_or_default(),
            terms: transfer.ours.map_or(WireTerms::zeroed(), Into::into),
        };
        self.push_record(via, grant);
    }

    /// Brings a transfer's job up to date: it grants until all is granted, and then pulls.
    pub(super) fn refresh_inbound(&mut self, id: InboundId) {
        let inbound = &self.inbound[id];
        let (rail, Some(transfer)) = (self.peers[inbound.via].rail(), inbound.transfer()) else {
            return;
        };
        let step = match transfer.end - transfer.granted {
            0 => transfer.left_to_pull().min(self.rails[rail].slice(Way::In, self.inbound_is_tight(inbound), true)),
            left => left.min(self.rails[rail].windows[Way::In as usize].batch(inbound.via.peer)),
        };
        let account = u64::from(inbound.via.peer) << 32 | u64::from(inbound.label);
        let job = Job { class: inbound.class(), account, order: inbound.order, step: step as u32 };
        let ready = step > 0 && !transfer.held && transfer.regions_busy == 0;
        self.rails[rail].receivers.update(id, &mut self.inbound[id].matched().placed, ready.then_some(job));
    }

    pub(super) fn resume_inbound(&mut self, id: InboundId) {
        if let Some(inbound) = self.inbound.get_mut(id) {
            inbound.matched().held = false;
            self.refresh_inbound(id);
        }
    }

    /// Makes grants out of a rail's window, in the scheduler's order.
    pub(super) fn grant_on(&mut self, rail: usize) {
        let now = self.now();
        while let Some((id, job)) = self.rails[rail].receivers.pick() {
            let transfer = self.inbound[id].matched();
            // It is the turn of a pull, which may have a timer of its own.
            if transfer.granted == transfer.end {
                break;
            }
            self.rails[rail].retry_at[Way::In as usize] = None;
            if !self.grant_step(rail, id, &job, now) {
                break;
            }
        }
    }

    /// Grants a batch, or sets the transfer aside. Gives false if it has to wait where it is.
    fn grant_step(&mut self, rail: usize, id: InboundId, job: &Job, now: Time) -> bool {
        if !self.inbound_is_tight(&self.inbound[id]) {
            self.grant_all(id);
            self.resume_stalled(self.inbound[id].via.peer);
            return true;
        }
        let (inbound, rail) = (&mut self.inbound[id], &mut self.rails[rail]);
        // A sender that paces itself would sit on its part of the window. Its own window bounds it instead.
        let (peer, counts) = (inbound.via.peer, !inbound.theirs.capped);
        let whole = !counts && !inbound.is_capped_here();
        let transfer = inbound.matched();
        let bytes = if whole {
            transfer.end - transfer.granted
        } else {
            (job.step as usize).min(transfer.end - transfer.granted)
        };
        let paced = self.flows.hold_back(transfer.flow, Way::In, job, Paced::Inbound(id), now);
        match (!paced).then(|| rail.admit(Way::In, job, job.step as usize, counts.then_some((peer, bytes)), now)) {
            None => transfer.held = true,
            Some(Admission::Stalled) => {
                transfer.held = true;
                self.peers[peer as usize].stalled.push(id, job);
            }
            Some(Admission::Full(_)) => return false,
            Some(Admission::Open) => {
                rail.receivers.charge(job, job.step as usize);
                self.flows[transfer.flow].pace(Way::In, bytes, now);
                transfer.granted += bytes;
                if counts {
                    transfer.counted += bytes;
                    rail.window(Way::In).put(peer, bytes, now);
                }
                let is_granted = transfer.granted == transfer.end;
                self.send_grant(id);
                if is_granted {
                    self.resume_stalled(peer);
                }
            }
        }
        self.refresh_inbound(id);
        true
    }

    pub(super) fn resume_stalled(&mut self, peer: PeerId) {
        if self.peers[peer as usize].stalled.is_empty() {
            return;
        }
        let mut stalled = std::mem::take(&mut self.peers[peer as usize].stalled);
        stalled.resume_heads(|id| {
            self.resume_inbound(id);
            self.inbound.get(id).and_then(Inbound::transfer).is_some_and(|transfer| transfer.granted < transfer.end)
        });
        self.peers[peer as usize].stalled = stalled;
    }
}
