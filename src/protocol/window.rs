//! The bound on a rail's tight bytes in flight, in one direction.
//!
//! Bytes in a ring, a socket or a switch cannot be overtaken, so the window is kept near the least that keeps the rail
//! busy: its best recent rate times a link's shortest round trip, with a margin by which it finds out about more. The
//! rate starts from the links' forecasts. It has its own samples too, one each round trip, since it must cover all the
//! rail's links together, and a forecast sees only what the window has let through.

use std::ops::RangeInclusive;

use rustc_hash::FxHashMap;
use stratos_drivers::Profile;

use super::{PeerId, Time};

/// The window over bandwidth × delay. The excess stands in a queue when the rail is full, and is growth when it is not.
const GAIN: f64 = 1.5;

/// How far a slower sample pulls the bandwidth down, when the window was the limit.
const DECAY: f64 = 1.0 / 16.0;

/// The time that a tight slice should take, in seconds: the least that an urgent message may have to wait.
const SLICE_TIME: f64 = 25e-6;

/// How long a peer may sit on its part of the window before the others get it back, besides a few round trips.
/// Trades the hiccup when a peer stops calling the library against overfilling the rail for one that is merely late.
const PATIENCE: Time = 200_000;

/// A longer round trip says that the peer was away, not how far it is. Trades the window of a very distant peer against
/// how long one that was once late can then sit on the others' part.
const LONGEST_ROUND_TRIP: Time = 250_000_000;

/// Whether more bytes may go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Admission {
    Open,
    /// The rail is full. Ask again when bytes arrive, or at this time.
    Full(Time),
    /// This peer has a whole window and is silent. Ask again when some of its bytes arrive.
    Stalled,
}

/// How far beyond the window bytes may go.
#[derive(Clone, Copy)]
pub(crate) enum Margin {
    None,
    /// A batch, so that urgent bytes find room when the rest has filled the window.
    Urgent,
    /// A second batch, so that lower traffic gets its share when urgent bytes have filled both.
    Owed,
    /// Any distance: the share is of loose traffic, whose queue is longer than any window.
    Any,
}

pub(crate) struct Window {
    sizes: RangeInclusive<usize>,
    slices: RangeInclusive<usize>,
    round_trip: Time,
    /// Bytes per second; 0 until measured.
    bandwidth: f64,
    in_flight: usize,
    arrived: u64,
    /// What had arrived at the last forecast.
    followed: u64,
    times_full: u64,
    /// No peer's bytes can lapse before this.
    next_lapse: Time,
    shares: FxHashMap<PeerId, Share>,
}

#[derive(Default)]
struct Share {
    /// Part of `in_flight`.
    counted: usize,
    /// In flight, but overdue, and no longer held against the other peers.
    lapsed: usize,
    /// The peer's links on other rails, by which its bytes may also come.
    further_links: usize,
    heard_at: Time,
    best_round_trip: Option<Time>,
    probe: Option<Probe>,
}

/// Times one batch of bytes from `put` to `take`.
struct Probe {
    bytes_ahead: usize,
    started: Time,
    arrived: u64,
    times_full: u64,
}

impl Window {
    pub fn new(profile: &Profile) -> Window {
        Window {
            sizes: profile.window.clone(),
            slices: profile.tight_slice.clone(),
            round_trip: profile.round_trip,
            bandwidth: 0.0,
            in_flight: 0,
            arrived: 0,
            followed: 0,
            times_full: 0,
            next_lapse: 0,
            shares: FxHashMap::default(),
        }
    }

    /// Bytes per second, if measured.
    pub fn bandwidth(&self) -> Option<f64> {
        (self.bandwidth > 0.0).then_some(self.bandwidth)
    }

    /// Takes in the bandwidth that one link is expected to have. That is all there is to go by while traffic is loose.
    pub fn follow(&mut self, bandwidth: f64) {
        let was_in_use = std::mem::replace(&mut self.followed, self.arrived) != self.arrived;
        self.bandwidth = if was_in_use { self.bandwidth.max(bandwidth) } else { bandwidth };
    }

    /// Makes room for a peer whose grants here are served on this many links, each under its sender's own window.
    pub fn widen(&mut self, peer: PeerId, links: usize) {
        self.shares.entry(peer).or_default().further_links = links - 1;
    }

    pub fn in_flight(&self) -> usize {
        self.in_flight
    }

    /// The size of a tight slice.
    pub fn slice(&self) -> usize {
        ((self.bandwidth * SLICE_TIME) as usize).clamp(*self.slices.start(), *self.slices.end())
    }

    /// The size of the window for traffic with `peer`.
    pub fn size(&self, peer: PeerId) -> usize {
        let round_trip = self.shares.get(&peer).and_then(|share| share.best_round_trip).unwrap_or(0);
        let wanted = (GAIN * self.bandwidth * round_trip as f64 * 1e-9) as usize;
        // Only whole slices are admitted, so a window that was rounded down would never find out about more.
        (wanted + self.slice())
            .next_multiple_of(self.slice())
            .max(2 * self.slice())
            .clamp(*self.sizes.start(), *self.sizes.end())
    }

