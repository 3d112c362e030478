//! The choice among a peer's links.
//!
//! Envelopes take the quickest. A payload has a job on every link, and each rail serves it when that rail has room, so
//! slices follow the rails' real speeds even where the forecasts are wrong. The forecasts settle the end of a message,
//! which should not wait for a slice on a slow link.

use smallvec::SmallVec;
use stratos_drivers::Lane;
use stratos_strategies::{Job, SMALL_MESSAGE};

use super::link::{Control, Links, MAX_LINKS, Via};
use super::rail::Way;
use super::small::Shortcut;
use super::{Core, OutboundId, PeerId, Time};
use crate::Event;

/// The quickest link is the one that would deliver this many bytes first: about what an urgent message waits behind.
const YARDSTICK: f64 = 2.0 * SMALL_MESSAGE as f64;

/// Another link becomes the quickest once it needs at most this part of the time. Trades a little latency against
/// changes for noise, each of which makes messages wait for those that they overtake.
const CLEARLY_QUICKER: f64 = 0.8;

/// A link has this many loose slices in flight, beyond twice its bandwidth × delay. Trades a rail that runs dry while
/// either end is late against bytes that are bound to a link which turns out to be slow.
const LOOSE_SLICES: usize = 4;

/// Where slices are short, it has at least this many seconds' worth, or this many bytes if they are fewer.
const LOOSE_TIME: f64 = 2e-3;
const LOOSE_BYTES: f64 = 256.0 * 1024.0;

/// A link whose bandwidth has not been measured for this long gets two slices at a time of messages this long, whatever
/// its forecast. Trades their delay against the time until a link is found to have recovered.
const STALE_AFTER: Time = 2_000_000_000;
const TRIAL_MESSAGE: usize = 1024 * 1024;

/// A link is timed by the gaps between slices, past the first few. So until some link has been measured, a message
/// shorter than this keeps to one; and a link that has not been measured takes such a message in short slices.
const HARD_TO_TIME: usize = 256 * 1024;
const TIMED_SLICE: usize = 16 * 1024;

/// A shorter message may never give a sample, so it keeps to the links that have been measured, if any have.
const LEAST_TIMED: usize = 64 * 1024;

/// A sample takes a set time, so of links that share messages the fastest is measured last. Until then it is taken to
/// be this many times as fast as the best that has been. If it is in fact slow, it is measured the sooner for that.
const BENEFIT_OF_DOUBT: f64 = 16.0;

/// The most payloads that a peer's links decline at once, but for urgent ones. Each is looked at again on every answer.
const MAX_DECLINED: usize = 256;

/// A link as the end of a message sees it.
#[derive(Clone, Copy)]
struct Outlook {
    link: u8,
    /// Seconds until a byte that it is given now would arrive.
    wait: f64,
    /// Bytes per second.
    bandwidth: f64,
}

/// The time at which the links would finish `bytes` together, each taking what it can deliver by then.
fn common_finish(links: &mut [Outlook], bytes: f64) -> f64 {
    links.sort_by(|a, b| a.wait.total_cmp(&b.wait));
    let (mut bandwidth, mut total, mut finish) = (0.0, bytes, f64::INFINITY);
    for link in links.iter() {
        if link.wait < finish {
            bandwidth += link.bandwidth;
            total += link.wait * link.bandwidth;
            finish = total / bandwidth;
        }
    }
    finish
}

impl Links {
    fn best_measured(&self) -> Option<f64> {
        self.open().filter_map(|(_, link)| link.gauge.measured_bandwidth()).max_by(f64::total_cmp)
    }

    /// The bandwidth by which a link is given its part of a message.
    fn hoped_bandwidth(&self, link: u8) -> f64 {
        let gauge = &self[link].gauge;
        let hope = || self.best_measured().map_or(gauge.bandwidth(), |best| BENEFIT_OF_DOUBT * best);
        gauge.measured_bandwidth().unwrap_or_else(hope)
    }
}

impl Core {
    /// Whether a further link to `via.peer` may open, with that number and on that rail.
    pub fn has_room_for(&self, via: Via, rail: usize) -> bool {
        let state = &self.peers[via.peer as usize];
        state.is_linked() && state.links.open().all(|(link, other)| link != via.link && other.rail() != rail)
    }

