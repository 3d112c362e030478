//! Programs that once failed, shrunk.

use ntest::timeout;
use stratos::Copying;

use crate::program::{Filter, FlowQos, Network, Op, Program, Sending, Settings, Sink};

fn send(to: usize, len: usize) -> Op {
    Op::Send { message: Sending { to, len, ..Sending::default() }, times: 1 }
}

fn receive(rank: usize, times: usize) -> Op {
    Op::Receive { filter: Filter { rank, ..Filter::default() }, sink: Sink::Allocate, callback: false, times }
}

/// When the cap's time comes it first lets go the cancelled send, which moves nothing. The other must still leave.
#[test]
#[timeout(60_000)]
fn a_send_that_a_rate_cap_holds_behind_a_cancelled_one_leaves() {
    let qos = FlowQos { policy: "fifo", priority: 0, weight: None, rate_cap: Some(1000), copying: Copying::Auto };
    let open_links = [receive(1, 3), receive(2, 2), send(1, 0), send(2, 0), Op::Settle];
    let use_up_cap = [Op::SetQos { rank: 0, flow: 0, qos }, send(1, 1000)];
    let held = [send(1, 0), send(2, 0), Op::RunFor { micros: 100 }, Op::Cancel(1)];
    let ops = [&open_links[..], &use_up_cap, &held].concat();
    crate::verify(&Program { network: Network::default(), ranks: vec![Settings::default(); 3], ops });
}
