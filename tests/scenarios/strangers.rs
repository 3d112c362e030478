//! Connections from those who are not members. They are dropped, and the job does not notice.

use std::fs::File;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use stratos::{Address, Any, Error, Key, Peer, Qos};

use crate::support::*;

on_rows! {
    strangers_that_send_junk_are_dropped: [thread_on, thread_off] [shm, tcp, ofi_tcp, ofi_shm],
    sessions_with_another_key_are_dropped: [thread_on, thread_off] [shm, tcp, ofi_tcp, ofi_shm],
    silent_strangers_are_dropped_at_the_handshake_s_time_limit: [thread_on] [shm, tcp, ofi_tcp, ofi_shm],
    a_member_gets_in_past_more_strangers_than_the_limit: [thread_on, thread_off] [shm, tcp, ofi_tcp, ofi_shm],
}

/// The most strangers that a session keeps in their handshakes, and for how long.
const HANDSHAKES: usize = 128;
const HANDSHAKE_TIME: Duration = Duration::from_secs(10);

/// Rank 1 runs `pester` with the address of rank 0, which must be none the worse for it, and none the wiser.
fn unnoticed(job: Job, pester: impl FnOnce(&Rank, &Address, Peer) -> Outcome) {
    job.pair(|me, peer| {
        // A link's first large message may open more.
        me.exchange(&me.flow, peer, 0, 100 * KIB);
        me.meet();
        let (events, held) = (later_events(&me.session), (descriptors().len(), shared_mappings()));
        let mut wildcard = me.session.flow(1, Qos::fifo())?.irecv(Any, Any, blank(8))?;
        me.meet_idle();
        if me.leads() {
            // It echoes until the empty message.
            while let (status, bytes) = me.flow.recv_vec::<u8>(Any, Any)?
                && !status.is_empty()
            {
                me.flow.send(status.peer(), 0, &bytes)?;
            }
            eventually(|| !me.session.progress() && (descriptors().len(), shared_mappings()) == held);
        } else {
            pester(me, &me.addresses[0], peer)?;
            send_payload(&me.flow, peer, 0, 0);
        }
        assert!(!wildcard.test());
        assert_no_event(&events);
        assert_eq!(me.session.peers(), [peer]);
        Ok(())
    });
}

fn echo(me: &Rank, peer: Peer) {
    send_payload(&me.flow, peer, 0, 100 * KIB);
    expect_payload(&me.flow, peer, 0, 100 * KIB);
}

/// A connection that opens as one of the two of a `tcp` link does.
fn lane(address: &Address, index: u8, token: u8) -> Stranger {
    Stranger::connect(address).say(&[&b"STRTCP01"[..], &[index, 2], &[token; 16]].concat())
}

/// Both lanes, once the session has answered them. The first is the express lane.
fn twins(address: &Address, token: u8) -> [Stranger; 2] {
    let lanes = [0, 1].map(|index| lane(address, index, token));
    assert!(lanes[0].is_answered(), "this is not how a link opens");
    lanes
}

fn frame(head: u32, payload: u32, bytes: &[u8]) -> Vec<u8> {
    [&head.to_le_bytes(), &payload.to_le_bytes(), bytes].concat()
}

/// Strangers that get the driver's opening right, and what follows wrong.
fn near_misses(me: &Rank, address: &Address) -> Vec<Stranger> {
    if me.driver() == "shm" {
        let file = File::open("/dev/null").unwrap();
        let pass = |count| Stranger::connect(address).pass(b"STRSHM02", &vec![file.as_fd(); count]);
        return [0, 1, 2, 3, 16].map(pass).into();
    }
    let frames = [
        (0, frame(60, 0, &payload(0, 60))),
        (0, frame(u32::MAX, u32::MAX, &[])),
        (0, frame(8, u32::MAX, b"STRATOS\0")),
        (0, frame(12, 0, b"STRATOS\0\xff\xff\xff\xff")),
        (1, frame(60, 0, &payload(0, 60))),
    ];
    let open = |(token, (lane, frame)): (u8, (usize, Vec<u8>))| {
        let mut lanes = twins(address, token);
        lanes.swap(0, lane);
        let [speaker, other] = lanes;
        [speaker.say(&frame), other]
    };
    (0..).zip(frames).flat_map(open).collect()
}

