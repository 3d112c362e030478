//! The small path alone, with every argument in a register.

use super::Request;
use crate::data::Layout;
use crate::protocol::{Channel, Pattern, RequestId, SELF, Sink};
use crate::{Flow, Group, Peer, engine};

/// Sends `len` bytes in a row if they can go straight into the link, and gives whether they have. It never blocks.
///
/// It is the cheapest way to send, but may decline for any reason, errors included. Then call [`send`](super::send) or
/// [`isend`](super::isend).
///
/// # Safety
/// See the [module](super).
#[inline(never)]
pub unsafe fn try_send(flow: &Flow, to: &Peer, tag: u64, start: *const u8, len: usize) -> bool {
    let (mut engine, layout) = (flow.shared.lock(), Layout::row(start.cast_mut(), len));
    let may_go = engine.core.knows(*to) && to.index != SELF;
    // SAFETY: the caller's promise.
    let sent = may_go && unsafe { engine::send_now(&mut engine, flow.id, Channel::Program, to.index, tag, &layout) };
    // Another process's link wakes its own sleepers.
    engine.release_quietly();
    sent
}

/// Receives a message straight out of the link, if it is there or comes within a few microseconds, and gives its length.
///
/// As [`try_send`], it may decline for any reason, even if the message has arrived. Then call [`recv`](super::recv).
///
/// # Safety
/// See the [module](super).
#[inline(never)]
pub unsafe fn try_recv(flow: &Flow, from: &Peer, tag: u64, start: *mut u8, capacity: usize) -> Option<usize> {
    let engine = flow.shared.lock();
    let peer = engine.core.knows(*from).then_some(from.index);
    let pattern = Pattern { flow: flow.id, channel: Channel::Program, peer, tag: Some(tag) };
    // SAFETY: the caller's promise.
    unsafe { engine::try_receive(engine, pattern, &Layout::row(start, capacity)) }.map(|status| status.len)
}

/// Posts a receive of up to `capacity` bytes in a row. It is the cheapest way to, but may decline as [`try_send`] does.
///
/// Then call [`irecv`](super::irecv).
///
/// # Safety
/// See the [module](super).
#[inline(always)]
pub unsafe fn try_irecv(flow: &Flow, from: &Peer, tag: u64, start: *mut u8, capacity: usize) -> Option<Request> {
    #[inline(never)]
    unsafe fn post(flow: &Flow, from: &Peer, tag: u64, start: *mut u8, capacity: usize) -> Option<RequestId> {
        let engine = flow.shared.lock();
        let peer = Some(engine.core.knows(*from).then_some(from.index)?);
        let pattern = Pattern { flow: flow.id, channel: Channel::Program, peer, tag: Some(tag) };
        // SAFETY: the caller's promise.
        unsafe { engine::irecv(engine, pattern, Layout::row(start, capacity), Sink::Buffer) }.ok()
    }
    // SAFETY: the caller's promise.
    unsafe { post(flow, from, tag, start, capacity) }.map(|id| Request::new(flow, id))
}

/// As [`Group::peer`], if there is such a member and that would not have to ask the launcher for its address.
#[inline]
pub fn known_peer(group: &Group, index: usize) -> Option<&Peer> {
    group.known_peer(index)
}
