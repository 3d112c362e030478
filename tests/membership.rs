//! Events, and the handles of peers that have gone.

use std::time::Duration;

use ntest::timeout;
use stratos::sim::{Cluster, Model};
use stratos::{Any, Error, Event, Events, Group, Peer, Qos, Session, raw, wait_any};

fn all(events: &Events) -> Vec<String> {
    let shown = |event: Event| event.to_string().split(':').next().unwrap().to_owned();
    std::iter::from_fn(|| events.test().unwrap()).map(shown).collect()
}

fn greet(cluster: &Cluster, from: usize) {
    let session = cluster.session(from);
    session.flow(0, Qos::fifo()).unwrap().send(session.peer(0).unwrap(), 0, &[from]).unwrap();
    cluster.run();
}

#[test]
#[timeout(60_000)]
fn each_subscription_hears_of_each_peer_once() {
    let cluster = Cluster::new(4, Model::default()).unwrap();
    let (session, early) = (cluster.session(0), cluster.session(0).events());
    (0..3).for_each(|rank| greet(&cluster, rank));
    cluster.session(1).close().unwrap();
    cluster.run();
    let late = session.events();
    cluster.kill(2);
    cluster.run();
    cluster.kill(3);
    assert!(session.connect(cluster.session(3).address()).is_err());

    let failures = ["rank 2 has failed", "peer 1 has failed"];
    assert_eq!(all(&early), [&["rank 1 has joined", "rank 2 has joined", "rank 1 has left"], &failures[..]].concat());
    assert_eq!(all(&late), [&["rank 2 has joined"], &failures[..]].concat());
    let flow = session.flow(0, Qos::fifo()).unwrap();
    (0..3).for_each(|rank| assert_eq!(flow.recv_vec::<usize>(Any, 0).unwrap().1, [rank]));
}

#[test]
#[timeout(60_000)]
fn one_wait_covers_events_and_messages() {
    let cluster = Cluster::new(2, Model::default()).unwrap();
    let (session, events) = (cluster.session(0), cluster.session(0).events());
    let receive = session.flow(1, Qos::fifo()).unwrap().irecv_vec::<u8>(Any, 0).unwrap();
    let (mut requests, mut cancelled) = ([receive, events.ready()], events.ready::<()>());
    assert!(!requests[1].wait_timeout(Duration::from_secs(1)));
    cancelled.cancel();
    assert_eq!(cancelled.wait().unwrap_err().error, Error::Cancelled);

    greet(&cluster, 1);
    assert_eq!(wait_any(&mut requests), Some(1));
    assert!(raw::events_ready(&events).wait(session).is_ok());
    assert_eq!(all(&events), ["rank 1 has joined"]);

    let orphan = events.ready::<()>();
    drop(events);
    assert_eq!(orphan.wait().unwrap_err().error, Error::Cancelled);
}

#[test]
#[timeout(60_000)]
fn closing_ends_the_waits_but_keeps_the_events() {
    let cluster = Cluster::new(2, Model::default()).unwrap();
    greet(&cluster, 1);
    let [unread, read] = [(); 2].map(|()| cluster.session(0).events());
    let (joined, watching) = (read.wait().unwrap(), read.ready::<()>());
    cluster.session(0).close().unwrap();
    assert_eq!(watching.wait().unwrap_err().error, Error::Closed);
    assert_eq!([read.wait(), unread.wait(), unread.wait()], [Err(Error::Closed), Ok(joined), Err(Error::Closed)]);
}

/// Has a new session join `master`, and go after `work`. Gives the peer that it was.
fn visit(master: &Session, events: &Events, work: impl FnOnce(Session, Peer)) -> Peer {
    let visitor = Session::builder().drivers("shm").key(master.key().clone()).build().unwrap();
    let host = visitor.connect(master.address()).unwrap();
    work(visitor, host);
    let peer = events.wait().unwrap().peer();
    assert_eq!(events.wait().unwrap().peer(), peer);
    peer
}

#[test]
#[timeout(120_000)]
fn a_handle_that_outlives_its_place_never_names_another_peer() {
    let master = Session::builder().drivers("shm").build().unwrap();
    let (events, flow) = (master.events(), master.flow(0, Qos::fifo()).unwrap());
    let left = visit(&master, &events, |_, _| {});
    let failed = visit(&master, &events, |visitor, _| {
        // A session that is dropped by a panic says no goodbye.
        let dying = std::thread::spawn(move || {
            let _visitor = visitor;
            std::panic::resume_unwind(Box::new(()))
        });
        assert!(dying.join().is_err());
    });
    let talker = visit(&master, &events, |visitor, host| {
        visitor.flow(0, Qos::fifo()).unwrap().send(host, 0, "kept").unwrap();
    });
    let group = Group::of_peers(&flow, [master.peer(0).unwrap(), left]).unwrap();

    let later: Vec<_> = (0..300).map(|_| visit(&master, &events, |_, _| {})).collect();
    let places = |peer: Peer| later.iter().filter(|other| other.to_bits()[1] == peer.to_bits()[1]).count();
    assert_eq!([left, failed, talker].map(places), [1, 1, 0]);

    assert!(matches!(flow.send(left, 0, "lost"), Err(Error::PeerLeft { peer, .. }) if peer == left));
    assert!(matches!(flow.probe(failed, 0), Err(Error::PeerFailed { peer, .. }) if peer == failed));
    assert!(matches!(group.barrier().run(), Err(Error::PeerLeft { peer, .. }) if peer == left));
    assert_eq!(flow.recv_vec::<u8>(talker, 0).unwrap().1, b"kept");
}