fn strangers_that_send_junk_are_dropped(job: Job) {
    unnoticed(job, |me, address, peer| {
        let start = Instant::now();
        let junk = [b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n".into(), vec![0; 64], payload(0, 32 * KIB)];
        let mut strangers = near_misses(me, address);
        strangers.extend(junk.iter().map(|bytes| Stranger::connect(address).say(bytes)));
        // These hang up by themselves, as a check of the port does.
        drop([Stranger::connect(address), Stranger::connect(address).say(b"STR")]);
        echo(me, peer);
        eventually(|| strangers.iter().all(Stranger::is_dropped));
        assert!(start.elapsed() < HANDSHAKE_TIME, "one was dropped for its silence, not for its junk");
        echo(me, peer);
        Ok(())
    });
}

fn sessions_with_another_key_are_dropped(job: Job) {
    unnoticed(job, |me, address, peer| {
        for index in [0, 15, 31].repeat(10) {
            let mut bytes = me.session.key().to_bytes();
            bytes[index] ^= 1;
            let refusal = me.builder().key(Key::from_bytes(bytes)).build()?.connect(address);
            assert_is!(refusal, Err(Error::PeerFailed { cause, .. }) if cause.contains("another key"));
            echo(me, peer);
        }
        Ok(())
    });
}

fn silent_strangers_are_dropped_at_the_handshake_s_time_limit(job: Job) {
    unnoticed(job, |me, address, peer| {
        // Each falls silent at another stage.
        let (start, mut strangers) = (Instant::now(), vec![Stranger::connect(address)]);
        if me.driver() != "shm" {
            strangers.push(Stranger::connect(address).say(b"STRTCP01"));
            strangers.push(lane(address, 0, 0));
            strangers.extend(twins(address, 1));
        }
        let held = descriptors().len();
        let outsider = me.builder().key(Key::random()?).progress(stratos::ProgressThread::Off).build()?;
        outsider.connect_timeout(address, Duration::ZERO)?;
        assert!(descriptors().len() > held);
        echo(me, peer);

        // Nothing else wakes the session meanwhile.
        eventually(|| strangers.iter().all(Stranger::is_dropped));
        assert!(start.elapsed() < HANDSHAKE_TIME + NOTICE, "they were kept for {:?}", start.elapsed());
        echo(me, peer);
        // It keeps its sockets, so rank 0 has its own back only if it has hung up by itself.
        std::mem::forget(outsider);
        Ok(())
    });
}

fn a_member_gets_in_past_more_strangers_than_the_limit(job: Job) {
    job.unlinked().run(2, |me| {
        let (events, held) = (me.session.events(), descriptors().len());
        me.meet_idle();
        if me.leads() {
            let member = expect_joined(&events);
            me.exchange(&me.flow, member, 0, MIB);
            me.meet();
            // A link has two at most, and once it is open those of a provider's connections and of an endpoint.
            let held = held + if me.provider().is_some() { 16 } else { 0 };
            assert!(descriptors().len() <= held + 2 * (HANDSHAKES + 1), "{} descriptors", descriptors().len());
            assert_no_event(&events);
            me.meet();
            eventually(|| !me.session.progress() && descriptors().len() <= held + 2);
            return Ok(());
        }
        let start = Instant::now();
        let mut crowd = Vec::from_iter((0..3 * HANDSHAKES).map(|_| Stranger::connect(&me.addresses[0])));
        // More keep coming while the member is in its handshake.
        let peer = loop {
            if let Some(peer) = me.session.connect_timeout(&me.addresses[0], Duration::from_millis(1))? {
                break peer;
            }
            crowd.extend((crowd.len() < 3 * HANDSHAKES + 64).then(|| Stranger::connect(&me.addresses[0])));
        };
        me.exchange(&me.flow, peer, 0, MIB);
        eventually(|| crowd.iter().filter(|stranger| !stranger.is_dropped()).count() <= HANDSHAKES);
        assert!(start.elapsed() < HANDSHAKE_TIME, "room was made only by the strangers' time limit");
        me.meet();
        me.meet();
        drop(crowd);
        Ok(())
    });
}
