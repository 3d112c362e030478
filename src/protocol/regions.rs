//! The part of a rendezvous that moves bytes straight from buffer to buffer.
//!
//! The receiver exposes its buffer, and the sender *pushes* what it is granted. Where processors do the copying, the
//! receiver also *pulls* the upper half, from the top down. Whatever a driver refuses goes in frames instead.

use stratos_drivers::{Direction, Lane, RegionCopy, RegionKey};

use super::inbound::Transfer;
use super::outbound::wire_id;
use super::rail::Way;
use super::window::Admission;
use super::wire::{self, Pulled, Pushed, Violation};
use super::{Core, InboundId, OutboundId, PeerId};

/// The rendezvous that an operation is for.
#[derive(Clone, Copy)]
pub(crate) enum Owner {
    Outbound(OutboundId),
    Inbound(InboundId),
}

/// Something for the engine to ask of a link's regions. The buffers stay lent until the core has the answer.
#[derive(Clone, Copy)]
pub(crate) enum RegionOp {
    /// Answered by `handle_exposed`.
    Expose { owner: Owner, address: usize, len: usize },
    /// Answered by `handle_revoked`.
    Revoke { owner: Owner, key: RegionKey },
    /// Answered by `handle_copy_started` and, if it did, `handle_copy_finished`.
    Copy(RegionCopy),
}

#[derive(Clone, Copy)]
pub(super) struct CopyInFlight {
    pub peer: PeerId,
    owner: Owner,
    len: usize,
    /// It is in the sender's window.
    tight: bool,
    started: bool,
}

/// The sender's region, from which the receiver pulls.
#[derive(Clone, Copy)]
pub(super) enum Offer {
    None,
    Exposing,
    /// With no key if the driver refused.
    Made(Option<RegionKey>),
    Revoking,
}

impl Offer {
    pub fn is_open(self) -> bool {
        !matches!(self, Offer::None)
    }
}

/// The receiver's side of an [`Offer`].
#[derive(Clone, Copy)]
pub(super) enum Pull {
    None,
    Asked,
    /// The bytes from `low` up have been taken in hand, and `in_flight` copies of them are unfinished.
    From {
        key: RegionKey,
        low: usize,
        in_flight: usize,
    },
}

impl Transfer {
    pub fn left_to_pull(&self) -> usize {
        if let Pull::From { low, .. } = self.pull { low - self.end } else { 0 }
    }
}

impl Core {
    #[inline]
    pub fn poll_region_op(&mut self) -> Option<(PeerId, RegionOp)> {
        self.region_ops.pop_front()
    }

    pub(super) fn expose(&mut self, peer: PeerId, owner: Owner, buffer: *mut u8, len: usize) {
        self.region_ops.push_back((peer, RegionOp::Expose { owner, address: buffer.expose_provenance(), len }));
    }

    pub(super) fn revoke(&mut self, peer: PeerId, owner: Owner, key: RegionKey) {
        self.region_ops.push_back((peer, RegionOp::Revoke { owner, key }));
    }

    /// A buffer has been exposed, or the driver has refused.
    pub fn handle_exposed(&mut self, peer: PeerId, owner: Owner, key: Option<RegionKey>) {
        match owner {
            Owner::Outbound(id) => {
                self.outbound[id].offer = Offer::Made(key);
                let (exposed, key) = (key.is_some().into(), key.unwrap_or_default());
                self.push_record(peer, wire::Offer { id: wire_id(id), exposed, key });
            }
            Owner::Inbound(id) => {
                let transfer = self.inbound[id].matched();
                (transfer.key, transfer.region_busy) = (key, false);
                if key.is_none() {
                    (transfer.end, transfer.pull) = (transfer.size, Pull::None);
                }
                self.start_granting(id);
            }
        }
    }

    pub fn handle_revoked(&mut self, owner: Owner) {
        match owner {
            Owner::Outbound(id) => {
                self.outbound[id].offer = Offer::None;
                self.finish_outbound(id);
            }
            Owner::Inbound(id) => {
                self.inbound[id].matched().region_busy = false;
                self.finish_inbound(id);
            }
        }
    }

    fn add_copy(&mut self, copy: CopyInFlight, buffer: Option<*mut u8>, key: RegionKey, offset: usize) {
        let direction = if let Owner::Outbound(_) = copy.owner { Direction::Push } else { Direction::Pull };
        let local = buffer.expect("a region's buffer is contiguous").wrapping_add(offset);
        let token = self.copies.insert(copy) as u64;
        let op = RegionOp::Copy(RegionCopy { direction, local, len: copy.len, key, offset, token });
        self.region_ops.push_back((copy.peer, op));
    }

    /// Has a slice pushed. The main lane is busy until the driver has taken it, or refused.
    pub(super) fn push_slice(&mut self, id: OutboundId, offset: usize, len: usize, tight: bool) {
        let outbound = &self.outbound[id];
        let (peer, key) = (outbound.peer, outbound.key.expect("the receiver has a region"));
        let copy = CopyInFlight { peer, owner: Owner::Outbound(id), len, tight, started: false };
        self.add_copy(copy, outbound.layout.contiguous(), key, offset);
        if tight {
            let now = self.now();
            self.rails[self.peers[peer as usize].link.rail()].window(Way::Out).put(peer, len, now);
        }
    }

    /// Has a slice pulled, if it is the turn of one. Gives whether it was.
    pub fn poll_pull(&mut self) -> bool {
        (0..self.rails.len()).any(|rail| !self.rails[rail].pulling && self.pull_on(rail))
    }

