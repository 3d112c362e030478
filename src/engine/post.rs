//! Starting sends and receives. On an idle link a message, a request or a grant leaves before the call returns.
//!
//! These functions lend a buffer to the engine, which is why they are `unsafe`: the bytes of the layout must stay
//! valid, and be left alone (for a send, unchanged), until the request is done.

use stratos_drivers::Lane;

use super::progress::{flush_control, step};
use super::write::write_main;
use super::{Engine, Guard};
use crate::Result;
use crate::data::Layout;
use crate::protocol::{Arrival, Eager, FlowId, Pattern, PeerId, RequestId, SendOptions, Sink, Time, Via};

/// The longest that a message waits for company while its sender keeps calling.
const GATHER_TIME: Time = 100_000;

/// One queued send in this many polls, so that a program that only sends still hears of credit and of room.
const POLL_EVERY: u32 = 64;

/// Small messages that wait to share a packet, because their link has just been written to.
pub(super) struct Gathering {
    since: Time,
    bytes: usize,
}

/// Queues a send. Unless its caller is about to `wait`, it may be held for a moment to share a packet.
///
/// # Safety
/// See the module.
#[inline(never)]
pub(crate) unsafe fn send(
    engine: &mut Guard<'_>,
    flow: FlowId,
    peer: PeerId,
    tag: u64,
    layout: Layout,
    options: SendOptions,
    waits: bool,
) -> Result<RequestId> {
    engine.core.check_open(Some(peer))?;
    let len = layout.len();
    let sending = engine.core.post_send(flow, peer, tag, layout, options);
    engine.reach(peer);
    if !(sending.can_gather && !waits && engine.gathers(sending.via, len)) {
        flush_control(engine);
        if sending.lane == Lane::Main {
            write_main(engine, false);
        }
    }
    if !waits && !engine.core.requests.is_done(sending.request) && engine.gathering.is_none() {
        engine.sends_queued = engine.sends_queued.wrapping_add(1);
        if engine.sends_queued.is_multiple_of(POLL_EVERY) {
            let look = engine.look();
            step(engine, look);
        }
    }
    Ok(sending.request)
}

impl Engine {
    /// Whether a small message that has just been queued should wait for others.
    fn gathers(&mut self, via: Via, len: usize) -> bool {
        let link = self.link_to(via).map(|key| &self.links[key]);
        let Some(link) = link.filter(|link| link.gather > 0) else { return false };
        let now = self.core.now();
        if self.gathering.is_none() && now >= link.busy_until {
            return false;
        }
        let gathering = self.gathering.get_or_insert(Gathering { since: now, bytes: 0 });
        gathering.bytes += Eager::OVERHEAD + len;
        gathering.bytes < Lane::Main.max_head() / 2 && now < gathering.since + GATHER_TIME
    }
}

/// Posts a receive.
///
/// # Safety
/// See the module.
#[inline]
pub(crate) unsafe fn receive(
    engine: &mut Guard<'_>,
    pattern: Pattern,
    layout: Layout,
    sink: Sink,
) -> Result<RequestId> {
    let request = engine.core.post_receive(pattern, layout, sink)?;
    if let Some(peer) = pattern.peer {
        engine.reach(peer);
    }
    answer(engine);
    Ok(request)
}

/// Receives a message that was claimed.
///
/// # Safety
/// See the module.
pub(crate) unsafe fn receive_claimed(
    engine: &mut Guard<'_>,
    flow: FlowId,
    arrival: Arrival,
    layout: Layout,
) -> Result<RequestId> {
    let request = engine.core.post_claimed(flow, arrival, layout)?;
    answer(engine);
    Ok(request)
}

/// Sends the grant or the credit that a match has made due.
#[inline]
fn answer(engine: &mut Guard<'_>) {
    if engine.core.has_backlog() {
        flush_control(engine);
    }
}
