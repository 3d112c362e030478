//! What has passed on a flow, or with a peer.

use stratos::Counters;

use crate::cast::{Growing, fill, given, nanoseconds};
use crate::flow::stratos_flow;
use crate::peer::stratos_peer;
use crate::result::{guard, stratos_result};
use crate::session::{owner_of, stratos_session};

/// Counts since the session was made, with the messages of collectives. Set `size` before the call that fills it.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct stratos_counters {
    /// `sizeof(stratos_counters)`
    pub size: usize,
    /// The sends that have succeeded.
    pub messages_sent: u64,
    /// Their bytes.
    pub bytes_sent: u64,
    /// The receives that have succeeded.
    pub messages_received: u64,
    /// Their bytes.
    pub bytes_received: u64,
    /// The sends that are queued or under way now.
    pub queue_depth: u64,
    /// The most that there have been.
    pub max_queue_depth: u64,
    /// The median of the nanoseconds for which a send waited for its turn.
    pub queued_p50: u64,
    /// Their 99th percentile.
    pub queued_p99: u64,
    /// How often a message that was part sent gave way on its rail to one of another flow.
    pub preemptions: u64,
    /// How often the next message had to wait for its receiver's credit.
    pub credit_stalls: u64,
}

// SAFETY: it is `repr(C)`, starts with its size, and is all integers with no padding.
unsafe impl Growing for stratos_counters {
    const NAME: &'static str = "stratos_counters";
    const FIRST_SIZE: usize = 88;
}

impl From<Counters> for stratos_counters {
    fn from(counters: Counters) -> stratos_counters {
        stratos_counters {
            size: size_of::<stratos_counters>(),
            messages_sent: counters.messages_sent,
            bytes_sent: counters.bytes_sent,
            messages_received: counters.messages_received,
            bytes_received: counters.bytes_received,
            queue_depth: counters.queue_depth,
            max_queue_depth: counters.max_queue_depth,
            queued_p50: nanoseconds(counters.queued_p50),
            queued_p99: nanoseconds(counters.queued_p99),
            preemptions: counters.preemptions,
            credit_stalls: counters.credit_stalls,
        }
    }
}

/// Gives what has passed on a flow's label, with all peers. It fails unless the session counts: see
/// stratos_builder_counters.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stratos_flow_counters(
    flow: Option<&stratos_flow>,
    counters: *mut stratos_counters,
) -> stratos_result {
    // SAFETY: the header's rules.
    guard(|| unsafe { fill(counters, "counters", || Ok(given(flow, "flow")?.flow.counters()?.into())) })
}

/// Gives what has passed to and from a peer, on all flows. It fails unless the session counts.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stratos_session_counters(
    session: Option<&stratos_session>,
    peer: stratos_peer,
    counters: *mut stratos_counters,
) -> stratos_result {
    let read = || Ok(owner_of(session)?.session.counters(peer.get()?)?.into());
    // SAFETY: the header's rules.
    guard(|| unsafe { fill(counters, "counters", read) })
}
