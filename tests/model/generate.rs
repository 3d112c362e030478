//! Random programs. Each choice lists its plainest value first, which is what it shrinks to.

use proptest::bool::weighted as rarely;
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;
use stratos::Copying;

use crate::buffer::Shape;
use crate::program::{Filter, FlowQos, Network, Op, Program, Sending, Settings, Sink};

const KIB: usize = 1024;

/// The sizes at which a message changes its way: kept in place, sliced, eager, a full packet, a window, by regions.
const THRESHOLDS: [usize; 10] = [0, 32, 4 * KIB, 8 * KIB, 12 * KIB, 16 * KIB, 32 * KIB, 36 * KIB, 64 * KIB, 128 * KIB];

/// What a program dwells on: how many ranks and flows its calls spread over, and the weights of its kinds of step.
#[derive(Clone, Copy)]
pub struct Mix {
    ranks: usize,
    flows: u32,
    large: u32,
    matching: u32,
    retuning: u32,
    floods: u32,
    /// The chance that a QoS has a rate cap.
    capped: f64,
}

impl Mix {
    pub const EVERYTHING: Mix =
        Mix { ranks: 4, flows: 3, large: 2, matching: 30, retuning: 20, floods: 1, capped: 0.25 };
    pub const ONE_FLOW: Mix = Mix { ranks: 2, flows: 1, large: 1, matching: 100, ..Mix::EVERYTHING };
    pub const RETUNING: Mix = Mix { ranks: 3, flows: 2, large: 20, retuning: 70, ..Mix::EVERYTHING };
    pub const CAPS: Mix = Mix { ranks: 3, flows: 1, matching: 60, capped: 0.9, ..Mix::EVERYTHING };
    pub const FLOODS: Mix = Mix { ranks: 3, flows: 2, large: 1, floods: 20, ..Mix::EVERYTHING };
}

pub fn programs(mix: Mix) -> impl Strategy<Value = Program> {
    let ops = (vec(set_qos(mix), 0..8), vec(steps(mix), 1..60));
    (ops, vec(settings(), 2..=mix.ranks), network()).prop_map(|((first, steps), ranks, network)| Program {
        network,
        ranks,
        ops: [first, steps.concat()].concat(),
    })
}

fn sometimes<T: Clone + std::fmt::Debug + 'static>(
    chance: f64,
    values: &[T],
) -> impl Strategy<Value = Option<T>> + use<T> {
    option::weighted(chance, select(values.to_vec()))
}

fn network() -> impl Strategy<Value = Network> {
    let figures = (
        sometimes(0.5, &[1_000, 0, 100, 50_000, 2_000_000]),
        sometimes(0.5, &[100_000_000, 1_000_000, 20_000_000_000]),
        sometimes(0.5, &[16 * KIB, 1, 4 * KIB, 16 * KIB * KIB]),
        sometimes(0.3, &[20_000, 1, 500_000]),
    );
    let rail = |chance| sometimes(chance, &[(5_000, 1_000_000_000), (0, 30_000_000), (300_000, 9_000_000_000)]);
    let rails = [rail(0.4), rail(0.2)];
    let kinds = [0.5, 0.5, 0.3, 0.5].map(rarely);
    (figures, kinds, rails).prop_map(|(figures, [cpu_bound, rdma, measured, long_eager], rails)| {
        let (latency_ns, bandwidth, queue, gather_ns) = figures;
        Network { latency_ns, bandwidth, queue, gather_ns, cpu_bound, rdma, measured, long_eager, rails }
    })
}

fn settings() -> impl Strategy<Value = Settings> {
    let turns = (sometimes(0.3, &[0.0, 0.5]), sometimes(0.2, &[3.0, 1.0 / 65536.0, 65536.0]));
    let limits = (sometimes(0.5, &[0, 1, 20 * KIB, 300 * KIB]), sometimes(0.4, &[0, 1, 100, 1000]));
    (rarely(0.15), rarely(0.2), turns, limits).prop_map(|(aggregate, strict, (floor, rate_weight), limits)| Settings {
        aggregate,
        strict,
        floor,
        rate_weight,
        unexpected_limit: limits.0,
        envelope_limit: limits.1,
    })
}

fn priority() -> impl Strategy<Value = i32> {
    select(&[0, 1, -1, 2, 100, -100, i32::MAX, i32::MIN][..])
}

fn tag() -> impl Strategy<Value = u64> {
    select(&[0, 1, 2, u64::MAX][..])
}

fn len(mix: Mix) -> impl Strategy<Value = usize> {
    let near = |spread: usize| {
        (select(&THRESHOLDS[..]), 0..=2 * spread).prop_map(move |(size, by)| (size + by).saturating_sub(spread))
    };
    prop_oneof![2 => 0..100_usize, 2 => 0..8 * KIB, 4 => near(1), 1 => near(80), mix.large => 8 * KIB..400 * KIB]
}

fn shape() -> impl Strategy<Value = Shape> {
    prop_oneof![
        6 => Just(Shape::Whole),
        1 => (2..6_usize).prop_map(Shape::Listed),
        1 => select(&[1000, 13, 4095, 4096, 20_000][..]).prop_map(Shape::Blocks),
    ]
}

