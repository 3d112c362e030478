//! Link forecasts, from the rendezvous that pass. The small path has no part in them.
//!
//! The receiver times what arrives ([`stopwatch`]) and now and then tells the sender, who also pings along with its
//! requests. From that the sender predicts ([`series`]) each link's latency and bandwidth ([`gauge`]), and what
//! messages of each size take besides ([`sizes`]).

mod gauge;
mod series;
mod sizes;
mod stopwatch;

use std::time::Duration;

use stratos_strategies::SMALL_MESSAGE;

pub(super) use self::gauge::Gauge;
use self::sizes::Pace;
pub(super) use self::sizes::Sizes;
pub(super) use self::stopwatch::{Run, Stopwatch};
use super::peer::PeerState;
use super::wire::Took;
use super::{Core, PeerId};
use crate::{Forecast, Link};

/// What is assumed of a peer that has no link yet, in seconds and in bytes per second: a slow network.
const UNKNOWN_LATENCY: f64 = 50e-6;
const UNKNOWN_BANDWIDTH: f64 = 1e8;

impl Core {
    fn pace_to(&self, peer: PeerId) -> Pace {
        let PeerState { links, quickest, .. } = &self.peers[peer as usize];
        let round_trip = 2.0 * links[*quickest].gauge.latency();
        let cpu_bound = self.rails[links.first.rail()].profile.cpu_bound;
        let mut pace = Pace { round_trip, bandwidth: 0.0, error: 0.0, is_measured: false, cpu_bound };
        for (_, link) in links.open() {
            pace.bandwidth += link.gauge.bandwidth.value();
            pace.error += link.gauge.bandwidth.error();
            pace.is_measured |= link.gauge.bandwidth.samples() > 0;
        }
        pace
    }

    pub(super) fn handle_took(&mut self, peer: PeerId, took: Took) {
        let pace = self.pace_to(peer);
        self.peers[peer as usize].sizes.add(took.bytes as usize, took.nanos as f64 * 1e-9, pace);
    }

    pub fn forecast(&self, peer: PeerId, bytes: usize) -> Forecast {
        let (time, error) = if self.peers[peer as usize].is_linked() {
            self.time_to(peer, bytes)
        } else {
            (UNKNOWN_LATENCY + bytes as f64 / UNKNOWN_BANDWIDTH, None)
        };
        let duration = |seconds| Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX);
        Forecast { time: duration(time), error: duration(error.unwrap_or(time)), measured: error.is_some() }
    }

    /// A message's time in seconds, and the error of that unless it is a guess.
    fn time_to(&self, peer: PeerId, bytes: usize) -> (f64, Option<f64>) {
        let (state, pace) = (&self.peers[peer as usize], self.pace_to(peer));
        let Gauge { latency, bandwidth, .. } = &state.links[state.quickest].gauge;
        let eager_limit = if self.has_qos_with(peer) { SMALL_MESSAGE } else { state.eager_limit };
        if bytes <= eager_limit || (self.stretches_to(peer, bytes) && !self.has_qos_with(peer)) {
            let (time, error) =
                Pace { bandwidth: bandwidth.value(), error: bandwidth.error(), ..pace }.time(bytes as f64);
            return (latency.value() + time, (latency.samples() > 0).then(|| latency.error() + error));
        }
        // The request crosses, then the grant, then the payload.
        let timed = state.sizes.time(bytes, pace);
        let (payload, error) = timed.unwrap_or_else(|| {
            let (time, error) = pace.time(bytes as f64);
            (pace.round_trip + time, 2.0 * latency.error() + error)
        });
        let time = latency.value() + payload.max(latency.value());
        (time, (pace.is_measured || timed.is_some()).then(|| latency.error() + error))
    }

    /// The figures of a peer's open links, all of which `driver` carries.
    pub fn links_to(&self, peer: PeerId, driver: &'static str) -> Vec<Link> {
        let links = self.peers[peer as usize].links.open().map(|(_, link)| Link {
            driver,
            rail: self.rail_names[usize::from(link.name)].clone(),
            latency: link.gauge.latency.estimate(),
            bandwidth: link.gauge.bandwidth.estimate(),
        });
        links.collect()
    }
}
