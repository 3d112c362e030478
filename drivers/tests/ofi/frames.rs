//! Lanes: order, flow control, sleeping and ending.

use std::io::ErrorKind;
use std::time::Duration;

use ntest::timeout;
use stratos_drivers::{Driver, Lane};

use crate::rig::*;

const LONG: Duration = Duration::from_secs(30);

#[test]
#[timeout(120_000)]
fn frames_of_every_size_arrive_in_order_and_wake_their_receiver() {
    on_pairs(|[mut first, mut second], [mut sender, mut receiver]| {
        let main = [(1, 0), (40, 0), (41, 1), (4072, 0), (36 * 1024, 0), (9, 64 * 1024)].map(|size| (Lane::Main, size));
        let express = [(8, 0), (12 * 1024, 0)].map(|size| (Lane::Express, size));
        for (seed, (lane, (head, payload))) in [&main[..], &express].concat().repeat(20).into_iter().enumerate() {
            let frame = [pattern(seed, head), pattern(seed + 1, payload)];
            let mut done = sender.send(lane, &frame[0], &frame[1]);
            while !done {
                [&mut first, &mut second].into_iter().for_each(Node::poll);
                done = sender.link.senders[lane as usize].commit(&frame[1]).unwrap();
            }
            let meanwhile = || {
                first.poll();
                assert!(second.sleep(LONG), "a wake-up was lost");
            };
            assert!(receiver.receive(lane, meanwhile).unwrap() == frame, "frame {seed} differs");
        }
    });
}

#[test]
#[timeout(120_000)]
fn a_link_that_is_not_read_fills_up_and_holds_up_no_other() {
    on_pairs(|[mut first, mut second], [mut flooder, mut unread]| {
        let (mut third, mut sent) = (Node::new(&[first.device.clone()]), 0);
        let [mut pinger, mut pinged] = link(&mut third, &mut second);
        let mut resume = |first: &mut Node, second: &mut Node, flooder: &mut End| {
            (0..2000).any(|_| {
                [&mut *first, &mut *second, &mut third].into_iter().for_each(Node::poll);
                flooder.link.senders[1].commit(&[]).unwrap()
            })
        };
        while flooder.send(Lane::Main, &pattern(sent, 1000), &[]) || resume(&mut first, &mut second, &mut flooder) {
            sent += 1;
            assert!(sent < 300, "the lane has taken more than its window");
        }
        assert!(pinger.send(Lane::Main, b"ping", &[]));
        assert_eq!(pinged.receive(Lane::Main, || second.poll()).unwrap()[0], b"ping");

        for seed in 0..sent {
            assert_eq!(unread.receive(Lane::Main, || second.poll()).unwrap()[0], pattern(seed, 1000));
        }
        while !first.events.ready.iter().any(|(id, ready)| *id == flooder.id && ready.can_write(Lane::Main)) {
            assert!(first.sleep(LONG), "no poll told of the room");
        }
    });
}

#[test]
#[timeout(120_000)]
fn an_idle_driver_is_not_woken() {
    on_pairs(|mut nodes, [mut sender, mut receiver]| {
        assert!(sender.send(Lane::Main, &pattern(0, 20_000), &[]));
        receiver.receive(Lane::Main, || nodes.iter_mut().for_each(Node::poll)).unwrap();
        for node in &mut nodes {
            assert!((0..1000).any(|_| !node.sleep(Duration::from_millis(200))), "it keeps waking");
        }
    });
}

#[test]
#[timeout(120_000)]
fn a_settled_link_can_be_dropped_while_its_peer_stands_still() {
    on_pairs(|[first, mut second], [mut sender, mut receiver]| {
        let frames = || (0..10).flat_map(|seed| Lane::BOTH.map(|lane| (lane, pattern(seed, 3000))));
        frames().for_each(|(lane, head)| assert!(sender.send(lane, &head, &[])));
        while !sender.link.senders.iter().all(|sender| sender.is_settled()) {}
        drop((sender, first));

        let mut receive = |lane| receiver.receive(lane, || assert!(second.sleep(LONG), "a wake-up was lost"));
        frames().for_each(|(lane, head)| assert_eq!(receive(lane).unwrap()[0], head));
        for lane in Lane::BOTH {
            let kind = receive(lane).unwrap_err().kind();
            assert!(matches!(kind, ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset), "{kind:?}");
        }
        assert!(receiver.link.senders[0].reserve(1, 0).is_some() && receiver.link.senders[0].commit(&[]).is_err());
    });
}

#[test]
#[timeout(120_000)]
fn two_drivers_can_link_again_and_again() {
    on_pairs(|[mut first, mut second], mut ends| {
        for round in 0..20 {
            // The ends learn of each close at different moments.
            assert!(first.driver.close(ends[0].id));
            (0..round % 3 * 10).for_each(|_| second.poll());
            assert!(second.driver.close(ends[1].id));
            [&mut first, &mut second].into_iter().for_each(|node| node.events.links.clear());
            ends = link(&mut first, &mut second);
            for (from, to) in [(0, 1), (1, 0)] {
                assert!(ends[from].send(Lane::Express, &[round], &[]));
                let frame =
                    ends[to].receive(Lane::Express, || [&mut first, &mut second].into_iter().for_each(Node::poll));
                assert_eq!(frame.unwrap()[0], [round]);
            }
        }
    });
}

#[test]
#[timeout(120_000)]
fn each_further_card_is_a_rail_with_a_route_of_its_own() {
    for device in devices() {
        let [mut first, mut second] = [2, 3].map(|count| Node::new(&vec![device.clone(); count]));
        let (address, taken) = (second.driver.address(), first.driver.routes(&second.driver.address()).remove(0));
        let others = first.driver.other_routes(&address, &taken);
        assert_eq!((first.driver.rails(), others.len()), (vec![device.name().to_owned(); 2], 1));
        for (rail, route) in [&taken, &others[0]].into_iter().enumerate() {
            let [mut sender, mut receiver] = link_along(route, &mut first, &mut second);
            assert_eq!([sender.link.profile.rail, receiver.link.profile.rail], [rail as u8; 2]);
            assert!(sender.send(Lane::Express, b"hello", &[]));
            assert_eq!(receiver.receive(Lane::Express, || second.poll()).unwrap()[0], b"hello");
        }
    }
}
