//! Collectives in every form. Their algorithms are tested on `sim`, in `tests/collectives/`.

use std::sync::mpsc;

use stratos::{Any, Collective, CompletionQueue, Error, Group, Op, Priority, Qos, Request};

use crate::harness::*;

on_every_driver! {
    every_collective_at_2_ranks,
    every_collective_at_3_ranks,
    every_collective_at_5_ranks,
    every_collective_at_8_ranks,
    short_blocking_calls_mix_with_the_program_s_messages,
    threads_have_flows_of_their_own,
    futures_callbacks_and_queues_hear_of_the_end,
    survivors_go_on_after_a_member_is_killed,
    a_scope_that_fails_or_panics_gives_its_collective_up,
}

pub fn group_of(me: &Rank, flow: &stratos::Flow, ranks: impl IntoIterator<Item = usize>) -> Group {
    Group::of_peers(flow, ranks.into_iter().map(|rank| me.peer(rank))).unwrap()
}

pub fn world(me: &Rank) -> Group {
    group_of(me, &me.flow, 0..me.addresses.len())
}

/// The sum of these members' inputs.
pub fn sum_of(members: std::ops::Range<usize>, count: usize) -> Vec<u64> {
    let weight: u64 = members.map(|member| 1 << (4 * member)).sum();
    (1..=count as u64).map(|index| index * weight).collect()
}

pub fn start_sum(group: &Group, count: usize) -> Request<Vec<u64>> {
    group.allreduce_in_place(sum_of(group.index()..group.index() + 1, count), Op::sum()).start().unwrap()
}

/// Runs each collective once. `blocks` says of each whether this rank makes the blocking call or starts a request.
fn run_each(me: &Rank, group: &Group, root: usize, each: usize, mut blocks: impl FnMut() -> bool) -> Outcome {
    let (size, index, count) = (group.size(), group.index(), each * group.size());
    let (own, total) = (sum_of(index..index + 1, count), sum_of(0..size, count));
    let block = |data: &[u64], member: usize| data[member * each..][..each].to_vec();
    let of_all = |at| (0..size).flat_map(|member| block(&sum_of(member..member + 1, count), at)).collect::<Vec<_>>();
    let at_root = |data: Vec<u64>| if index == root { data } else { Vec::new() };
    let mut go = |collective: Collective<'_, (&[u64], &mut [u64])>| {
        if blocks() { collective.run() } else { me.session.scope(|scope| scope.start(collective).map(drop)) }
    };
    macro_rules! check {
        ($name:ident($($root:ident,)? [$input:expr] $(, $op:expr)?), $expected:expr) => {
            let (input, expected) = ($input, $expected);
            let mut output = vec![0; expected.len()];
            go(group.$name($($root,)? &input[..], &mut output[..] $(, $op)?))?;
            assert!(output == expected, "{} of {each} a member", stringify!($name));
        };
    }
    check!(reduce(root, [&own], Op::sum()), at_root(total.clone()));
    check!(allreduce([&own], Op::sum()), total.clone());
    check!(allreduce([&own], Op::new(|lower, _| lower)), sum_of(0..1, count));
    check!(scan([&own], Op::sum()), sum_of(0..index + 1, count));
    check!(exclusive_scan([&own], Op::sum()), sum_of(0..index, count));
    check!(reduce_scatter([&own], Op::sum()), block(&total, index));
    check!(gather(root, [block(&own, 0)]), at_root(of_all(0)));
    check!(scatter(root, [&total]), block(&total, index));
    check!(allgather([block(&own, 0)]), of_all(0));
    check!(alltoall([&own]), of_all(index));

    let mut data = own.clone();
    if blocks() {
        group.broadcast(root, &mut data).run()?;
        group.barrier().run()?;
    } else {
        let barrier;
        (data, barrier) = (group.broadcast(root, data).start()?.wait()?.1, group.barrier().start()?);
        barrier.wait()?;
    }
    assert!(data == sum_of(root..root + 1, count));
    Ok(())
}

fn every_collective(job: Job, size: usize) {
    job.run(size, |me| {
        let (world, mut rng) = (world(me), fastrand::Rng::with_seed(me.index as u64));
        for (turn, each) in [0, 1, 40, 1500, 20_000].into_iter().enumerate() {
            run_each(me, &world, turn % size, each, || true)?;
            let meanwhile = start_sum(&world, each);
            run_each(me, &world, (turn + 1) % size, each, || rng.bool())?;
            assert!(meanwhile.wait()?.1 == sum_of(0..size, each));
        }
        Ok(())
    });
}

fn every_collective_at_2_ranks(job: Job) {
    every_collective(job, 2);
}

fn every_collective_at_3_ranks(job: Job) {
    every_collective(job, 3);
}

fn every_collective_at_5_ranks(job: Job) {
    every_collective(job, 5);
}

fn every_collective_at_8_ranks(job: Job) {
    every_collective(job, 8);
}

