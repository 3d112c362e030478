//! Looking at a message before naming its buffer: probes, claims, and receives that allocate.

use stratos::{Any, Error};

use crate::harness::*;

on_every_driver! {
    a_probe_shows_a_message_and_leaves_it,
    polling_with_a_probe_or_a_claim_finds_a_message,
    a_claimed_message_is_hidden_from_other_receives,
    a_posted_claim_takes_its_turn_among_the_receives,
    a_dropped_claim_lets_its_sender_complete,
    a_receive_can_allocate_its_buffer,
    a_receive_that_cannot_allocate_leaves_the_message,
}

/// Rank 0 sends `count` payloads of each size, tagged from 0. Rank 1 runs `receive` on each size, and starts them off
/// by meeting.
fn for_each_size(job: Job, count: u64, receive: impl Fn(&Rank, stratos::Peer, usize) -> Outcome) {
    job.pair(|me, peer| {
        for len in SIZES {
            if me.leads() {
                me.meet();
                let sends = (0..count).map(|tag| me.flow.isend(peer, tag, payload(tag, len)).unwrap());
                stratos::wait_all(sends).into_iter().try_for_each(|send| send.map(drop))?;
            } else {
                receive(me, peer, len)?;
                assert_eq!(me.flow.try_probe(Any, Any)?, None);
            }
        }
        Ok(())
    });
}

fn a_probe_shows_a_message_and_leaves_it(job: Job) {
    for_each_size(job, 2, |me, peer, len| {
        me.meet();
        let second = me.flow.probe(Any, 1)?;
        assert_eq!((second.peer(), second.tag(), second.len()), (peer, 1, len));
        assert_eq!(me.flow.try_probe(peer, 1)?, Some(second));
        assert_eq!(me.flow.probe(peer, Any)?.tag(), 0);
        assert_eq!(me.flow.try_probe(peer, 2)?, None);
        (0..2).for_each(|tag| expect_payload(&me.flow, peer, tag, len));
        Ok(())
    });
}

fn polling_with_a_probe_or_a_claim_finds_a_message(job: Job) {
    for_each_size(job, 2, |me, peer, len| {
        assert_is!(me.flow.try_claim(Any, Any)?, None);
        me.meet();
        let message = loop {
            match me.flow.try_claim(peer, Any)? {
                Some(message) => break message,
                None => std::thread::yield_now(),
            }
        };
        assert_payload(&message.irecv(blank(len))?.wait()?.1, 0, len);
        while me.flow.try_probe(peer, 1)?.is_none() {
            std::thread::yield_now();
        }
        expect_payload(&me.flow, peer, 1, len);
        Ok(())
    });
}

fn a_claimed_message_is_hidden_from_other_receives(job: Job) {
    for_each_size(job, 4, |me, peer, len| {
        me.meet();
        let [first, second, third] = [(); 3].map(|()| me.flow.claim(Any, Any).unwrap());
        let status = first.status();
        assert_eq!((status.peer(), status.tag(), status.len()), (peer, 0, len));
        expect_payload(&me.flow, peer, 3, len);

        let mut buffer = blank(len);
        assert_payload(&third.irecv(blank(len))?.wait()?.1, 2, len);
        me.session.scope(|scope| scope.irecv_claimed(second, &mut buffer).map(drop))?;
        assert_payload(&buffer, 1, len);
        assert_eq!(first.recv(&mut buffer)?, status);
        assert_payload(&buffer, 0, len);
        Ok(())
    });
}

fn a_posted_claim_takes_its_turn_among_the_receives(job: Job) {
    for_each_size(job, 3, |me, peer, len| {
        let before = me.flow.irecv(peer, Any, blank(len))?;
        let mut claim = me.flow.iclaim(Any, Any)?;
        let after = me.flow.irecv(Any, Any, blank(len))?;
        assert!(!claim.test());
        me.meet();
        assert_payload(&after.wait()?.1, 2, len);
        assert_payload(&before.wait()?.1, 0, len);
        let (status, message) = claim.wait()?;
        assert_eq!((status.tag(), status), (1, message.status()));
        assert_payload(&message.irecv(blank(status.len()))?.wait()?.1, 1, len);
        Ok(())
    });
}

fn a_dropped_claim_lets_its_sender_complete(job: Job) {
    for_each_size(job, 3, |me, peer, len| {
        let uncollected = me.flow.iclaim(peer, 0)?;
        me.meet();
        drop((me.flow.claim(peer, 1)?, uncollected));
        expect_payload(&me.flow, peer, 2, len);
        Ok(())
    });
}

fn a_receive_can_allocate_its_buffer(job: Job) {
    for_each_size(job, 2, |me, peer, len| {
        let expected = me.flow.irecv_vec(Any, Any)?;
        me.meet();
        me.flow.probe(peer, 1)?;
        assert_payload(&me.flow.recv_vec(peer, 1)?.1, 1, len);
        assert_payload(&expected.wait()?.1, 0, len);
        Ok(())
    });
}

fn a_receive_that_cannot_allocate_leaves_the_message(job: Job) {
    /// No size but 0 is a multiple of this.
    type Element = [u8; 11];
    for_each_size(job, 1, |me, peer, len| {
        let expected = me.flow.irecv_vec::<Element>(peer, 0)?;
        me.meet();
        if len == 0 {
            assert!(expected.wait()?.1.is_empty());
        } else {
            let error = expected.wait().unwrap_err().error;
            assert_is!(error, Error::Invalid { message: why, .. } if why.contains(&len.to_string()));
            assert_is!(me.flow.recv_vec::<Element>(peer, 0), Err(Error::Invalid { .. }));
            expect_payload(&me.flow, peer, 0, len);
        }
        Ok(())
    });
}
