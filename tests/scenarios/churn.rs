//! Thousands of processes come and go, and the session that they visit has everything back.

use std::process;

use stratos::{Any, Builder, Error, Event, Events, Peer, Priority, Qos, wait_all};

use crate::support::*;

on_rows! {
    memory_descriptors_and_credits_come_back_after_thousands_of_peers: [thread_on] [shm, tcp, ofi_tcp, ofi_shm],
}

/// A peer's place is used again once 256 more have gone, so memory is flat from then on.
const WARM: usize = 300;
const VISITS: usize = 2200;

/// A provider takes many times longer to start and to connect.
const VISITS_OVER_LIBFABRIC: usize = 60;

/// So small that a few visitors' credit would use them up.
const BYTES: usize = MIB;
const ENVELOPES: usize = 8000;

/// Each visitor sends enough on each lane to be lent credit in both currencies.
const MESSAGES: u64 = 140;
const LEN: usize = 256;

fn limits(builder: Builder) -> Builder {
    builder.unexpected_limit(BYTES).envelope_limit(ENVELOPES)
}

/// Every third visitor is killed, with a large send that nobody has received.
fn dies(visit: usize) -> bool {
    visit.is_multiple_of(3)
}

fn visit(me: &Rank, number: usize) -> Outcome {
    let session = me.builder().progress(stratos::ProgressThread::Off).build()?;
    let flows = [session.flow(1, Qos::fifo())?, session.flow(2, Qos::priority(Priority::HIGH))?];
    let host = session.connect(&me.addresses[0])?;
    for flow in &flows {
        (0..MESSAGES).try_for_each(|tag| flow.isend(host, tag, payload(tag, LEN)).map(drop))?;
    }
    if dies(number) {
        drop(flows[0].isend(host, MESSAGES, blank(100 * KIB))?);
    }
    flows[0].recv(host, 0, &mut 0_u8)?;
    if dies(number) {
        signal(process::id(), libc::SIGKILL);
    }
    Ok(session.close()?)
}

/// The visitor's messages are held until it has gone, and it has requests of this end's open then.
fn host(me: &Rank, events: &Events, number: usize) -> Outcome<Peer> {
    let flows = [me.session.flow(1, Qos::fifo())?, me.session.flow(2, Qos::fifo())?];
    let peer = expect_joined(events);
    flows.iter().try_for_each(|flow| flow.probe(peer, MESSAGES - 1).map(drop))?;
    let unmatched = [me.flow.irecv(peer, 0, blank(8))?, me.flow.isend(peer, 0, blank(100 * KIB))?];
    flows[0].send(peer, 0, &0_u8)?;
    let event = events.wait()?;
    assert_eq!((event.peer(), matches!(event, Event::Failed { .. })), (peer, dies(number)), "{event:?}");
    assert!(wait_all(unmatched).iter().all(Result::is_err));
    flows.iter().for_each(|flow| (0..MESSAGES).for_each(|tag| expect_payload(flow, peer, tag, LEN)));
    Ok(peer)
}

/// Rank 1 sends more bytes than the limit, in nearly as many messages as the main lanes may hold. All the envelopes
/// must arrive with no receive posted, and about the limit's worth of sends complete.
fn check_credit(me: &Rank, peer: Peer) -> Outcome {
    const COUNT: u64 = (ENVELOPES * 3 / 4) as u64;
    if me.leads() {
        me.flow.probe(peer, COUNT - 1)?;
        me.meet();
        me.meet();
        (0..COUNT).for_each(|tag| expect_payload(&me.flow, peer, tag, KIB));
    } else {
        let mut sends = Vec::from_iter((0..COUNT).map(|tag| me.flow.isend(peer, tag, payload(tag, KIB)).unwrap()));
        me.meet();
        let completed = sends.iter_mut().map(|send| usize::from(send.test())).sum::<usize>();
        assert!(completed * KIB >= BYTES * 7 / 8, "only {completed} sends have completed");
        me.meet();
        assert!(wait_all(sends).iter().all(Result::is_ok));
    }
    Ok(())
}

fn memory_descriptors_and_credits_come_back_after_thousands_of_peers(job: Job) {
    job.with(limits).pair(|me, peer| {
        let (events, held) = (later_events(&me.session), (descriptors().len(), shared_mappings()));
        let visits = if me.provider().is_some() { VISITS_OVER_LIBFABRIC } else { VISITS };
        let (mut departed, mut warm) = (Vec::with_capacity(WARM + visits), 0);
        me.meet_idle();
        for number in 0..WARM + visits {
            if number == WARM {
                warm = heap();
            }
            if me.leads() {
                departed.push(host(me, &events, number)?);
                me.flow.send(peer, 0, &0_u8)?;
            } else {
                let visitor = forked(|| visit(me, number));
                if dies(number) {
                    visitor.expect_killed()
                } else {
                    visitor.expect_success()
                }
                me.flow.recv(peer, 0, &mut 0_u8)?;
            }
        }
        // Four bytes for each visitor would be more than this. On `ofi`, the ranks' own link holds what is not yet
        // acknowledged, and one visitor's buffers would be more.
        let slack = if me.provider().is_some() { 64 * KIB } else { 8 * KIB };
        assert!(heap() < warm + slack, "the heap grew from {warm} to {} bytes", heap());
        if me.provider().is_some() {
            // Its own connections end when it next looks at them.
            eventually(|| !me.session.progress() && descriptors().len() <= held.0);
        }
        assert_eq!((descriptors().len(), shared_mappings()), held);
        check_credit(me, peer)?;

        for &old in &departed {
            for error in [me.flow.send(old, 0, &0_u8).unwrap_err(), me.flow.try_probe(old, Any).unwrap_err()] {
                assert_is!(error, Error::PeerLeft { peer, .. } | Error::PeerFailed { peer, .. } if peer == old);
            }
        }
        departed.sort_unstable();
        assert!(departed.windows(2).all(|pair| pair[0] != pair[1]), "two visitors had one handle");
        assert_eq!(me.session.peers(), [peer]);
        Ok(())
    });
}
