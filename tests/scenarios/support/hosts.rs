//! Two hosts, which are network namespaces, laid out as `benches/yardstick/two_hosts` does.
//!
//! Rank 0 is alone on the first. Each has the interface `wire`, and as on hosts that run containers, a bridge that
//! leads nowhere and has the same address on both.

use std::process;

use super::{Job, Seat, eventually, shell};

/// The hosts' addresses on the wire.
pub const WIRE: [&str; 2] = ["198.18.0.1", "198.18.0.2"];
pub const BRIDGE: &str = "198.19.0.1";

/// The wire carries 50 MB a second each way, so a transfer cannot be over sooner than its size allows.
const RATE: &str = "400mbit";

pub fn on_two_hosts(job: Job) -> Job {
    job.in_namespaces(|rank| if rank == 0 { "--net" } else { "" }).prepared_by(lay_out)
}

pub fn lay_out(seat: &Seat) {
    // Ranks 0 and 1 each set up their own host. The bridge comes first in the list of its interfaces.
    let (pids, sets_up) = (seat.gather(&process::id().to_string(), || false), seat.index < 2);
    if sets_up {
        shell(&format!(
            "ip link set lo up; ip link add bridge0 type bridge; ip address add {BRIDGE}/24 dev bridge0
             ip link set bridge0 up"
        ));
    }
    seat.gather("", || false);
    if seat.index == 0 {
        shell(&format!("ip link add wire type veth peer name wire netns {}", pids[1]));
    }
    seat.gather("", || false);
    if sets_up {
        shell(&format!(
            "ip address add {}/24 dev wire; ip link set wire addrgenmode none
             tc qdisc add dev wire root tbf rate {RATE} burst 64kb limit 4mb",
            WIRE[seat.index]
        ));
        mend_wire();
    }
    seat.gather("", || false);
}

/// Takes this host's end down. Neither host's connections are told.
pub fn cut_wire() {
    shell("ip link set wire down");
}

/// Brings this host's end up, and waits for the other.
pub fn mend_wire() {
    shell("ip link set wire up");
    eventually(|| shell("ip link show wire").contains("state UP"));
}
