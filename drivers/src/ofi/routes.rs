//! Addresses, and which of a peer's cards each of this end's leads to. Nothing here calls libfabric.
//!
//! An address is the side channel's, the provider, and a word for each card, joined by `+`. A route is `OURS:THEIRS@`,
//! which are the numbers of two cards, and then the side channel's route.

use std::net::IpAddr;

/// The most cards that a session uses.
pub(super) const MAX_CARDS: usize = 4;

/// Where a card is, as far as its address tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Place {
    /// It reaches its own host only.
    Host,
    Ip(IpAddr),
    Fabric,
}

/// One of this end's cards, and how many leading bits of its IP address are its subnet's.
pub(super) type Own = (Place, u8);

/// The number of one of this end's cards, and of one of the peer's.
pub(super) type Pair = (usize, usize);

/// A provider's name, in characters that an address may have.
pub(super) fn label(provider: &str) -> String {
    provider.replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', ".")
}

pub(super) fn address(side: &str, label: &str, cards: &[Own]) -> String {
    cards.iter().fold(format!("{side}+{label}"), |address, (place, _)| match place {
        Place::Host => address + "+host",
        Place::Ip(ip) => format!("{address}+{ip}"),
        Place::Fabric => address + "+card",
    })
}

/// The side channel's part of an address, and the cards, if they are of the provider with this label.
pub(super) fn parse_address<'a>(address: &'a str, label: &str) -> Option<(&'a str, Vec<Place>)> {
    let mut fields = address.split('+');
    let side = fields.next().filter(|_| fields.next() == Some(label))?;
    let place = |word: &str| match word {
        "host" => Some(Place::Host),
        "card" => Some(Place::Fabric),
        ip => ip.parse().ok().map(Place::Ip),
    };
    Some((side, fields.take(MAX_CARDS).map(place).collect::<Option<_>>()?))
}

pub(super) fn route((ours, theirs): Pair, side: &str) -> String {
    format!("{ours}:{theirs}@{side}")
}

pub(super) fn parse_route(route: &str) -> Option<(Pair, &str)> {
    let (pair, side) = route.split_once('@')?;
    let (ours, theirs) = pair.split_once(':')?;
    Some(((ours.parse().ok()?, theirs.parse().ok()?), side))
}

fn common_bits(ours: IpAddr, theirs: IpAddr) -> Option<u32> {
    match (ours, theirs) {
        (IpAddr::V4(ours), IpAddr::V4(theirs)) => Some((ours.to_bits() ^ theirs.to_bits()).leading_zeros()),
        (IpAddr::V6(ours), IpAddr::V6(theirs)) => Some((ours.to_bits() ^ theirs.to_bits()).leading_zeros()),
        _ => None,
    }
}

/// Pairs in which no card appears twice, in the order of this end's cards.
///
/// Cards with IP addresses pair by subnet. If none do, a router may still join the first two that could be.
pub(super) fn pairs(ours: &[Own], theirs: &[Place], same_host: bool) -> Vec<Pair> {
    let pair_up = |by_subnet: bool| {
        let mut pairs: Vec<Pair> = Vec::new();
        for (index, &(place, prefix)) in ours.iter().enumerate() {
            let fits = |other: Place| match (place, other) {
                (Place::Host, Place::Host) => same_host,
                (Place::Fabric, Place::Fabric) => true,
                // An address that this host has too, as that of a container bridge, leads back here.
                (Place::Ip(own), Place::Ip(ip)) if same_host || ours.iter().all(|(place, _)| *place != other) => {
                    common_bits(own, ip).is_some_and(|bits| !by_subnet || bits >= prefix.into())
                }
                _ => false,
            };
            let is_free = |other: usize| pairs.iter().all(|pair| pair.1 != other);
            let found = (0..theirs.len()).find(|&other| fits(theirs[other]) && is_free(other));
            pairs.extend(found.map(|other| (index, other)));
        }
        pairs
    };
    let attached = pair_up(true);
    if attached.is_empty() { pair_up(false).into_iter().take(1).collect() } else { attached }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ip(text: &str) -> Place {
        Place::Ip(text.parse().unwrap())
    }

    #[test]
    #[ntest::timeout(10_000)]
    fn cards_pair_by_subnet_or_else_in_order() {
        let ours = [(ip("198.19.0.1"), 24), (ip("198.18.1.1"), 24), (ip("198.18.2.1"), 24), (Place::Host, 0)];
        let theirs = [ip("198.18.2.2"), ip("198.19.0.1"), ip("198.18.1.2"), Place::Host];
        assert_eq!(pairs(&ours, &theirs, false), [(1, 2), (2, 0)]);
        assert_eq!(pairs(&ours, &ours.map(|(place, _)| place), true), [(0, 0), (1, 1), (2, 2), (3, 3)]);
        assert_eq!(pairs(&ours[1..], &[ip("2001:db8::1"), ip("198.18.7.2"), ip("198.18.8.2")], false), [(0, 1)]);
        assert_eq!(pairs(&[(Place::Fabric, 0); 3], &[Place::Fabric; 2], false), [(0, 0), (1, 1)]);
        assert_eq!(pairs(&[(Place::Host, 0)], &[Place::Host], false), []);
    }

    #[test]
    #[ntest::timeout(10_000)]
    fn an_address_is_read_back_by_its_own_provider_only() {
        let (cards, verbs) = ([(ip("2001:db8::1"), 64), (Place::Fabric, 0), (Place::Host, 0)], label("verbs;ofi_rxm"));
        let text = address("side,1", &verbs, &cards);
        assert_eq!(text, "side,1+verbs.ofi_rxm+2001:db8::1+card+host");
        assert_eq!(parse_address(&text, &verbs), Some(("side,1", cards.map(|(place, _)| place).into())));
        assert_eq!(parse_address(&text, "tcp"), None);
        assert_eq!(parse_address("side,1+tcp+junk", "tcp"), None);
        assert_eq!(parse_route(&route((1, 3), "[::1]:7")), Some(((1, 3), "[::1]:7")));
    }
}
