//! The routes to a peer, and the rail that a link is on: one for each card, and then one for links within the host.

use std::io;
use std::net::{IpAddr, SocketAddr};

use super::{Cards, Tcp, setup};
use crate::Profile;

/// Between hosts, where the speed is unknown until it has been measured.
const NETWORK: Profile = Profile {
    rail: 0,
    cpu_bound: false,
    inline: false,
    // A rendezvous costs two more trips through the kernel, which is worth an extra copy of this much.
    eager_limit: 32 * 1024,
    // Beyond this the two trips are a fifth of the time.
    long_eager: 32 * 1024 + 1..256 * 1024 + 1,
    loose_slice: 512 * 1024,
    // At 1 Gbit/s, trades the wait behind three of the shortest against the processor time of a write for each.
    tight_slice: 5 * 1024..=64 * 1024,
    window: 10 * 1024..=16 * 1024 * 1024,
    bandwidth: 1e8,
    round_trip: 100_000,
    // A few times the cost of a write.
    gather: 20_000,
    copies_alone: false,
    regions_from: usize::MAX,
    tight_regions: false,
    region_slice: 0,
};

/// On one host, where a system call costs as much as copying tens of kilobytes.
const LOOPBACK: Profile = Profile {
    cpu_bound: true,
    // With its head, a slice fits one of loopback's packets of 64 KiB.
    tight_slice: 63 * 1024..=63 * 1024,
    // Each quarter of it costs a write for the grant. Urgent messages over 8 KiB may wait behind all of it.
    window: 8 * 63 * 1024..=8 * 63 * 1024,
    bandwidth: 1e9,
    ..NETWORK
};

impl Cards {
    /// The names of the `tcp` driver's rails.
    pub fn rails(&self) -> Vec<String> {
        let stand_in = (self.names().len() < self.network_rails()).then_some("tcp");
        self.names().iter().map(String::as_str).chain(stand_in).chain(["lo"]).map(Into::into).collect()
    }

    /// A host that has no card yet may get one later, and its links then need a rail.
    fn network_rails(&self) -> usize {
        self.names().len().max(usize::from(!self.is_restricted()))
    }

    /// For a link between hosts that has the address `ip` at this end, or for one within the host.
    pub(super) fn profile(&self, ip: Option<IpAddr>) -> Profile {
        match ip.filter(|_| self.network_rails() > 0) {
            // An address that is newer than the session counts as the first card's.
            Some(ip) => Profile { rail: self.card_at(ip).unwrap_or(0) as u8, ..NETWORK },
            None => Profile { rail: self.network_rails() as u8, ..LOOPBACK },
        }
    }
}

/// What a peer's address says.
struct Advert {
    is_on_this_host: bool,
    port: u16,
    ips: Vec<IpAddr>,
}

impl Advert {
    fn routes(self) -> Vec<String> {
        self.ips.into_iter().map(|ip| SocketAddr::new(ip, self.port).to_string()).collect()
    }
}

impl Tcp {
    fn read_address(&self, address: &str) -> Option<Advert> {
        let mut fields = address.split(',');
        let (is_on_this_host, port) = (fields.next()? == self.host, fields.next()?.parse().ok()?);
        let ips = fields.filter_map(|ip| ip.parse::<IpAddr>().ok()).filter(|ip| is_on_this_host || !ip.is_loopback());
        Some(Advert { is_on_this_host, port, ips: ips.collect() })
    }

    pub(super) fn first_routes(&self, address: &str) -> Vec<String> {
        let Some(mut peer) = self.read_address(address) else { return Vec::new() };
        if peer.is_on_this_host {
            // The first address, which is loopback if the peer listens there, is as good as any.
            peer.ips.truncate(1);
        }
        self.cards.sort_routes(&mut peer.ips);
        peer.routes()
    }

    pub(super) fn further_routes(&self, address: &str, taken: &str) -> Vec<String> {
        let peer = self.read_address(address).filter(|peer| !peer.is_on_this_host && self.cards.names().len() > 1);
        let (Some(peer), Ok(taken)) = (peer, taken.parse::<SocketAddr>()) else { return Vec::new() };
        let source = self.cards.facing(taken.ip()).map(|ours| ours.ip).or_else(|| setup::source_for(taken).ok());
        let ips = self.cards.other_routes(&peer.ips, source.and_then(|ip| self.cards.card_at(ip)));
        Advert { ips, ..peer }.routes()
    }

    /// The address to dial `address` from, if the session keeps to some interfaces. A way through another is an error.
    pub(super) fn source_for(&self, address: SocketAddr) -> io::Result<Option<IpAddr>> {
        if !self.cards.is_restricted() || self.cards.is_own(address.ip()) {
            return Ok(None);
        }
        if let Some(ours) = self.cards.facing(address.ip()) {
            return Ok(Some(ours.ip).filter(|ip| ip.is_ipv4() == address.is_ipv4()));
        }
        let source = setup::source_for(address)?;
        if self.cards.card_at(source).is_some() {
            return Ok(Some(source));
        }
        let through = self.cards.left_out().iter().find(|interface| interface.ip == source);
        let through = through.map_or_else(|| source.to_string(), |interface| interface.label.clone());
        Err(io::Error::other(format!("the way there is through {through}, which STRATOS_INTERFACES does not list")))
    }
}
