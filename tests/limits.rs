//! The stated limits that refuse a call.

use std::time::Duration;

use ntest::timeout;
use stratos::sim::{Cluster, Model};
use stratos::{Error, Qos, Result, Session};

#[track_caller]
fn assert_limit<T: std::fmt::Debug>(result: Result<T>, word: &str) {
    assert!(matches!(&result, Err(Error::Limit { message, .. }) if message.contains(word)), "{result:?}");
}

#[test]
#[timeout(120_000)]
fn one_label_too_many_is_refused_and_the_old_ones_still_open() {
    let cluster = Cluster::new(1, Model::default()).unwrap();
    let session = cluster.session(0);
    (0..1 << 20).for_each(|label| drop(session.flow(label, Qos::fifo()).unwrap()));
    assert_limit(session.flow(1 << 20, Qos::fifo()), "1048576");
    assert_eq!(session.flow(7, Qos::fifo()).unwrap().label(), 7);
}

#[test]
#[timeout(60_000)]
fn a_message_too_long_to_allocate_for_is_not_lost() {
    for limit in [10, 100_000] {
        let cluster =
            Cluster::with_settings(2, Model::default(), |_| Session::builder().allocation_limit(limit)).unwrap();
        let [out, into] = [0, 1].map(|rank| cluster.session(rank).flow(0, Qos::fifo()).unwrap());
        let (to, from) = (cluster.session(0).peer(1).unwrap(), cluster.session(1).peer(0).unwrap());
        let _sends = [limit, limit + 1].map(|len| out.isend(to, 0, vec![5_u8; len]).unwrap());
        assert_eq!(into.recv_vec::<u8>(from, 0).unwrap().1.len(), limit);
        // Once as it arrives, and once as it waits.
        (0..2).for_each(|_| assert_limit(into.recv_vec::<u8>(from, 0), "allocation_limit"));
        let mut buffer = vec![0_u8; limit + 1];
        into.recv(from, 0, &mut buffer).unwrap();
        assert_eq!(buffer, vec![5; limit + 1]);
    }
}

#[test]
#[timeout(60_000)]
fn the_peer_timeout_is_from_two_seconds_to_a_day() {
    for (seconds, fits) in [(0, false), (1, false), (2, true), (86_400, true), (86_401, false), (u64::MAX, false)] {
        let built = Session::builder().drivers("shm").peer_timeout(Duration::from_secs(seconds)).build();
        assert_eq!(built.err().map(|error| error.to_string().contains("from 2 to 86400")), (!fits).then_some(true));
    }
}