/// There are enough for the small path to run out of credit, and of room in the ring, as the root runs ahead.
fn short_blocking_calls_mix_with_the_program_s_messages(job: Job) {
    job.pair(|me, peer| {
        let world = world(me);
        for round in 0..20_000_u64 {
            let mut value = [if me.leads() { round } else { 0 }; 8];
            world.broadcast(0, &mut value).run()?;
            assert_eq!(value, [round; 8]);
        }
        for round in 0..2000_u64 {
            let (mut total, mut heard) = (round + me.index as u64, 0_u64);
            if round % 3 == 0 {
                me.flow.send(peer, round, &round)?;
            }
            world.allreduce_in_place(&mut total, Op::sum()).run()?;
            assert_eq!(total, 2 * round + 1);
            if round % 3 == 0 {
                assert_eq!((me.flow.recv(peer, Any, &mut heard)?.tag(), heard), (round, round));
            }
        }
        assert_eq!(me.flow.try_probe(Any, Any)?, None);
        Ok(())
    });
}

fn threads_have_flows_of_their_own(job: Job) {
    job.run(3, |me| {
        let (world, qualities) = (world(me), [Qos::fifo(), Qos::priority(Priority::HIGH), Qos::latency(), Qos::rate()]);
        std::thread::scope(|threads| {
            for (label, qos) in (1..).zip(qualities) {
                let group = world.on(&me.session.flow(label, qos).unwrap()).unwrap();
                threads.spawn(move || {
                    for round in 0..60 {
                        let count = [1, 300, 1, 20_000][(round + label as usize) % 4];
                        let op = if round % 3 == 0 { Op::new(u64::wrapping_add) } else { Op::sum() };
                        let mut data = sum_of(group.index()..group.index() + 1, count);
                        group.allreduce_in_place(&mut data, op).run().unwrap();
                        assert!(data == sum_of(0..3, count));
                    }
                });
            }
        });
        Ok(())
    });
}

fn futures_callbacks_and_queues_hear_of_the_end(job: Job) {
    job.run(3, |me| {
        let (world, mut queue) = (world(me), CompletionQueue::new(&me.session));
        for count in [1, 50_000] {
            let ((report, reports), total) = (mpsc::channel(), sum_of(0..3, count));
            start_sum(&world, count).then(move |completion| report.send(completion).unwrap());
            (1..4).for_each(|token| queue.push(token * count, start_sum(&world, token * count)).unwrap());
            assert!(futures_lite::future::block_on(start_sum(&world, count))?.1 == total);
            for _ in 1..4 {
                let (count, completion) = queue.wait().unwrap();
                assert!(completion?.1 == sum_of(0..3, count));
            }
            let mut polled = start_sum(&world, count);
            while !polled.test() {
                std::thread::yield_now();
            }
            assert!(polled.wait()?.1 == total);
            let called = std::iter::repeat_with(|| (me.session.progress(), reports.try_recv()))
                .find_map(|(_, report)| report.ok());
            assert!(called.unwrap()?.1 == total);
        }
        Ok(())
    });
}

/// Ranks 4, 3 and 2 die in turn, each with one collective under way, and before it has started the next.
fn survivors_go_on_after_a_member_is_killed(job: Job) {
    job.run(5, |me| {
        for (victim, count) in [(4, 1), (3, 100_000), (2, 5000)] {
            let group = group_of(me, &me.flow, 0..=victim);
            assert!(start_sum(&group, count).wait()?.1 == sum_of(0..victim + 1, count));
            me.meet();
            let racing = start_sum(&group, count);
            if me.index == victim {
                me.session.progress();
                me.die();
            }
            let blames_victim = |error: &Error| match *error {
                Error::PeerFailed { peer, .. } => peer == me.peer(victim),
                Error::MemberFailed { member, gone, .. } => member == victim && gone,
                _ => false,
            };
            assert_is!(group.barrier().run(), Err(ref error) if blames_victim(error));
            match racing.wait() {
                Ok((_, data)) => assert!(data == sum_of(0..victim + 1, count)),
                Err(failed) => assert!(blames_victim(&failed.error), "{failed}"),
            }
        }
        run_each(me, &group_of(me, &me.flow, [1, 0]), 0, 3, || true)
    });
}

fn a_scope_that_fails_or_panics_gives_its_collective_up(job: Job) {
    job.run(3, |me| {
        let world = world(me);
        for (count, panics) in [(1, false), (1, true), (100_000, false), (100_000, true)] {
            let mut data = vec![1_u64; count];
            // Rank 2 starts only once the scope has ended, so that it cannot have succeeded.
            let early = (me.index == 1).then(|| start_sum(&world, count));
            if me.leads() {
                let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
                    me.session.scope(|scope| {
                        scope.start(world.allreduce_in_place(&mut data, Op::sum()))?;
                        assert!(!panics, "on purpose");
                        Err::<(), _>(Error::Closed)
                    })
                }));
                assert_eq!(outcome.ok(), (!panics).then_some(Err(Error::Closed)));
                data.fill(9);
            }
            me.meet();
            if !me.leads() {
                match early.unwrap_or_else(|| start_sum(&world, count)).wait() {
                    // A short one needs nothing of rank 0 but its first message.
                    Ok((_, sum)) => assert_eq!((count, sum[0]), (1, 0x111)),
                    Err(failed) => assert_is!(failed.error, Error::MemberFailed { member: 0, gone: false, .. }),
                }
            }
            assert_eq!(start_sum(&world, 2).wait()?.1, sum_of(0..3, 2));
            assert!(!me.leads() || data == vec![9; count]);
        }
        Ok(())
    });
}
