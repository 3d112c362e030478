//! Starting sends and receives. On an idle link a message, a request or a grant leaves before the call returns.
//!
//! These functions lend a buffer to the engine, which is why they are `unsafe`: the bytes of the layout must stay
//! valid, and be left alone (for a send, unchanged), until the request is done.

use stratos_drivers::Lane;

use super::progress::{flush_control, step};
use super::write::{self, write_main};
use super::{Engine, Guard};
use crate::Result;
use crate::data::Layout;
use crate::protocol::{Arrival, FlowId, Pattern, PeerId, RequestId, SendOptions, Sink, Time, Via};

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
    let inner = &mut **engine;
    let is_idle = inner.gathering.is_none() && (waits || !inner.was_just_written(Via::first(peer)));
    let direct = options.is_plain().then_some((flow, options.channel, peer, tag));
    if let Some((request, lane)) = direct.and_then(|to| inner.core.pack_now(to, &layout, &mut inner.packet, is_idle)) {
        write::start(engine, Via::first(peer), lane);
        answer(engine);
        return Ok(request);
    }
    let sending = engine.core.post_send(flow, peer, tag, layout, options);
    engine.reach(peer);
    if waits || !sending.short.is_some_and(|len| engine.gathers(sending.via, len)) {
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
    fn was_just_written(&self, via: Via) -> bool {
        let link = self.link_to(via).map(|key| &self.links[key]);
        link.is_some_and(|link| link.gather > 0 && self.core.now() < link.busy_until)
    }

    /// Whether a short record that has just been queued should wait for others.
    fn gathers(&mut self, via: Via, len: usize) -> bool {
        let link = self.link_to(via).map(|key| &self.links[key]);
        let Some(link) = link.filter(|link| link.gather > 0) else { return false };
        let now = self.core.now();
        if self.gathering.is_none() && now >= link.busy_until {
            return false;
        }
        let gathering = self.gathering.get_or_insert(Gathering { since: now, bytes: 0 });
        gathering.bytes += len;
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
    follow_receive(engine, pattern.peer);
    Ok(request)
}

/// A whole call that posts a receive.
///
/// # Safety
/// See the module.
#[inline(always)]
pub(crate) unsafe fn irecv(mut engine: Guard<'_>, pattern: Pattern, layout: Layout, sink: Sink) -> Result<RequestId> {
    let before = engine.core.posted();
    let request = engine.core.post_receive(pattern, layout, sink)?;
    let is_reached = pattern.peer.is_none_or(|peer| engine.contacts[peer as usize].started);
    // Whoever has to know that receives are waiting knows already.
    if before > 0 && engine.core.posted() > before && is_reached {
        engine.release_quietly();
    } else {
        follow_receive(&mut engine, pattern.peer);
    }
    Ok(request)
}

#[inline(never)]
fn follow_receive(engine: &mut Guard<'_>, peer: Option<PeerId>) {
    if let Some(peer) = peer {
        engine.reach(peer);
    }
    answer(engine);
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
