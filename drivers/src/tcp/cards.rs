//! This host's interfaces as rails, and which of a peer's addresses each one leads to. Nothing here opens a socket.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use if_addrs::IfAddr;

/// The most addresses that a session advertises, which keeps its own address within a launcher's limits.
const MAX_ADDRESSES: usize = 8;

/// Leaves a number for the rail within the host.
const MAX_CARDS: usize = u8::MAX as usize;

/// One address of one of this host's interfaces.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Interface {
    /// The system's label for the address, such as `eth0`, or `eth0:1` for an alias.
    pub label: String,
    /// The address.
    pub ip: IpAddr,
    /// How many of its leading bits are its subnet's.
    pub prefix: u8,
    /// Whether the interface is up and has a carrier.
    pub is_up: bool,
}

impl Interface {
    /// The interface's name.
    pub fn name(&self) -> &str {
        self.label.split(':').next().unwrap_or_default()
    }

    fn is_called(&self, name: &str) -> bool {
        self.label == name || self.name() == name
    }

    fn shares_subnet_with(&self, ip: IpAddr) -> bool {
        let common_bits = match (self.ip, ip) {
            (IpAddr::V4(ours), IpAddr::V4(theirs)) => (ours.to_bits() ^ theirs.to_bits()).leading_zeros(),
            (IpAddr::V6(ours), IpAddr::V6(theirs)) => (ours.to_bits() ^ theirs.to_bits()).leading_zeros(),
            _ => return false,
        };
        common_bits >= self.prefix.into()
    }
}

/// This host's interfaces as they were at one moment: those that a session uses, best first, and the others.
#[derive(Clone, Debug, Default)]
pub struct Cards {
    used: Vec<Interface>,
    /// `Some` if the session keeps to a list.
    left_out: Option<Vec<Interface>>,
    /// The interfaces in use that lead off the host. A card's place here is its rail's number.
    names: Vec<String>,
}

impl Cards {
    /// All that this host has, in the system's order.
    pub fn of_this_host() -> io::Result<Cards> {
        let convert = |interface: if_addrs::Interface| {
            let prefix = match &interface.addr {
                IfAddr::V4(address) => address.prefixlen,
                IfAddr::V6(address) => address.prefixlen,
            };
            Interface { ip: interface.ip(), prefix, is_up: interface.is_oper_up(), label: interface.name }
        };
        Ok(Cards::new(if_addrs::get_if_addrs()?.into_iter().map(convert).collect()))
    }

    /// Uses all of `interfaces`, in their order.
    pub fn new(interfaces: Vec<Interface>) -> Cards {
        Cards::with(interfaces, None)
    }

    fn with(used: Vec<Interface>, left_out: Option<Vec<Interface>>) -> Cards {
        let mut names: Vec<String> = Vec::new();
        for interface in used.iter().filter(|interface| !interface.ip.is_loopback()) {
            if names.len() < MAX_CARDS && !names.iter().any(|name| name == interface.name()) {
                names.push(interface.name().into());
            }
        }
        Cards { used, left_out, names }
    }

    /// Uses only those that are listed, in the list's order.
    pub fn keep_to(self, list: &[String]) -> Cards {
        let place = |interface: &Interface| list.iter().position(|name| interface.is_called(name));
        let (mut used, left_out): (Vec<_>, _) = self.all().cloned().partition(|interface| place(interface).is_some());
        used.sort_by_key(place);
        Cards::with(used, Some(left_out))
    }

    /// Has `sort` put the names of the cards in another order.
    pub fn reorder(mut self, sort: impl FnOnce(&mut [String])) -> Cards {
        sort(&mut self.names);
        self
    }

    /// The interfaces in use that lead off the host, best first.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// The addresses in use.
    pub fn used(&self) -> &[Interface] {
        &self.used
    }

    /// The addresses that [`Cards::keep_to`] has left out.
    pub fn left_out(&self) -> &[Interface] {
        self.left_out.as_deref().unwrap_or_default()
    }