    /// How many bytes to grant or acknowledge at once: whole slices, about a quarter of the window.
    pub fn batch(&self, peer: PeerId) -> usize {
        let slice = self.slice();
        (self.size(peer) / 4 / slice).max(1) * slice
    }

    /// Whether `bytes` more may be in flight with `peer`.
    pub fn admit(&mut self, peer: PeerId, bytes: usize, margin: Margin, now: Time) -> Admission {
        let size = self.size(peer) * self.shares.get(&peer).map_or(1, |share| 1 + share.further_links);
        let limit = match margin {
            Margin::None => size,
            Margin::Urgent => size + self.batch(peer),
            Margin::Owed | Margin::Any => size + 2 * self.batch(peer),
        };
        let fits = |in_flight: usize| in_flight == 0 || in_flight + bytes <= limit;
        if !fits(self.in_flight) && now >= self.next_lapse {
            self.lapse(now);
        }
        if self.shares.get(&peer).is_some_and(|share| share.lapsed > 0 && !fits(share.lapsed + share.counted)) {
            Admission::Stalled
        } else if fits(self.in_flight) || matches!(margin, Margin::Any) {
            Admission::Open
        } else {
            self.times_full += 1;
            Admission::Full(self.next_lapse)
        }
    }

    fn lapse(&mut self, now: Time) {
        self.next_lapse = now + PATIENCE;
        for share in self.shares.values_mut().filter(|share| share.counted > 0) {
            let due = share.heard_at + PATIENCE + 4 * share.best_round_trip.unwrap_or(self.round_trip);
            if now >= due {
                self.in_flight -= share.counted;
                share.lapsed += std::mem::take(&mut share.counted);
            } else {
                self.next_lapse = self.next_lapse.min(due);
            }
        }
    }

    /// Counts bytes as in flight.
    pub fn put(&mut self, peer: PeerId, bytes: usize, now: Time) {
        let share = self.shares.entry(peer).or_default();
        if share.counted == 0 {
            share.heard_at = now;
        }
        share.counted += bytes;
        self.in_flight += bytes;
        let bytes_ahead = share.counted + share.lapsed;
        share.probe.get_or_insert(Probe {
            bytes_ahead,
            started: now,
            arrived: self.arrived,
            times_full: self.times_full,
        });
    }

    /// Counts bytes as arrived. More than are in flight count as all of them.
    pub fn take(&mut self, peer: PeerId, bytes: usize, now: Time) {
        let Some((share, bytes)) = Self::subtract(&mut self.shares, &mut self.in_flight, peer, bytes) else { return };
        share.heard_at = now;
        self.arrived += bytes as u64;
        let Some(probe) = &mut share.probe else { return };
        probe.bytes_ahead = probe.bytes_ahead.saturating_sub(bytes);
        if let Some(probe) = share.probe.take_if(|probe| probe.bytes_ahead == 0) {
            let elapsed = (now - probe.started).max(1);
            let best = share.best_round_trip.unwrap_or(LONGEST_ROUND_TRIP.max(self.round_trip));
            share.best_round_trip = Some(best.min(elapsed));
            let sample = (self.arrived - probe.arrived) as f64 * 1e9 / elapsed as f64;
            if sample > self.bandwidth {
                self.bandwidth = sample;
            } else if self.times_full != probe.times_full {
                self.bandwidth -= (self.bandwidth - sample) * DECAY;
            }
        }
    }

    /// Stops counting bytes that did not arrive, and so say nothing of the rail.
    pub fn forget(&mut self, peer: PeerId, bytes: usize) {
        if let Some((share, _)) = Self::subtract(&mut self.shares, &mut self.in_flight, peer, bytes) {
            share.probe = None;
        }
    }

    /// Forgets a peer that has gone.
    pub fn remove(&mut self, peer: PeerId) {
        self.in_flight -= self.shares.remove(&peer).map_or(0, |share| share.counted);
    }

    /// Panics unless what is in flight is the sum of the shares, and each is of a peer that `is_linked`.
    pub fn check(&self, is_linked: impl Fn(PeerId) -> bool) {
        assert!(self.shares.keys().all(|&peer| is_linked(peer)), "a peer has gone with a share of a window");
        assert_eq!(
            self.in_flight,
            self.shares.values().map(|share| share.counted).sum::<usize>(),
            "the bytes in flight"
        );
    }

    fn subtract<'a>(
        shares: &'a mut FxHashMap<PeerId, Share>,
        in_flight: &mut usize,
        peer: PeerId,
        bytes: usize,
    ) -> Option<(&'a mut Share, usize)> {
        let share = shares.get_mut(&peer)?;
        let lapsed = bytes.min(share.lapsed);
        let counted = (bytes - lapsed).min(share.counted);
        share.lapsed -= lapsed;
        share.counted -= counted;
        *in_flight -= counted;
        Some((share, lapsed + counted))
    }
}
