//! The part of a rendezvous that moves bytes straight from buffer to buffer.
//!
//! The receiver exposes its buffer on each link, and the sender *pushes* what it is granted. Where processors do the
//! copying, the receiver also *pulls* the upper half, from the top down. Whatever a driver refuses goes in frames
//! instead.

use std::ops::Range;

use stratos_drivers::{Direction, Lane, RegionCopy, RegionKey};
use stratos_strategies::SMALL_MESSAGE;

use super::inbound::{Inbound, Transfer};
use super::link::Via;
use super::outbound::wire_id;
use super::rail::Way;
use super::window::Admission;
use super::wire::{self, Pulled, Pushed, Region, Violation};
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
    pub via: Via,
    owner: Owner,
    offset: usize,
    len: usize,
    followed: Followed,
    started: bool,
}

/// A slice's bytes, as its sender counts them while they are in flight: in the rail's window, on the link, or not at
/// all.
#[derive(Clone, Copy, Default)]
pub(super) struct Followed {
    pub tight: usize,
    pub loose: usize,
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
    pub fn poll_region_op(&mut self) -> Option<(Via, RegionOp)> {
        self.region_ops.pop_front()
    }

    pub(super) fn expose(&mut self, via: Via, owner: Owner, buffer: *mut u8, len: usize) {
        self.region_ops.push_back((via, RegionOp::Expose { owner, address: buffer.expose_provenance(), len }));
    }

    pub(super) fn revoke(&mut self, via: Via, owner: Owner, key: RegionKey) {
        self.region_ops.push_back((via, RegionOp::Revoke { owner, key }));
    }

    /// A buffer has been exposed on a link, or the driver has refused.
    pub fn handle_exposed(&mut self, via: Via, owner: Owner, key: Option<RegionKey>) {
        match owner {
            Owner::Outbound(id) => {
                self.outbound[id].offer = Offer::Made(key);
                let (exposed, key) = (key.is_some().into(), key.unwrap_or_default());
                self.push_record(via, wire::Offer { id: wire_id(id), exposed, key });
            }
            Owner::Inbound(id) => {
                let Inbound { via: home, wire_id, .. } = self.inbound[id];
                if let Some(key) = key.filter(|_| via != home) {
                    self.push_record(home, Region { id: wire_id, link: via.link, key });
                }
                let transfer = self.inbound[id].matched();
                transfer.keys[usize::from(via.link)] = key;
                transfer.regions_busy -= 1;
                if key.is_none() {
                    (transfer.end, transfer.pull) = (transfer.size, Pull::None);
                }
                if transfer.regions_busy == 0 {
                    self.start_granting(id);
                }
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
                self.inbound[id].matched().regions_busy -= 1;
                self.finish_inbound(id);
            }
        }
    }

    /// The link may be open only at the receiver so far.
    pub(super) fn handle_region(&mut self, peer: PeerId, region: Region) -> Result<(), Violation> {
        let (link, Some(id)) = (wire::read_link(region.link)?, self.find_outbound(peer, region.id)) else {
            return Ok(());
        };
        let outbound = &mut self.outbound[id];
        if outbound.is_granted() || outbound.layout.contiguous().is_none() || outbound.layout.len() <= SMALL_MESSAGE {
            return Err(Violation("it asked for a direct copy that cannot be made"));
        }
        outbound.keys[usize::from(link)] = Some(region.key);
        Ok(())
    }

    fn add_copy(&mut self, copy: CopyInFlight, buffer: Option<*mut u8>, key: RegionKey) {
        let CopyInFlight { via, owner, offset, len, .. } = copy;
        let direction = if let Owner::Outbound(_) = owner { Direction::Push } else { Direction::Pull };
        let local = buffer.expect("a region's buffer is contiguous").wrapping_add(offset);
        let token = self.copies.insert(copy) as u64;
        self.region_ops.push_back((via, RegionOp::Copy(RegionCopy { direction, local, len, key, offset, token })));
    }

    /// Has a slice pushed. The link's main lane is busy until the driver has taken it, or refused.
    pub(super) fn push_slice(
        &mut self,
        via: Via,
        id: OutboundId,
        key: RegionKey,
        bytes: Range<usize>,
        followed: Followed,
    ) {
        let (owner, offset, len) = (Owner::Outbound(id), bytes.start, bytes.len());
        let copy = CopyInFlight { via, owner, offset, len, followed, started: false };
        self.add_copy(copy, self.outbound[id].layout.contiguous(), key);
        if followed.tight > 0 {
            let now = self.now();
            self.rails[self.peers[via].rail()].window(Way::Out).put(via.peer, len, now);
        }
    }

