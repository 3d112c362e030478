//! The pairing of cards with a peer's addresses, on hosts that are made up.

use std::net::IpAddr;

use ntest::timeout;

use super::{Cards, Interface};

const HOST: &str = "lo=127.0.0.1/8 docker0=172.17.0.1/16 eth0=10.0.0.1/24 ib0=10.1.0.1/24 ib1=10.2.0.1/24";
const PEER: &str = "172.17.0.1 192.0.2.9 10.2.0.2 10.1.0.2 10.0.0.2";

/// Each word is `label=address/prefix`, after a `!` if the interface is down.
fn host(text: &str) -> Cards {
    let interface = |word: &str| {
        let [label, ip, prefix] = Vec::from_iter(word.trim_start_matches('!').split(['=', '/']))[..] else { panic!() };
        let (ip, prefix) = (ip.parse().unwrap(), prefix.parse().unwrap());
        Interface { label: label.into(), ip, prefix, is_up: !word.starts_with('!') }
    };
    Cards::new(text.split(' ').map(interface).collect())
}

fn ips(text: &str) -> Vec<IpAddr> {
    text.split_whitespace().map(|ip| ip.parse().unwrap()).collect()
}

fn list(text: &str) -> Vec<String> {
    text.split(' ').map(Into::into).collect()
}

fn routes(cards: &Cards, theirs: &str) -> Vec<IpAddr> {
    let mut theirs = ips(theirs);
    cards.sort_routes(&mut theirs);
    theirs
}

fn others(cards: &Cards, theirs: &str, taken: &str) -> Vec<IpAddr> {
    cards.other_routes(&ips(theirs), cards.names().iter().position(|name| name == taken))
}

fn advertised(cards: &Cards, listen: &str) -> Vec<IpAddr> {
    cards.advertised(listen.parse().unwrap())
}

#[test]
#[timeout(10_000)]
fn attached_subnets_come_by_card_then_routed_ones_then_our_own_addresses() {
    assert_eq!(routes(&host(HOST), PEER), ips("10.0.0.2 10.1.0.2 10.2.0.2 192.0.2.9 172.17.0.1"));
    let reversed = host(HOST).reorder(<[_]>::reverse);
    assert_eq!(routes(&reversed, PEER), ips("10.2.0.2 10.1.0.2 10.0.0.2 192.0.2.9 172.17.0.1"));
}

#[test]
#[timeout(10_000)]
fn each_other_card_gives_one_route_and_a_shared_bridge_address_none() {
    assert_eq!(others(&host(HOST), PEER, "eth0"), ips("10.1.0.2 10.2.0.2"));
    assert_eq!(others(&host(HOST), PEER, "ib0"), ips("10.0.0.2 10.2.0.2"));
    assert_eq!(others(&host(HOST), "10.0.0.2 10.0.0.3 10.1.0.3 10.1.0.2 127.0.0.2", "eth0"), ips("10.1.0.3"));
    assert_eq!(others(&host(HOST), "10.0.0.2 10.1.0.1", "eth0"), ips(""));
}

#[test]
#[timeout(10_000)]
fn a_card_that_is_down_is_tried_late_and_gives_no_further_route() {
    let cards = host(&HOST.replace("eth0", "!eth0"));
    assert_eq!(routes(&cards, PEER), ips("10.1.0.2 10.2.0.2 192.0.2.9 10.0.0.2 172.17.0.1"));
    assert_eq!(others(&cards, PEER, "ib0"), ips("10.2.0.2"));
    assert_eq!(advertised(&cards, "0.0.0.0").last(), ips("10.0.0.1").last());
}

#[test]
#[timeout(10_000)]
fn two_cards_on_one_subnet_or_two_subnets_on_one_card_are_one_rail() {
    assert_eq!(others(&host("a=10.0.0.1/24 b=10.0.0.2/24"), "10.0.0.3 10.0.0.4", "a"), ips(""));
    let aliased = host("a=10.0.0.1/24 a:1=10.1.0.1/24");
    assert_eq!((aliased.names(), others(&aliased, "10.0.0.2 10.1.0.2", "a")), (&list("a")[..], ips("")));
}

#[test]
#[timeout(10_000)]
fn the_narrowest_subnet_of_the_same_family_leads_to_an_address() {
    let cards = host("wide=10.0.0.1/8 narrow=10.1.0.1/23 single=10.1.0.9/32 six=fd00::1/64");
    let facing = |ip: &str| cards.facing(ip.parse().unwrap()).map(Interface::name);
    assert_eq!(["10.1.1.255", "10.1.2.0", "11.0.0.0"].map(facing), [Some("narrow"), Some("wide"), None]);
    assert_eq!(["fd00::2", "fd00:0:0:1::2", "::ffff:10.1.0.2"].map(facing), [Some("six"), None, Some("narrow")]);
}

#[test]
#[timeout(10_000)]
fn a_list_gives_the_cards_and_their_order() {
    let cards = host(HOST).keep_to(&list("ib1 absent ib0 ib1"));
    assert_eq!(cards.names(), list("ib1 ib0"));
    assert_eq!(advertised(&cards, "0.0.0.0"), ips("10.2.0.1 10.1.0.1"));
    assert_eq!(routes(&cards, PEER), ips("10.2.0.2 10.1.0.2 192.0.2.9 10.0.0.2 172.17.0.1"));
    assert_eq!(others(&cards, PEER, "ib1"), ips("10.1.0.2"));
    assert_eq!(ips("10.1.0.1 10.0.0.1").into_iter().map(|ip| cards.card_at(ip)).collect::<Vec<_>>(), [Some(1), None]);
    assert_eq!(advertised(&host(HOST).keep_to(&list("ib0 lo")), "0.0.0.0"), ips("127.0.0.1 10.1.0.1"));
}

#[test]
#[timeout(10_000)]
fn a_card_with_many_addresses_does_not_crowd_out_the_next() {
    let many: String = (1..100).map(|last| format!("a=10.0.0.{last}/24 ")).collect();
    let cards = host(&format!("lo=127.0.0.1/8 {many}auto=169.254.0.1/16 b=fd00::1/64 b=10.1.0.1/24"));
    let offered = advertised(&cards, "0.0.0.0");
    assert_eq!((offered.len(), &offered[..4]), (8, &ips("127.0.0.1 10.0.0.1 10.1.0.1 10.0.0.2")[..]));
    assert_eq!(advertised(&cards, "::"), ips("::1 fd00::1"));
    assert_eq!(advertised(&cards, "10.0.0.7"), ips("10.0.0.7"));
}