    /// Whether the session keeps to a list.
    pub fn is_restricted(&self) -> bool {
        self.left_out.is_some()
    }

    fn all(&self) -> impl Iterator<Item = &Interface> {
        self.used.iter().chain(self.left_out())
    }

    fn card_of(&self, interface: &Interface) -> Option<usize> {
        self.names.iter().position(|name| name == interface.name()).filter(|_| !interface.ip.is_loopback())
    }

    /// The card in use that has the address `ip`.
    pub fn card_at(&self, ip: IpAddr) -> Option<usize> {
        self.card_of(self.used.iter().find(|interface| interface.ip == ip.to_canonical())?)
    }

    /// Whether `ip` leads to this host.
    pub fn is_own(&self, ip: IpAddr) -> bool {
        ip.to_canonical().is_loopback() || self.all().any(|interface| interface.ip == ip.to_canonical())
    }

    /// The address in use that is on the subnet of `ip`: one that is up, on the narrowest subnet, on the best card.
    pub fn facing(&self, ip: IpAddr) -> Option<&Interface> {
        let attached = self.used.iter().filter(|ours| ours.shares_subnet_with(ip.to_canonical()));
        attached.min_by_key(|ours| (!ours.is_up, u8::MAX - ours.prefix, self.card_of(ours)))
    }

    /// The addresses at which a session that listens at `ip` can be reached: loopback, and then the best card's.
    ///
    /// Every card has one before any has a second.
    pub fn advertised(&self, ip: IpAddr) -> Vec<IpAddr> {
        if !ip.is_unspecified() {
            return vec![ip];
        }
        let is_link_local = |ip: IpAddr| matches!(ip, IpAddr::V4(ip) if ip.is_link_local());
        let offered = self.used.iter().filter(|ours| ours.ip.is_ipv4() == ip.is_ipv4());
        let offered: Vec<_> =
            offered.filter(|ours| self.is_restricted() || !(ours.ip.is_loopback() || is_link_local(ours.ip))).collect();
        let mut places: Vec<_> = (0..offered.len()).collect();
        places.sort_by_cached_key(|&place| {
            let ours = offered[place];
            let is_second = offered[..place].iter().any(|earlier| earlier.name() == ours.name());
            (!ours.is_up, is_second, self.card_of(ours))
        });
        let loopback = if ip.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() };
        let mut ips = Vec::from_iter((!self.is_restricted()).then_some(loopback));
        for ip in places.into_iter().map(|place| offered[place].ip) {
            if ips.len() < MAX_ADDRESSES && !ips.contains(&ip) {
                ips.push(ip);
            }
        }
        ips
    }

    /// Puts another host's addresses in the order in which to try them.
    pub fn sort_routes(&self, theirs: &mut [IpAddr]) {
        theirs.sort_by_key(|&ip| {
            let reach = match self.facing(ip) {
                Some(ours) if ours.is_up => Reach::Attached(self.card_of(ours)),
                Some(_) => Reach::Down,
                None => Reach::Routed,
            };
            // An address that this host has too, as that of a container bridge, leads back here.
            (self.is_own(ip), reach)
        });
    }

    /// Of another host's addresses, one for each card that is up and on its subnet, but for `taken`. Best first.
    pub fn other_routes(&self, theirs: &[IpAddr], taken: Option<usize>) -> Vec<IpAddr> {
        let card_for = |ip| self.card_of(self.facing(ip).filter(|ours| ours.is_up && !self.is_own(ip))?);
        let mut pairs: Vec<_> = theirs.iter().filter_map(|&ip| Some((card_for(ip)?, ip))).collect();
        pairs.retain(|&(card, _)| Some(card) != taken);
        pairs.sort_by_key(|&(card, _)| card);
        pairs.dedup_by_key(|&mut (card, _)| card);
        pairs.into_iter().map(|(_, ip)| ip).collect()
    }
}

/// How an address is reached, best first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Reach {
    /// It is on this card's subnet.
    Attached(Option<usize>),
    Routed,
    /// It is on the subnet of a card that was down.
    Down,
}
