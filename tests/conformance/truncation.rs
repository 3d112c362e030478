//! A message that is longer than its receive.

use stratos::{Error, Flow, Peer, Priority, Qos, Strided};

use crate::harness::*;

on_every_driver! {
    a_posted_receive_is_truncated,
    a_receive_of_an_unexpected_message_is_truncated,
    a_receive_of_a_claimed_message_is_truncated,
    a_strided_receive_is_truncated,
}

/// Has `receive` put messages with tag 0 into buffers that are too short. It starts each off by meeting.
fn check_truncation(job: Job, receive: impl Fn(&Rank, &Flow, Peer, &mut [u8]) -> Outcome<Error>) {
    let sizes = SIZES[1..].iter().flat_map(|&len| [0, 1, len / 2, len - 1].map(|room| (len, room)));
    job.pair(|me, peer| {
        for qos in [Qos::fifo(), Qos::priority(Priority::HIGH), Qos::priority(Priority::LOW)] {
            let flow = me.session.flow(1, qos)?;
            for (len, room) in sizes.clone() {
                if me.leads() {
                    me.meet();
                    (0..2).for_each(|tag| send_payload(&flow, peer, tag, len));
                    continue;
                }
                let mut buffer = blank(len);
                let error = receive(me, &flow, peer, &mut buffer[..room])?;
                let Error::Truncated { status, capacity, .. } = error else { panic!("{error:?}") };
                assert_eq!((status.peer(), status.tag(), status.len(), capacity), (peer, 0, len, room));
                assert!([len, room].iter().all(|size| error.to_string().contains(&format!(" {size} bytes"))));
                expect_payload(&flow, peer, 1, len);
                assert_same(&buffer[..room], &payload(0, len)[..room]);
                assert_blank(&buffer[room..]);
            }
        }
        Ok(())
    });
}

fn a_posted_receive_is_truncated(job: Job) {
    check_truncation(job, |me, flow, peer, buffer| {
        Ok(me.session.scope(|scope| scope.irecv(flow, peer, 0, buffer).map(|_| me.meet())).unwrap_err())
    });
}

fn a_receive_of_an_unexpected_message_is_truncated(job: Job) {
    check_truncation(job, |me, flow, peer, buffer| {
        me.meet();
        flow.probe(peer, 0)?;
        Ok(flow.recv(peer, 0, buffer).unwrap_err())
    });
}

fn a_receive_of_a_claimed_message_is_truncated(job: Job) {
    check_truncation(job, |me, flow, peer, buffer| {
        me.meet();
        Ok(flow.claim(peer, 0)?.recv(buffer).unwrap_err())
    });
}

fn a_strided_receive_is_truncated(job: Job) {
    check_truncation(job, |me, flow, peer, buffer| {
        let receive = flow.irecv(peer, 0, Strided::new(blank(2 * buffer.len() + 2), 0, 2, buffer.len())?)?;
        me.meet();
        let failed = receive.wait().unwrap_err();
        let mut spread = failed.buffer.into_inner();
        for (byte, landed) in buffer.iter_mut().zip(spread.iter_mut().step_by(2)) {
            std::mem::swap(byte, landed);
        }
        assert_blank(&spread);
        Ok(failed.error)
    });
}
