//! Messages of every size arrive whole, whichever way they travel.

use stratos::{Any, Copying, Flow, Peer, Priority, Qos, Strategy, wait_all};

use crate::harness::*;

on_every_driver! {
    every_size_arrives_with_no_qos,
    every_size_arrives_beside_a_flow_that_has_a_qos,
    every_size_arrives_when_only_one_end_has_a_qos,
    every_size_arrives_under_every_policy,
    every_size_arrives_with_every_copy_hint,
    every_size_arrives_under_the_aggregate_strategy,
    every_size_can_be_sent_to_oneself,
    the_copy_hint_keeps_the_peer_out_of_the_program_s_memory,
    tens_of_mebibytes_arrive_whole,
    buffers_need_no_alignment,
}

// libfabric's `shm` checks its right to copy only once. If it loses that later, the link fails with its error.
on_rows! {
    every_size_arrives_when_one_end_loses_the_right_to_copy: [thread_on, thread_off]
        [shm, shm_without_copies, tcp, ofi_tcp],
}

/// Every size up to two cache lines, and then the neighbours of each power of two.
///
/// The limits of small and eager messages, and the sizes of slices, windows, rings and credits, are powers of two,
/// or half as much again, or just under one.
/// The sizes some way below them are for a header and its message that fill one together.
fn sizes() -> impl Iterator<Item = (u64, usize)> {
    let around = |size: usize| [size - 40, size - 24, size - 19, size - 8, size - 1, size, size + 1, size + size / 2];
    (0..).zip((0..=130).chain((8..=19).flat_map(move |power| around(1 << power))).chain([MIB - 1, MIB, 2 * MIB + 1]))
}

/// Rank 0 sends every size to receives that are posted already. Rank 1 sends them back, and each arrives unexpected.
fn sweep(me: &Rank, flow: &Flow, peer: Peer) -> Outcome {
    const SPARE: usize = 64;
    if me.leads() {
        me.meet();
        sizes().for_each(|(tag, len)| send_payload(flow, peer, tag, len));
        for (tag, len) in sizes() {
            assert_eq!(flow.probe(peer, tag)?.len(), len);
            expect_payload(flow, peer, tag, len);
        }
    } else {
        let receives: Vec<_> = sizes().map(|(_, len)| flow.irecv(peer, Any, blank(len + SPARE)).unwrap()).collect();
        me.meet();
        for ((tag, len), completion) in sizes().zip(wait_all(receives)) {
            let (status, buffer) = completion?;
            assert_eq!((status.peer(), status.tag(), status.len()), (peer, tag, len));
            assert_payload(&buffer[..len], tag, len);
            assert_blank(&buffer[len..]);
        }
        sizes().for_each(|(tag, len)| send_payload(flow, peer, tag, len));
    }
    Ok(())
}

fn sweep_each(me: &Rank, peer: Peer, all: impl IntoIterator<Item = Qos>) -> Outcome {
    all.into_iter().try_for_each(|qos| {
        println!("{qos:?}");
        sweep(me, &me.session.flow(1, qos)?, peer)
    })
}

fn every_size_arrives_with_no_qos(job: Job) {
    job.pair(|me, peer| sweep(me, &me.flow, peer));
}

fn every_size_arrives_beside_a_flow_that_has_a_qos(job: Job) {
    job.pair(|me, peer| {
        let _urgent = me.session.flow(9, Qos::priority(Priority::HIGH))?;
        sweep_each(me, peer, [Qos::fifo(), Qos::priority(Priority::LOW), Qos::rate(), Qos::latency()])
    });
}

fn every_size_arrives_when_only_one_end_has_a_qos(job: Job) {
    job.pair(|me, peer| {
        let ends = [Qos::priority(Priority::HIGH), Qos::fifo(), Qos::priority(Priority::LOW)];
        sweep_each(me, peer, ends.into_iter().skip(me.index).take(2))
    });
}

