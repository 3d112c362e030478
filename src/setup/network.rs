//! The IP interfaces that a session uses.

use std::net::{IpAddr, SocketAddr};

use stratos_drivers::tcp::Cards;
use stratos_pioman::nearest_first;

use super::Settings;
use crate::{Error, Result};

pub(super) struct Network {
    pub cards: Cards,
    listen: SocketAddr,
}

impl Network {
    /// Keeps to the listed interfaces, if the host has any of them. The list can so serve hosts whose cards differ.
    pub fn find(settings: &Settings) -> Result<Network> {
        let (list, listen) = (&settings.interfaces.value, settings.listen.value);
        let all = match Cards::of_this_host() {
            Ok(all) => all,
            // A session that is told where to listen can do without them.
            Err(_) if list.is_empty() && !listen.ip().is_unspecified() => Cards::default(),
            Err(error) => return Err(Error::io("list the interfaces", error)),
        };
        let listed = all.clone().keep_to(list);
        let is_usable = listed.used().iter().any(|interface| interface.ip.is_ipv4() == listen.is_ipv4());
        let cards = if is_usable { listed } else { all }.reorder(|names| {
            let order = nearest_first(&Vec::from_iter(names.iter().map(String::as_str)));
            let sorted: Vec<_> = order.into_iter().map(|index| names[index].clone()).collect();
            names.clone_from_slice(&sorted);
        });
        Ok(Network { cards, listen })
    }

    /// The error for a list that names nothing here.
    pub fn refuse(&self, subject: &str, list: &[String], devices: &[String]) -> Error {
        let present = self.cards.used().iter().filter(|interface| interface.ip.is_ipv4() == self.listen.is_ipv4());
        let mut names: Vec<_> = present.map(|interface| &interface.label).collect();
        names.dedup();
        let family = if self.listen.is_ipv4() { "IPv4" } else { "IPv6" };
        let devices = if devices.is_empty() { String::new() } else { format!(", and the fabric has {devices:?}") };
        Error::invalid(format!("{subject} lists {list:?}, but those with an {family} address are {names:?}{devices}"))
    }

    /// The addresses that peers are told of.
    pub fn addresses(&self) -> Vec<IpAddr> {
        self.cards.advertised(self.listen.ip())
    }

    /// Where to listen for a driver that takes one address: under a list, the best interface's.
    pub fn single_address(&self) -> IpAddr {
        let listed = self.addresses().into_iter().filter(|_| self.cards.is_restricted());
        listed.min_by_key(IpAddr::is_loopback).unwrap_or(self.listen.ip())
    }

    /// The name of the interface that the session was told to listen on.
    pub fn chosen_interface(&self) -> Option<String> {
        self.cards.card_at(self.listen.ip()).map(|card| self.cards.names()[card].clone())
    }
}
