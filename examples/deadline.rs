//! A policy of your own: earliest deadline first.
//!
//! `cargo run --example deadline` sends the same four messages under FIFO and under that policy. It uses a simulated
//! 1 GB/s link, so the times are exact; a real session takes the policy in the same way.

use stratos::policy::{Message, Policy};
use stratos::sim::{Cluster, Model};
use stratos::{CompletionQueue, Qos, Result, Session};

/// Reads a message's tag as its deadline.
struct EarliestDeadlineFirst;

impl Policy for EarliestDeadlineFirst {
    fn name(&self) -> &str {
        "deadline"
    }

    /// The highest rank goes first.
    fn rank(&self, message: &Message) -> i64 {
        -i64::try_from(message.tag).unwrap_or(i64::MAX)
    }
}

/// Names and deadlines in µs, in the order sent. Each message takes about 1,000 µs.
const MESSAGES: [(&str, u64); 4] = [("archive", 6_000), ("map", 4_000), ("video", 2_700), ("audio", 1_400)];
const LEN: usize = 1_000_000;

fn main() -> Result<()> {
    show("fifo")?;
    show("deadline")
}

fn show(policy: &'static str) -> Result<()> {
    let cluster = Cluster::with_settings(2, Model::default(), |_| Session::builder().policy(EarliestDeadlineFirst))?;
    let (sender, receiver) = (cluster.session(0), cluster.session(1));

    // Each message has a flow to itself, since a policy never changes the order in which one flow's are matched.
    let mut arrivals = CompletionQueue::new(receiver);
    for (label, (name, deadline)) in (0..).zip(MESSAGES) {
        sender.flow(label, Qos::policy(policy))?.isend(sender.peer(1)?, deadline, vec![0_u8; LEN])?;
        let receiving = receiver.flow(label, Qos::policy(policy))?.irecv_vec::<u8>(receiver.peer(0)?, deadline)?;
        arrivals.push((name, deadline), receiving)?;
    }

    println!("{policy}:");
    while let Some(((name, deadline), completion)) = arrivals.wait() {
        completion?;
        let now = cluster.now().as_micros();
        let verdict = if now <= deadline.into() { "in time" } else { "late" };
        println!("  {name:8} due at {deadline} µs, arrived at {now:4} µs: {verdict}");
    }
    Ok(())
}