    /// A link has passed its handshake.
    pub fn handle_link_open(&mut self, via: Via, rail: usize, has_regions: bool) {
        let (peer, profile) = (via.peer, &self.rails[rail].profile);
        let state = &mut self.peers[peer as usize];
        let link = state.links.add(via.link, &self.strategy);
        (link.rail, link.name, link.has_regions) = (Some(rail), self.rails[rail].name, has_regions);
        link.gauge.guess(profile);
        state.shortcut = match profile.inline {
            _ if via.link > 0 || self.closing => Shortcut::None,
            true => Shortcut::Lane,
            false => Shortcut::Packet,
        };
        state.highest = state.highest.max(self.rails[rail].highest);
        self.open_links += 1;
        if via.link == 0 {
            (state.eager_limit, state.long_eager) = (profile.eager_limit, profile.long_eager.clone());
            self.linked_peers += 1;
            self.arrivals += 1;
            if self.flows.ceiling().is_open() {
                self.push_control(via, Lane::Express, Control::Announce);
            }
            self.publish(Event::Joined { peer: self.peer_handle(peer) });
        } else {
            self.take_up_further_link(peer, rail);
        }
        for stream in 0..self.peers[peer as usize].streams.len() {
            self.refresh_stream(peer, stream as u32);
        }
        self.refresh_links(peer);
    }

    fn take_up_further_link(&mut self, peer: PeerId, rail: usize) {
        let state = &mut self.peers[peer as usize];
        state.sizes.forget();
        let count = state.links.open().count();
        for (_, link) in state.links.open() {
            self.rails[link.rail()].window(Way::In).widen(peer, count);
        }
        if state.ceiling.standing() > self.rails[rail].highest {
            self.find_highest(rail);
        }
        let sends: Vec<_> = self.outbound.iter().filter(|(_, each)| each.via.peer == peer).map(|(id, _)| id).collect();
        for id in sends {
            match self.flows[self.outbound[id].flow].rail() {
                Some(_) => self.reclassify_outbound(id),
                None => self.refresh_outbound(id),
            }
        }
        for id in self.peers[peer as usize].inbound.values().copied().collect::<Vec<_>>() {
            if self.inbound[id].transfer().is_some_and(|transfer| self.flows[transfer.flow].rail().is_some()) {
                self.reclassify_inbound(id);
            }
        }
        self.ping_links(peer);
    }

    /// Takes up new forecasts for a peer's links.
    pub(super) fn choose_quickest(&mut self, peer: PeerId) {
        let state = &mut self.peers[peer as usize];
        // A guess is not held against a measurement.
        let best_measured = state.links.best_measured();
        let time = |link: u8| {
            let gauge = &state.links[link].gauge;
            gauge.latency() + YARDSTICK / gauge.measured_bandwidth().or(best_measured).unwrap_or(gauge.bandwidth())
        };
        let known = state.links.open().filter(|(_, link)| link.gauge.knows_latency()).map(|(link, _)| link);
        let best = known.min_by(|&a, &b| time(a).total_cmp(&time(b)));
        let present = &state.links[state.quickest].gauge;
        if let Some(best) =
            best.filter(|&best| present.knows_latency() && time(best) <= CLEARLY_QUICKER * time(state.quickest))
        {
            state.quickest = best;
        }
    }

    /// Whether a link may be given another loose slice before it hears of earlier ones.
    pub(super) fn has_room_for_loose(&self, via: Via, slice: usize) -> bool {
        let link = &self.peers[via];
        let round_trip = link.gauge.bandwidth() * 2.0 * link.gauge.latency();
        let least = LOOSE_BYTES.min(LOOSE_TIME * link.gauge.bandwidth());
        (link.loose as f64) < 2.0 * round_trip + least.max((LOOSE_SLICES * slice) as f64)
    }

    /// The bytes in flight that a slice on this link would follow.
    pub(super) fn bytes_ahead(&self, via: Via) -> usize {
        let link = &self.peers[via];
        link.loose + link.unmarked + self.rails[link.rail()].windows[Way::Out as usize].in_flight()
    }

    fn outlook(&self, via: Via, now: Time) -> Outlook {
        let (link, ahead) = (&self.peers[via], self.bytes_ahead(via));
        let (latency, bandwidth) =
            (link.gauge.latency(), self.peers[via.peer as usize].links.hoped_bandwidth(via.link));
        let to_leave = ahead as f64 / bandwidth - now.saturating_sub(link.leaving_since) as f64 * 1e-9;
        // Bytes that are overdue are expected to take as long again.
        let overdue = if link.loose > 0 { -to_leave - 2.0 * latency } else { 0.0 };
        Outlook { link: via.link, wait: latency + to_leave.max(overdue).max(0.0), bandwidth }
    }

