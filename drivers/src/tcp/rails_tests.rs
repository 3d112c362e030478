//! Real links between drivers whose cards are made up, on addresses that all lead to loopback.

use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::time::Duration;

use ntest::timeout;

use super::{Cards, Interface, Tcp};
use crate::{Driver, Effort, Events, LinkEvent};

/// Loopback addresses at which no other test listens.
const IPS: [Ipv4Addr; 3] = [Ipv4Addr::new(127, 0, 0, 71), Ipv4Addr::new(127, 0, 0, 72), Ipv4Addr::new(127, 0, 0, 73)];

/// Keeps to the first two of `IPS`.
fn driver() -> (Tcp, [SocketAddr; 3]) {
    let interface =
        |(ip, label): (Ipv4Addr, &str)| Interface { label: label.into(), ip: ip.into(), prefix: 32, is_up: true };
    let cards = Cards::new(IPS.into_iter().zip(["a", "b", "c"]).map(interface).collect());
    let cards = cards.keep_to(&["a".into(), "b".into()]);
    let driver = Tcp::on(cards, (Ipv4Addr::UNSPECIFIED, 0).into(), Duration::from_secs(30)).unwrap();
    let port = driver.port;
    (driver, IPS.map(|ip| (ip, port).into()))
}

fn poll(driver: &mut Tcp) -> Vec<LinkEvent> {
    let mut events = Events::default();
    driver.poll(Effort::All, &mut events);
    events.links
}

#[test]
#[timeout(60_000)]
fn a_driver_that_keeps_to_a_list_listens_at_one_port_of_each_and_nowhere_else() {
    let (mut driver, [first, second, unlisted]) = driver();
    assert!(driver.address().ends_with(&format!(",{},{},{}", first.port(), IPS[0], IPS[1])));
    assert_eq!(TcpStream::connect(unlisted).unwrap_err().kind(), std::io::ErrorKind::ConnectionRefused);
    for address in [first, second] {
        driver.dial(&address.to_string()).unwrap();
        let mut rails = Vec::new();
        while rails.len() < 2 {
            for event in poll(&mut driver) {
                if let LinkEvent::Opened(_, link) = event {
                    rails.push(driver.rails().swap_remove(link.profile.rail.into()));
                }
            }
        }
        assert_eq!(rails, ["lo", "lo"]);
    }
}

#[test]
#[timeout(60_000)]
fn the_listeners_share_one_room() {
    let (mut driver, [first, second, _]) = driver();
    let _callers = [first, first, second, second].map(|address| TcpStream::connect(address).unwrap());
    for (room, expected) in [(3, 3), (0, 0), (3, 1)] {
        driver.set_room(room);
        let mut accepted = 0;
        while accepted < expected {
            accepted += poll(&mut driver).len();
        }
        assert_eq!(accepted + poll(&mut driver).len(), expected);
    }
}

#[test]
#[timeout(10_000)]
fn a_link_s_rail_is_that_of_its_local_address() {
    let ips = [[10, 0, 0, 1], [10, 1, 0, 1], [10, 9, 9, 9]].map(Into::into);
    let interface = |label: &str, ip| Interface { label: label.into(), ip, prefix: 24, is_up: true };
    let cards = Cards::new(vec![interface("a", ips[0]), interface("b", ips[1])]).reorder(<[_]>::reverse);
    let rail = |cards: &Cards, ip| {
        let profile = cards.profile(ip);
        (cards.rails().swap_remove(profile.rail.into()), profile.cpu_bound)
    };
    assert_eq!(ips.map(|ip| rail(&cards, Some(ip))), ["a", "b", "b"].map(|name| (name.into(), false)));
    assert_eq!(rail(&cards, None), ("lo".into(), true));
    assert_eq!(rail(&Cards::default(), Some(ips[0])), ("tcp".into(), false));
}
