//! Which receive gets which message.

use stratos::{Any, Priority, Qos, wait_all};

use crate::harness::*;

on_every_driver! {
    a_receive_takes_the_oldest_message_that_it_accepts,
    a_message_goes_to_the_oldest_receive_that_accepts_it,
    flows_do_not_share_messages,
    a_receive_from_any_peer_keeps_each_sender_s_order,
    a_receive_picks_one_of_three_senders_by_peer_or_by_tag,
}

fn a_receive_takes_the_oldest_message_that_it_accepts(job: Job) {
    job.pair(|me, peer| {
        for len in SIZES {
            let tags = [5, 6, 5, 7, 6, 8];
            let sends: Vec<_> =
                (0..).zip(tags).map(|(seed, tag)| me.flow.isend(peer, tag, payload(seed, len)).unwrap()).collect();
            me.flow.probe(peer, 8)?;
            let (named, any) = (Some(peer), None);
            let picks = [(named, Some(7), 3), (any, Some(6), 1), (named, None, 0), (any, None, 2), (any, Some(8), 5)];
            for (from, tag, seed) in picks.into_iter().chain([(named, None, 4)]) {
                let (status, bytes) = me.flow.recv_vec(from, tag)?;
                assert_eq!(status.tag(), tags[seed]);
                assert_payload(&bytes, seed as u64, len);
            }
            assert!(wait_all(sends).iter().all(Result::is_ok));
            me.meet();
        }
        Ok(())
    });
}

fn a_message_goes_to_the_oldest_receive_that_accepts_it(job: Job) {
    job.pair(|me, peer| {
        for (turn, len) in SIZES.into_iter().enumerate() {
            let mut filters = [(Some(peer), Some(1)), (None, Some(1)), (Some(peer), None), (None, None)];
            filters.rotate_left(turn % 4);
            let other_tag = me.flow.irecv(peer, 2, blank(len))?;
            let receives = filters.map(|(from, tag)| me.flow.irecv(from, tag, blank(len)).unwrap());
            me.meet();
            (0..4).try_for_each(|seed| me.flow.send(peer, 1, &payload(seed, len)))?;
            send_payload(&me.flow, peer, 2, len);
            (0..).zip(receives).for_each(|(seed, receive)| assert_payload(&receive.wait().unwrap().1, seed, len));
            assert_payload(&other_tag.wait()?.1, 2, len);
        }
        Ok(())
    });
}

fn flows_do_not_share_messages(job: Job) {
    job.pair(|me, peer| {
        let labels: Vec<_> = (1..300).chain([1 << 16, u32::MAX]).collect();
        if me.leads() {
            // The receiver has opened none of these flows yet.
            for label in labels {
                drop(me.session.flow(label, Qos::priority(label as i32 % 3 - 1))?.isend(peer, 0, vec![label])?);
            }
            me.meet();
        } else {
            for label in labels.into_iter().rev() {
                assert_eq!(me.session.flow(label, Qos::fifo())?.recv_vec::<u32>(Any, Any)?.1, [label]);
            }
            assert_eq!(me.flow.try_probe(Any, Any)?, None);
            me.meet();
        }
        Ok(())
    });
}

fn a_receive_from_any_peer_keeps_each_sender_s_order(job: Job) {
    const EACH: u64 = 60;
    let len = |sender: usize, tag: u64| SIZES[(sender + tag as usize) % SIZES.len()];
    job.run(4, |me| {
        let qos = [Qos::fifo(), Qos::fifo(), Qos::latency(), Qos::priority(Priority::LOW)];
        let flow = me.session.flow(1, qos[me.index].clone())?;
        if !me.leads() {
            let sends = (0..EACH).map(|tag| flow.isend(me.peer(0), tag, payload(tag, len(me.index, tag))).unwrap());
            return Ok(wait_all(sends).into_iter().try_for_each(|send| send.map(drop))?);
        }
        let mut next = [0; 4];
        // A few receives are posted at a time, so that some messages are expected and some are not.
        for _ in 0..3 * EACH / 5 {
            for completion in wait_all((0..5).map(|_| flow.irecv_vec(Any, Any).unwrap())) {
                let (status, bytes) = completion?;
                let sender = (1..4).find(|&sender| me.peer(sender) == status.peer()).unwrap();
                assert_eq!(status.tag(), next[sender], "from rank {sender}");
                assert_payload(&bytes, status.tag(), len(sender, status.tag()));
                next[sender] += 1;
            }
        }
        assert_eq!(next, [0, EACH, EACH, EACH]);
        Ok(())
    });
}

fn a_receive_picks_one_of_three_senders_by_peer_or_by_tag(job: Job) {
    job.run(4, |me| {
        for len in SIZES {
            if me.leads() {
                (1..4).try_for_each(|sender| me.flow.probe(me.peer(sender), sender as u64).map(drop))?;
                [2, 3, 1].into_iter().for_each(|sender| expect_payload(&me.flow, me.peer(sender), 0, len));
                for sender in [3, 1, 2] {
                    let (status, bytes) = me.flow.recv_vec(Any, sender)?;
                    assert_eq!(status.peer(), me.peer(sender as usize));
                    assert_payload(&bytes, sender, len);
                }
            } else {
                let common = me.flow.isend(me.peer(0), 0, payload(0, len))?;
                send_payload(&me.flow, me.peer(0), me.index as u64, len);
                common.wait()?;
            }
            me.meet();
        }
        Ok(())
    });
}