fn every_size_arrives_under_every_policy(job: Job) {
    let levels = [Priority::HIGH, Priority::NORMAL, Priority::LOW].map(Qos::priority);
    let others = [Qos::latency(), Qos::rate(), Qos::fifo().with_weight(3), Qos::fifo().with_rate_cap(1 << 30)];
    job.pair(|me, peer| sweep_each(me, peer, levels.into_iter().chain(others)));
}

fn every_size_arrives_with_every_copy_hint(job: Job) {
    job.pair(|me, peer| {
        let opposed = [Copying::Copy, Copying::ZeroCopy][me.index];
        let hinted = |qos: Qos| [Copying::Copy, Copying::ZeroCopy, opposed].map(|hint| qos.clone().with_copying(hint));
        sweep_each(me, peer, hinted(Qos::fifo()))?;
        let _urgent = me.session.flow(9, Qos::latency())?;
        sweep_each(me, peer, hinted(Qos::priority(Priority::LOW)))
    });
}

fn every_size_arrives_under_the_aggregate_strategy(job: Job) {
    job.with(|builder| builder.strategy(Strategy::Aggregate))
        .pair(|me, peer| sweep_each(me, peer, [Qos::fifo(), Qos::priority(Priority::HIGH)]));
}

fn every_size_arrives_when_one_end_loses_the_right_to_copy(job: Job) {
    job.run(3, |me| {
        // The right is lost in a send on the link to rank 1, and in a receive on the link to rank 2.
        if me.leads() {
            refuse_copies();
            sizes().for_each(|(tag, len)| send_payload(&me.flow, me.peer(1), tag, len));
            sizes().for_each(|(tag, len)| expect_payload(&me.flow, me.peer(2), tag, len));
        } else {
            let each = if me.index == 1 { expect_payload } else { send_payload };
            sizes().for_each(|(tag, len)| each(&me.flow, me.peer(0), tag, len));
        }
        Ok(())
    });
}

fn every_size_can_be_sent_to_oneself(job: Job) {
    job.unlinked().run(1, |me| {
        let this = me.session.peer(0)?;
        for qos in [Qos::fifo(), Qos::priority(Priority::HIGH), Qos::priority(Priority::LOW)] {
            let flow = me.session.flow(1, qos)?;
            for (tag, len) in sizes() {
                let receive = flow.irecv(this, tag, blank(len))?;
                send_payload(&flow, this, tag, len);
                assert_payload(&receive.wait()?.1, tag, len);

                let send = flow.isend(this, tag, payload(tag, len))?;
                flow.probe(Any, tag)?;
                expect_payload(&flow, this, tag, len);
                send.wait()?;
            }
        }
        Ok(())
    });
}

fn the_copy_hint_keeps_the_peer_out_of_the_program_s_memory(job: Job) {
    job.pair(|me, peer| {
        // Rank 0 gives the hint, as a sender and as a receiver.
        if !me.leads() {
            forbid_copies();
        }
        sweep_each(me, peer, [Qos::fifo().with_copying([Copying::Copy, Copying::Auto][me.index])])
    });
}

fn tens_of_mebibytes_arrive_whole(job: Job) {
    job.pair(|me, peer| {
        let each = if me.leads() { send_payload } else { expect_payload };
        each(&me.flow, peer, 1, 48 * MIB + 1);
        let _urgent = me.session.flow(9, Qos::latency())?;
        each(&me.flow, peer, 2, 32 * MIB - 1);
        Ok(())
    });
}

fn buffers_need_no_alignment(job: Job) {
    job.pair(|me, peer| {
        for (len, offset) in SIZES.into_iter().flat_map(|len| [1, 7, 63, 4095].map(|offset| (len, offset))) {
            if me.leads() {
                me.flow.send(peer, 0, &[blank(offset + 2), payload(0, len)].concat()[offset + 2..])?;
            } else {
                let mut buffer = blank(offset + len);
                me.flow.recv(peer, 0, &mut buffer[offset..])?;
                assert_same(&buffer, &[blank(offset), payload(0, len)].concat());
            }
        }
        Ok(())
    });
}
