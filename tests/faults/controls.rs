//! The cluster's controls do what the sweeps count on.

use std::time::Duration;

use ntest::timeout;
use stratos::sim::{Cluster, Lanes, Model};
use stratos::{Any, Error, Flow, Priority, Qos};

/// Two linked ranks, each with a plain flow and an urgent one.
fn pair() -> ([[Flow; 2]; 2], Cluster) {
    let cluster = Cluster::new(2, Model::default()).unwrap();
    cluster.session(0).connect(cluster.session(1).address()).unwrap();
    let flow = |rank, label, qos| cluster.session(rank).flow(label, qos).unwrap();
    let flows = [0, 1].map(|rank| [flow(rank, 0, Qos::fifo()), flow(rank, 1, Qos::priority(Priority::HIGH))]);
    cluster.run();
    (flows, cluster)
}

fn send_on_both_lanes(cluster: &Cluster, flows: &[[Flow; 2]; 2], from: usize) {
    let to = cluster.session(from).peer(1 - from).unwrap();
    flows[from].iter().for_each(|flow| flow.send(to, 0, &1_u8).unwrap());
    cluster.run();
}

fn arrived(flows: &[Flow; 2]) -> [bool; 2] {
    flows.each_ref().map(|flow| flow.try_probe(Any, Any).unwrap().is_some())
}

#[test]
#[timeout(60_000)]
fn a_stall_holds_its_lanes_in_one_direction_until_it_ends() {
    for (lanes, passes) in [(Lanes::All, [false; 2]), (Lanes::Express, [true, false]), (Lanes::Main, [false, true])] {
        let (flows, cluster) = pair();
        cluster.set_stalled(0, 1, lanes, true);
        (0..2).for_each(|from| send_on_both_lanes(&cluster, &flows, from));
        assert_eq!([arrived(&flows[0]), arrived(&flows[1])], [[true; 2], passes], "{lanes:?}");
        cluster.set_stalled(0, 1, lanes, false);
        cluster.run();
        assert_eq!(arrived(&flows[1]), [true; 2], "{lanes:?}");
    }
}

#[test]
#[timeout(60_000)]
fn what_a_stall_holds_is_lost_by_a_kill_and_not_by_a_close() {
    for closes in [false, true] {
        let (flows, cluster) = pair();
        cluster.set_stalled(0, 1, Lanes::Main, true);
        send_on_both_lanes(&cluster, &flows, 0);
        if closes {
            cluster.start_close(0)
        } else {
            cluster.kill(0)
        }
        cluster.run_for(Duration::from_secs(5));
        cluster.set_stalled(0, 1, Lanes::Main, false);
        cluster.run();
        assert_eq!(arrived(&flows[1]), [closes, true]);
        let error = flows[1][0].send(cluster.session(1).peer(0).unwrap(), 0, &1_u8).unwrap_err();
        assert_eq!(matches!(error, Error::PeerLeft { .. }), closes, "{error}");
    }
}

#[test]
#[timeout(60_000)]
fn single_steps_keep_to_their_limit_and_come_to_rest() {
    let (flows, cluster) = pair();
    let (start, micro) = (cluster.now(), Duration::from_micros(1));
    flows[0][0].send(cluster.session(0).peer(1).unwrap(), 0, &1_u8).unwrap();
    while cluster.step(micro) {}
    assert_eq!((cluster.now() - start, cluster.unexpected_envelopes(1)), (micro, 0));
    while cluster.step(Duration::MAX) {}
    assert_eq!(((cluster.now() - start).as_micros(), cluster.unexpected_envelopes(1)), (5, 1));
}