fn sending(mix: Mix, len: impl Strategy<Value = usize>) -> impl Strategy<Value = Sending> {
    let envelope = (0..mix.ranks, 0..mix.ranks, 0..mix.flows, tag(), len);
    (envelope, shape(), option::weighted(0.2, priority()), rarely(0.15), rarely(0.2)).prop_map(
        |((from, to, flow, tag, len), shape, priority, synchronous, callback)| Sending {
            from,
            to,
            flow,
            tag,
            len,
            shape,
            priority,
            synchronous,
            callback,
        },
    )
}

fn filter(mix: Mix) -> impl Strategy<Value = Filter> {
    (0..mix.ranks, 0..mix.flows, option::of(0..mix.ranks), option::of(tag()))
        .prop_map(|(rank, flow, from, tag)| Filter { rank, flow, from, tag })
}

fn sink(mix: Mix) -> impl Strategy<Value = Sink> {
    prop_oneof![
        Just(Sink::Allocate),
        (len(mix), shape()).prop_map(|(capacity, shape)| Sink::Buffer(capacity, shape)),
        Just(Sink::Claim),
    ]
}

/// Sends, with as many receives that are meant for them, posted before or after.
fn exchange(message: impl Strategy<Value = Sending>, times: std::ops::Range<usize>) -> impl Strategy<Value = Vec<Op>> {
    let receive = (rarely(0.7), rarely(0.7), select(&[0, 0, 0, 0, 1, -1, 5000, -5000][..]), shape(), rarely(0.3));
    (message, times, receive, any::<bool>()).prop_map(|(message, times, receive, receive_first)| {
        let (names_peer, names_tag, spare, shape, callback) = receive;
        let (from, tag) = (names_peer.then_some(message.from), names_tag.then_some(message.tag));
        let filter = Filter { rank: message.to, flow: message.flow, from, tag };
        let sink = Sink::Buffer(message.len.saturating_add_signed(spare), shape);
        let mut ops = vec![Op::Send { message, times }, Op::Receive { filter, sink, callback, times }];
        ops.rotate_left(receive_first.into());
        ops
    })
}

fn set_qos(mix: Mix) -> impl Strategy<Value = Op> {
    let qos = (
        select(&["fifo", "priority", "priority", "priority", "latency", "rate", "by-tag"][..]),
        priority(),
        sometimes(0.3, &[1, 3, u16::MAX]),
        sometimes(mix.capped, &[100_000_000, 1_000_000, 1_000, u64::MAX]),
        select(&[Copying::Auto, Copying::Auto, Copying::Copy, Copying::ZeroCopy][..]),
        sometimes(0.3, &[0, 1, 2]),
    );
    (0..mix.ranks, 0..mix.flows, qos).prop_map(|(rank, flow, (policy, priority, weight, rate_cap, copying, rail))| {
        Op::SetQos { rank, flow, qos: FlowQos { policy, priority, weight, rate_cap, copying, rail } }
    })
}

fn matching(mix: Mix) -> impl Strategy<Value = Op> {
    prop_oneof![
        6 => sending(mix, len(mix)).prop_map(|message| Op::Send { message, times: 1 }),
        4 => (filter(mix), sink(mix), rarely(0.2))
            .prop_map(|(filter, sink, callback)| Op::Receive { filter, sink, callback, times: 1 }),
        2 => filter(mix).prop_map(Op::Probe),
        1 => option::weighted(0.7, (len(mix), shape())).prop_map(Op::Accept),
        3 => prop_oneof![0..4_usize, 0..1000_usize].prop_map(Op::Cancel),
        1 => (0..4_usize).prop_map(Op::Abandon),
    ]
}

fn timing(mix: Mix) -> impl Strategy<Value = Op> {
    let micros = || prop_oneof![0..20_u64, 0..200_u64, 0..5_000_u64];
    prop_oneof![
        1 => Just(Op::Settle),
        6 => micros().prop_map(|micros| Op::RunFor { micros }),
        3 => (0..8_usize, micros()).prop_map(|(request, micros)| Op::Wait { request, micros }),
        2 => (0..mix.ranks).prop_map(Op::Progress),
        1 => (0..mix.ranks).prop_map(Op::Pause),
        2 => (0..mix.ranks).prop_map(Op::Resume),
    ]
}

fn steps(mix: Mix) -> impl Strategy<Value = Vec<Op>> {
    let drop_flow = (0..mix.ranks, 0..mix.flows).prop_map(|(rank, flow)| Op::DropFlow { rank, flow });
    // Enough to use up a link's own credit, in envelopes or in bytes.
    let tiny = || sending(mix, 0..100_usize);
    let eager = || sending(mix, KIB..9 * KIB);
    let flood = prop_oneof![
        (tiny(), 1..700_usize).prop_map(|(message, times)| vec![Op::Send { message, times }]),
        (eager(), 1..50_usize).prop_map(|(message, times)| vec![Op::Send { message, times }]),
        exchange(tiny(), 1..400),
        exchange(eager(), 1..50),
    ];
    prop_oneof![
        40 => timing(mix).prop_map(|op| vec![op]),
        mix.matching => matching(mix).prop_map(|op| vec![op]),
        mix.retuning => prop_oneof![4 => set_qos(mix), 1 => drop_flow].prop_map(|op| vec![op]),
        30 => exchange(sending(mix, len(mix)), 1..2),
        mix.floods => flood,
    ]
}