    fn pull_on(&mut self, rail: usize) -> bool {
        let Some((id, job)) = self.rails[rail].receivers.pick() else { return false };
        let (peer, tight) = (self.inbound[id].peer, self.inbound_is_tight(&self.inbound[id]));
        let (now, rail, transfer) = (self.now(), &mut self.rails[rail], self.inbound[id].matched());
        let len = transfer.left_to_pull().min(rail.slice(Way::In, tight, true));
        let Pull::From { key, low, in_flight } = &mut transfer.pull else { return false };
        rail.retry_at[Way::In as usize] = None;
        if tight && rail.admit(Way::In, &job, len, None, now) != Admission::Open {
            return false;
        }
        *low -= len;
        *in_flight += 1;
        rail.pulling = true;
        rail.receivers.charge(&job, len);
        let (key, offset, buffer) = (*key, *low, transfer.layout.contiguous());
        self.add_copy(
            CopyInFlight { peer, owner: Owner::Inbound(id), len, tight: false, started: false },
            buffer,
            key,
            offset,
        );
        self.refresh_inbound(id);
        true
    }

    /// The driver has taken a copy, or has refused it.
    pub fn handle_copy_started(&mut self, token: u64, accepted: bool) {
        self.copies[token as usize].started = true;
        let CopyInFlight { peer, owner, len, tight, .. } =
            if accepted { self.copies[token as usize] } else { self.copies.remove(token as usize) };
        let rail = &mut self.rails[self.peers[peer as usize].link.rail()];
        match owner {
            Owner::Outbound(id) => {
                if !accepted {
                    rail.window(Way::Out).forget(peer, if tight { len } else { 0 });
                    // The lane has been busy since, so this slice is the last that was started.
                    (self.outbound[id].key, self.outbound[id].started) = (None, self.outbound[id].started - len);
                    self.refresh_outbound(id);
                }
                self.free_lane(peer, Lane::Main);
            }
            Owner::Inbound(id) => {
                rail.pulling = false;
                if let (Pull::From { low, in_flight, .. }, false) = (&mut self.inbound[id].matched().pull, accepted) {
                    *low += len;
                    *in_flight -= 1;
                    self.leave_rest_to_sender(id);
                }
            }
        }
    }

    pub fn handle_copy_finished(&mut self, token: u64) {
        let CopyInFlight { peer, owner, len, tight, .. } = self.copies.remove(token as usize);
        match owner {
            Owner::Outbound(id) => {
                self.outbound[id].has_pushed = true;
                self.push_record(peer, Pushed { id: wire_id(id), len: len as u64 });
                if tight {
                    self.handle_seen(peer, len);
                }
                self.handle_moved(id, len);
            }
            Owner::Inbound(id) => {
                if let Pull::From { in_flight, .. } = &mut self.inbound[id].matched().pull {
                    *in_flight -= 1;
                }
                self.finish_pull(id);
                self.handle_arrived(id, len);
            }
        }
    }

    /// Forgets the operations of a peer whose link is closed.
    pub(super) fn drop_region_ops(&mut self, peer: PeerId, rail: usize) {
        self.region_ops.retain(|(of, _)| *of != peer);
        self.copies.retain(|_, copy| {
            if copy.peer == peer && !copy.started && matches!(copy.owner, Owner::Inbound(_)) {
                self.rails[rail].pulling = false;
            }
            copy.peer != peer
        });
    }

    pub(super) fn handle_pushed(&mut self, peer: PeerId, pushed: Pushed) -> Result<(), Violation> {
        let (id, len) = (self.find_transfer(peer, pushed.id)?, pushed.len as usize);
        self.claim(id, len)?.key.ok_or(Violation("it claims to have pushed to a buffer that is not exposed"))?;
        self.handle_arrived(id, len);
        Ok(())
    }

    pub(super) fn handle_offer(&mut self, peer: PeerId, offer: wire::Offer) -> Result<(), Violation> {
        let id = self.find_transfer(peer, offer.id)?;
        let transfer = self.inbound[id].matched();
        if !matches!(transfer.pull, Pull::Asked) || transfer.region_busy {
            return Err(Violation("it made an offer that was not asked for"));
        }
        transfer.pull = Pull::From { key: offer.key, low: transfer.size, in_flight: 0 };
        // A sender that has since been capped can pace only what it moves itself.
        if offer.exposed == 0 || self.inbound[id].theirs.capped {
            self.leave_rest_to_sender(id);
        }
        self.refresh_inbound(id);
        Ok(())
    }

    /// Gives up pulling. The wider grant goes ahead of the news, so the sender does not think that it has finished.
    pub(super) fn leave_rest_to_sender(&mut self, id: InboundId) {
        let transfer = self.inbound[id].matched();
        transfer.end += transfer.left_to_pull();
        self.grant_all(id);
        self.finish_pull(id);
    }

    fn finish_pull(&mut self, id: InboundId) {
        let inbound = &mut self.inbound[id];
        let (peer, wire_id, transfer) = (inbound.peer, inbound.wire_id, inbound.matched());
        if matches!(transfer.pull, Pull::From { in_flight: 0, .. }) && transfer.left_to_pull() == 0 {
            transfer.pull = Pull::None;
            self.push_record(peer, Pulled { id: wire_id });
        }
    }

    pub(super) fn handle_pulled(&mut self, peer: PeerId, id: u64) -> Result<(), Violation> {
        let unasked = Violation("it finished with an offer that was not made");
        let id = self.find_outbound(peer, id).ok_or(unasked)?;
        match self.outbound[id].offer {
            Offer::Made(Some(key)) => {
                self.outbound[id].offer = Offer::Revoking;
                self.revoke(peer, Owner::Outbound(id), key);
            }
            Offer::Made(None) => self.handle_revoked(Owner::Outbound(id)),
            _ => return Err(unasked),
        }
        Ok(())
    }
}