    /// Has a slice pulled, if it is the turn of one. Gives whether it was.
    pub fn poll_pull(&mut self) -> bool {
        (0..self.rails.len()).any(|rail| !self.rails[rail].pulling && self.pull_on(rail))
    }

    fn pull_on(&mut self, rail: usize) -> bool {
        let Some((id, job)) = self.rails[rail].receivers.pick() else { return false };
        let (via, tight) = (self.inbound[id].via, self.inbound_is_tight(&self.inbound[id]));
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
        let (owner, followed) = (Owner::Inbound(id), Followed::default());
        self.add_copy(CopyInFlight { via, owner, offset, len, followed, started: false }, buffer, key);
        self.refresh_inbound(id);
        true
    }

    /// The driver has taken a copy, or has refused it.
    pub fn handle_copy_started(&mut self, token: u64, accepted: bool) {
        self.copies[token as usize].started = true;
        let CopyInFlight { via, owner, offset, len, followed, .. } =
            if accepted { self.copies[token as usize] } else { self.copies.remove(token as usize) };
        let rail = &mut self.rails[self.peers[via].rail()];
        match owner {
            Owner::Outbound(id) => {
                if !accepted {
                    rail.window(Way::Out).forget(via.peer, followed.tight);
                    let link = &mut self.peers[via];
                    link.loose = link.loose.saturating_sub(followed.loose);
                    self.outbound[id].keys[usize::from(via.link)] = None;
                    self.outbound[id].refused.push(offset..offset + len);
                    self.refresh_outbound(id);
                }
                self.free_lane(via, Lane::Main);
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
        let CopyInFlight { via, owner, len, followed, .. } = self.copies.remove(token as usize);
        match owner {
            Owner::Outbound(id) => {
                self.outbound[id].has_pushed = true;
                self.push_record(self.outbound[id].via, Pushed { id: wire_id(id), len: len as u64, link: via.link });
                if followed.tight + followed.loose > 0 {
                    self.handle_seen(via, followed.tight, followed.loose);
                }
                self.handle_moved(id, len);
            }
            Owner::Inbound(id) => {
                if let Pull::From { in_flight, .. } = &mut self.inbound[id].matched().pull {
                    *in_flight -= 1;
                }
                self.finish_pull(id);
                self.time_arrival(via, id, len);
                self.handle_arrived(id, len);
            }
        }
    }

    /// Forgets the operations of a peer whose links are closed, on the one that was on `rail`.
    pub(super) fn drop_region_ops(&mut self, via: Via, rail: usize) {
        self.region_ops.retain(|(of, _)| *of != via);
        self.copies.retain(|_, copy| {
            if copy.via == via && !copy.started && matches!(copy.owner, Owner::Inbound(_)) {
                self.rails[rail].pulling = false;
            }
            copy.via != via
        });
    }

    pub(super) fn handle_pushed(&mut self, peer: PeerId, pushed: Pushed) -> Result<(), Violation> {
        let (id, len) = (self.find_transfer(peer, pushed.id)?, pushed.len as usize);
        let (link, unexposed) = (pushed.link, Violation("it claims to have pushed to a buffer that is not exposed"));
        self.claim(id, len)?.keys[usize::from(wire::read_link(link)?)].ok_or(unexposed)?;
        self.time_arrival(Via { peer, link }, id, len);
        self.handle_arrived(id, len);
        Ok(())
    }

    pub(super) fn handle_offer(&mut self, peer: PeerId, offer: wire::Offer) -> Result<(), Violation> {
        let id = self.find_transfer(peer, offer.id)?;
        let transfer = self.inbound[id].matched();
        if !matches!(transfer.pull, Pull::Asked) || transfer.regions_busy > 0 {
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
        let (via, wire_id, transfer) = (inbound.via, inbound.wire_id, inbound.matched());
        if matches!(transfer.pull, Pull::From { in_flight: 0, .. }) && transfer.left_to_pull() == 0 {
            transfer.pull = Pull::None;
            self.push_record(via, Pulled { id: wire_id });
        }
    }

    pub(super) fn handle_pulled(&mut self, peer: PeerId, id: u64) -> Result<(), Violation> {
        let unasked = Violation("it finished with an offer that was not made");
        let id = self.find_outbound(peer, id).ok_or(unasked)?;
        match self.outbound[id].offer {
            Offer::Made(Some(key)) => {
                self.outbound[id].offer = Offer::Revoking;
                self.revoke(self.outbound[id].via, Owner::Outbound(id), key);
            }
            Offer::Made(None) => self.handle_revoked(Owner::Outbound(id)),
            _ => return Err(unasked),
        }
        Ok(())
    }
}
