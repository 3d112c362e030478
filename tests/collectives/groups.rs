//! Groups, and how their traffic stays apart from the program's.

use fastrand::Rng;
use ntest::timeout;
use stratos::{Any, Group, Qos};

use crate::case::*;
use crate::rig::*;

#[test]
#[timeout(300_000)]
fn overlapping_groups_in_any_order_share_a_flow() {
    let (rig, mut rng) = (Rig::new(9), Rng::with_seed(1));
    let subgroup = |index: usize| {
        let mut ranks = Vec::from_iter(0..9);
        rng.shuffle(&mut ranks);
        ranks.truncate(rng.usize(1..=9));
        let of_peers = |&rank: &usize| {
            Group::of_peers(rig.flow(rank), ranks.iter().map(|&other| rig.session(rank).peer(other).unwrap())).unwrap()
        };
        if index.is_multiple_of(2) { rig.of_ranks(&ranks) } else { ranks.iter().map(of_peers).collect() }
    };
    let subgroups: Vec<_> = (0..12).map(subgroup).collect();
    let start = |index: usize| {
        let (groups, bytes) = (&subgroups[rng.usize(..12)], [30, 40 * KIB][rng.usize(..2)]);
        rig.start(groups, Case::random(&mut rng, KINDS[index % KINDS.len()], groups.len(), bytes))
    };
    (0..120).map(start).collect::<Vec<_>>().into_iter().rev().for_each(Flight::check);
    rig.check_clean(0..9);
}

#[test]
#[timeout(300_000)]
fn collectives_on_different_flows_may_start_in_any_order() {
    let rig = Rig::new(3);
    let other: Vec<_> =
        (0..3).map(|rank| rig.world[rank].on(&rig.session(rank).flow(7, Qos::fifo()).unwrap()).unwrap()).collect();
    let case = Case::new(Allreduce, 3, 4);
    let mut flights = [rig.prepare(&rig.world, case), rig.prepare(&other, Case { seed: 1, ..case })];
    (0..3).for_each(|member| [member, member + 1].into_iter().for_each(|turn| flights[turn % 2].start(member)));
    flights.into_iter().for_each(Flight::check);
}

#[test]
#[timeout(300_000)]
fn a_flow_that_is_closed_and_opened_again_keeps_its_count() {
    let rig = Rig::new(3);
    let mut groups = rig.all(5, Qos::fifo());
    for seed in 0..3 {
        rig.start(&groups, Case { seed, ..Case::new(Allgather, 3, 2) }).check();
        groups.pop();
        rig.cluster.run();
        groups.push(Group::all(&rig.session(2).flow(5, Qos::fifo()).unwrap()).unwrap());
    }
}

#[test]
#[timeout(300_000)]
fn a_group_names_its_members() {
    let rig = Rig::new(4);
    let peer = |rank| rig.session(1).peer(rank).unwrap();
    let by_peers = Group::of_peers(rig.flow(1), [3, 1, 0].map(peer)).unwrap();
    for group in [Group::of_ranks(rig.flow(1), [3, 1, 0]).unwrap(), by_peers] {
        assert_eq!((group.size(), group.index()), (3, 1));
        assert_eq!([0, 1, 2].map(|index| group.peer(index).unwrap()), [3, 1, 0].map(peer));
        assert_eq!([0, 1, 2, 3].map(|rank| group.index_of(peer(rank))), [Some(2), Some(1), None, Some(0)]);
        assert_eq!(group.index_of(rig.session(2).peer(0).unwrap()), None);
        assert!(group.peer(3).is_err());
    }
    assert_eq!(rig.world[1].index_of(peer(2)), Some(2));

    let by_address = rig.session(0).connect(rig.session(3).address()).unwrap();
    assert_eq!((rig.world[0].peer(3), rig.world[0].index_of(by_address)), (Ok(by_address), Some(3)));
}

#[test]
#[timeout(300_000)]
fn links_open_only_to_the_members_that_are_talked_to() {
    let rig = Rig::new(32);
    let links = |rank: usize| rig.session(rank).peers().len();
    rig.cluster.run();
    assert_eq!((0..32).map(links).sum::<usize>(), 0);
    rig.check(Case::new(Broadcast, 32, 1));
    assert_eq!((links(0), links(31), (0..32).map(links).sum()), (5, 1, 2 * 31));
    rig.check(Case::new(Allreduce, 32, 1));
    assert!((0..32).all(|rank| links(rank) == 5));
}

#[test]
#[timeout(300_000)]
fn no_receive_probe_or_claim_sees_their_messages() {
    for count in [0, 1, 64 * KIB] {
        let rig = Rig::new(2);
        let (flow, root) = (rig.flow(1), rig.session(1).peer(0).unwrap());
        let check_blind = || {
            assert_eq!(flow.try_probe(Any, Any), Ok(None));
            assert_eq!(flow.try_probe(root, Any), Ok(None));
            assert!((0..4).all(|tag| flow.try_claim(root, tag).unwrap().is_none()));
        };
        let mut early = rig.prepare(&rig.world, Case::new(Broadcast, 2, count));
        early.start(0);
        rig.cluster.run();
        assert_eq!(rig.cluster.unexpected_envelopes(1), 1);
        check_blind();

        let mut receives =
            [flow.irecv_vec::<u8>(Any, Any), flow.irecv_vec(root, Any), flow.irecv_vec(Any, 2)].map(Result::unwrap);
        let mut claim = flow.iclaim(Any, Any).unwrap();
        early.start(1);
        early.check();
        rig.check(Case::new(Broadcast, 2, count));
        check_blind();
        assert!(!claim.test() && receives.iter_mut().all(|receive| !receive.test()));
    }
}

#[test]
#[timeout(300_000)]
fn a_blocking_receive_passes_over_their_messages() {
    let rig = Rig::new(2).linked();
    let mut flight = rig.prepare(&rig.world, Case::new(Broadcast, 2, 1));
    // The frames stay in the lane, where the small path looks first.
    rig.cluster.set_paused(1, true);
    flight.start(0);
    rig.flow(0).send(rig.session(0).peer(1).unwrap(), 1, &7_u64).unwrap();
    rig.cluster.run();
    let mut value = 0_u64;
    rig.flow(1).recv(rig.session(1).peer(0).unwrap(), Any, &mut value).unwrap();
    assert_eq!(value, 7);
    flight.run(1).unwrap();
    flight.check();
}

#[test]
#[timeout(300_000)]
fn every_tag_stays_the_program_s() {
    let tags = [0, 1, 2, 3, 1 << 40, 1 << 40 | 1, 2 << 40 | 1, 1 << 63 | 2, u64::MAX];
    for words in [1, 8 * KIB] {
        let rig = Rig::new(2);
        let (to, from) = (rig.session(0).peer(1).unwrap(), rig.session(1).peer(0).unwrap());
        let _sends = tags.map(|tag| rig.flow(0).isend(to, tag, vec![tag; words]).unwrap());
        (0..4).for_each(|seed| rig.check(Case { seed, ..Case::new(Allreduce, 2, words) }));
        for tag in tags.into_iter().rev() {
            let (status, data) = rig.flow(1).irecv_vec::<u64>(from, tag).unwrap().wait().unwrap();
            assert_eq!((status.tag(), data), (tag, vec![tag; words]));
        }
    }
}
