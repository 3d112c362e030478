//! Programs that once failed, shrunk.

use ntest::timeout;
use stratos::Copying;

use crate::program::{Filter, FlowQos, Network, Op, Program, Sending, Settings, Sink};

const FIFO: FlowQos =
    FlowQos { policy: "fifo", priority: 0, weight: None, rate_cap: None, copying: Copying::Auto, rail: None };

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
    let qos = FlowQos { rate_cap: Some(1000), ..FIFO };
    let open_links = [receive(1, 3), receive(2, 2), send(1, 0), send(2, 0), Op::Settle];
    let use_up_cap = [Op::SetQos { rank: 0, flow: 0, qos }, send(1, 1000)];
    let held = [send(1, 0), send(2, 0), Op::RunFor { micros: 100 }, Op::Cancel(1)];
    let ops = [&open_links[..], &use_up_cap, &held].concat();
    crate::verify(&Program { network: Network::default(), ranks: vec![Settings::default(); 3], ops });
}

/// The receiver pulls half of a loose message. Once lowered, the message waits for the pause made for its old priority,
/// and only a timer can tell of the end of that.
#[test]
#[timeout(60_000)]
fn a_pull_that_a_pause_holds_back_goes_on_afterwards() {
    let set = |flow, priority| Op::SetQos { rank: 0, flow, qos: FlowQos { policy: "priority", priority, ..FIFO } };
    let ops = vec![set(0, 2), send(1, 32 * 1024), Op::RunFor { micros: 1000 }, receive(1, 1), set(0, 0), set(1, 1)];
    let network = Network { cpu_bound: true, rdma: true, ..Network::default() };
    crate::verify(&Program { network, ranks: vec![Settings::default(); 2], ops });
}
