//! A link's latency and bandwidth, at the end that sends.

use stratos_drivers::{Lane, Profile};

use stratos_strategies::SMALL_MESSAGE;

use super::series::Series;
use crate::protocol::link::{Control, Via};
use crate::protocol::rail::Way;
use crate::protocol::wire::{MALFORMED, Ping, Pong, Rate, Record, Violation};
use crate::protocol::{Core, PeerId, Time};

/// The least time between a link's pings. Trades an answer's system calls against how fresh the latency is.
const PING_EVERY: Time = 5_000_000;

/// A sample of latency is the least of this many trips, since a peer that is busy answers late.
const TRIPS: usize = 4;

/// Reports beyond these many bytes per second count as these, which keeps all that follows from them in range.
const RATES: std::ops::RangeInclusive<f64> = 1e3..=1e12;

/// The most time that a loose slice should take on a network, in seconds. Trades system calls against how evenly
/// several links end a message. Besides, a software shaper cuts a long slice into packets with a timer each, at a cost
/// in CPU that makes one such link unsteady and two no faster than one.
const LOOSE_SLICE_TIME: f64 = 100e-6;

#[derive(Default)]
pub(in crate::protocol) struct Gauge {
    /// Seconds, one way.
    pub(super) latency: Series,
    /// Bytes per second.
    pub(super) bandwidth: Series,
    pub measured_at: Option<Time>,
    /// The latest round trips, the last first, of which `answers` are real.
    trips: [Time; TRIPS],
    answers: usize,
    ping: Pinging,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Pinging {
    #[default]
    Never,
    Queued,
    Since(Time),
    AnsweredAt(Time),
}

impl Gauge {
    /// Counts on a driver's figures until the link has been measured.
    pub fn guess(&mut self, profile: &Profile) {
        self.latency = Series::guessing(profile.round_trip as f64 * 0.5e-9);
        self.bandwidth = Series::guessing(profile.bandwidth);
    }

    pub fn latency(&self) -> f64 {
        self.latency.value()
    }

    pub fn knows_latency(&self) -> bool {
        self.answers > 0
    }

    pub fn bandwidth(&self) -> f64 {
        self.bandwidth.value()
    }

    pub fn measured_bandwidth(&self) -> Option<f64> {
        self.measured_at.map(|_| self.bandwidth())
    }

    fn is_due(&self, now: Time) -> bool {
        match self.ping {
            Pinging::Never => true,
            Pinging::AnsweredAt(then) => self.answers < TRIPS || now >= then + PING_EVERY,
            Pinging::Queued | Pinging::Since(_) => false,
        }
    }

    /// Adds a ping to a packet that is about to leave.
    pub fn write_ping(&mut self, now: Time, head: &mut Vec<u8>) {
        self.ping = Pinging::Since(now);
        Record::from(Ping {}).write(head);
    }

    fn add_trip(&mut self, trip: Time) {
        self.trips.rotate_right(1);
        (self.trips[0], self.answers) = (trip, TRIPS.min(self.answers + 1));
        let least = self.trips[..self.answers].iter().fold(trip, |least, &other| least.min(other));
        self.latency.add(least as f64 * 0.5e-9);
    }
}

impl Core {
    /// The slice of a link's traffic that nothing can outrank.
    pub(in crate::protocol) fn loose_slice(&self, via: Via, through_regions: bool) -> usize {
        let link = &self.peers[via];
        let profile = &self.rails[link.rail()].profile;
        let longest = if through_regions { profile.region_slice } else { profile.loose_slice };
        // Where the CPU is the link, caches set the best slice. A guess cuts slices only in order to spread them.
        let least = match (link.gauge.measured_at, self.peers[via.peer as usize].links.are_several()) {
            _ if profile.cpu_bound => return longest,
            (None, false) => return longest,
            (None, true) => *profile.tight_slice.end(),
            (Some(_), _) => SMALL_MESSAGE.max(*profile.tight_slice.start()),
        };
        longest.min(1 << ((link.gauge.bandwidth() * LOOSE_SLICE_TIME) as usize).max(least).ilog2())
    }

    /// Has a ping go with a request if one is due, and then on the peer's other links too.
    pub(in crate::protocol) fn ping_with_request(&mut self, via: Via, now: Time, head: &mut Vec<u8>) {
        let gauge = &mut self.peers[via].gauge;
        if gauge.is_due(now) {
            gauge.write_ping(now, head);
            self.ping_links(via.peer);
        }
    }

    /// Pings those links that are due, of a peer that has a choice of them.
    pub(in crate::protocol) fn ping_links(&mut self, peer: PeerId) {
        if !self.peers[peer as usize].links.are_several() {
            return;
        }
        let now = self.now();
        for via in self.peers[peer as usize].links.numbers().map(|link| Via { peer, link }) {
            let link = &mut self.peers[via];
            if link.rail.is_some() && link.gauge.is_due(now) {
                link.gauge.ping = Pinging::Queued;
                self.push_control(via, Lane::Express, Control::Ping);
            }
        }
    }

    pub(in crate::protocol) fn handle_pong(&mut self, via: Via, pong: Pong) -> Result<(), Violation> {
        let (now, link) = (self.now(), &mut self.peers[via]);
        let Pinging::Since(then) = link.gauge.ping else {
            return Err(Violation("it answered a ping that was not sent"));
        };
        let (trip, gauge) = (now - then, &mut link.gauge);
        gauge.ping = Pinging::AnsweredAt(now);
        // A trip behind payloads, either way, shows only that the latency is no longer.
        let was_loaded = u64::from(pong.quiet) < trip / 2 || link.run.heard_at > then;
        if !was_loaded || gauge.answers < TRIPS || (trip as f64) * 0.5e-9 < gauge.latency() {
            gauge.add_trip(trip);
        }
        // The first trips follow one another, so that the choice of link does not rest on one.
        if gauge.answers < TRIPS {
            self.ping_links(via.peer);
        }
        self.choose_quickest(via.peer);
        Ok(())
    }

    pub(in crate::protocol) fn handle_rate(&mut self, via: Via, rate: Rate) -> Result<(), Violation> {
        if rate.nanos == 0 {
            return Err(MALFORMED);
        }
        let (now, state) = (self.now(), &mut self.peers[via.peer as usize]);
        let link = &mut state.links[via.link];
        link.gauge.bandwidth.add((rate.bytes as f64 * 1e9 / rate.nanos as f64).clamp(*RATES.start(), *RATES.end()));
        let rail = &mut self.rails[link.rail()];
        rail.window(Way::Out).follow(link.gauge.bandwidth());
        // The times of whole messages were kept against a guess.
        if link.gauge.measured_at.replace(now).is_none() && !rail.profile.cpu_bound {
            state.sizes.forget();
        }
        self.ping_links(via.peer);
        self.choose_quickest(via.peer);
        Ok(())
    }
}