    /// How much of a payload a link should take now, if it would take `slice`; or `None`, to leave it to the others.
    pub(super) fn part_for(&self, via: Via, id: OutboundId, job: &Job, slice: usize, now: Time) -> Option<usize> {
        let (state, outbound) = (&self.peers[via.peer as usize], &self.outbound[id]);
        let (links, left, urgent) = (&state.links, outbound.left(), job.class.is_urgent());
        let (link, is_short) = (&links[via.link], outbound.layout.len() < HARD_TO_TIME);
        let slice = if is_short && link.gauge.measured_at.is_none() { slice.min(TIMED_SLICE) } else { slice };
        if state.declined.len() >= MAX_DECLINED && !urgent {
            return Some(slice);
        } else if is_short && links.best_measured().is_none() && outbound.is_offered(links, outbound.via.link) {
            return (via == outbound.via).then_some(slice);
        }
        let offered = || links.numbers().filter(|&link| outbound.is_offered(links, link));
        let is_known = |link: u8| links[link].gauge.measured_at.is_some();
        let keeps_to_known = (outbound.layout.len() < LEAST_TIMED || outbound.is_capped()) && offered().any(is_known);
        if keeps_to_known && !is_known(via.link) {
            return None;
        }
        let takers = offered().filter(|&link| !keeps_to_known || is_known(link));
        let mut outlooks: SmallVec<[_; MAX_LINKS]> =
            takers.map(|link| self.outlook(Via { link, ..via }, now)).collect();
        // What one link holds back the others have to send, so all the work that waits counts, unless this overtakes
        // it.
        let finish = common_finish(&mut outlooks, if urgent { left } else { left.max(state.unassigned) } as f64);
        let part = |of: &Outlook| (finish - of.wait) * of.bandwidth;
        let own = outlooks.iter().find(|of| of.link == via.link).map_or(0.0, part);
        // A part shorter than a tight slice is not worth a frame of its own.
        let least = self.rails[link.rail()].windows[Way::Out as usize].slice();
        if own >= least as f64 || outlooks.iter().all(|other| other.link == via.link || part(other) <= own) {
            let own = least.max(own as usize);
            return Some(slice.min(if left < own.saturating_add(least) { left } else { own }));
        }
        let is_stale = link.gauge.measured_at.is_none_or(|then| now > then + STALE_AFTER);
        (is_stale && !urgent && left >= TRIAL_MESSAGE && link.loose < 2 * slice).then_some(slice)
    }

    /// Brings a payload's part of its peer's unassigned bytes up to date.
    pub(super) fn count_unassigned(&mut self, id: OutboundId) {
        let outbound = &mut self.outbound[id];
        let state = &mut self.peers[outbound.via.peer as usize];
        let is_free = state.links.are_several() && outbound.pin().is_none() && !outbound.is_capped();
        let left = if is_free { outbound.left() } else { 0 };
        state.unassigned = state.unassigned - std::mem::replace(&mut outbound.unassigned, left) + left;
    }

    /// A link leaves the rest of a payload to the others.
    pub(super) fn decline(&mut self, via: Via, id: OutboundId) {
        let declined = &mut self.outbound[id].declined;
        if !declined.contains(&true) {
            self.peers[via.peer as usize].declined.push(id);
        }
        declined[usize::from(via.link)] = true;
        self.refresh_outbound(id);
    }

    /// Lets a peer's links think again about the payloads that they have left to others.
    pub(super) fn reconsider(&mut self, peer: PeerId) {
        while let Some(id) = self.peers[peer as usize].declined.pop() {
            self.outbound[id].declined = [false; MAX_LINKS];
            self.refresh_outbound(id);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[ntest::timeout(10_000)]
    fn a_link_joins_in_only_if_it_can_deliver_before_the_others_finish() {
        let link = |wait, bandwidth| Outlook { link: 0, wait, bandwidth };
        let finish = |bytes| common_finish(&mut [link(5.0, 1.0), link(1.0, 3.0)], bytes);
        assert_eq!([finish(6.0), finish(12.0), finish(16.0)], [3.0, 5.0, 6.0]);
    }
}
