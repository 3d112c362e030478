//! The small path on links whose lanes are plain memory: no request, no allocation, no system call and no clock.

use std::ops::ControlFlow::{self, Break, Continue};

use stratos_drivers::{Effort, Lane, Sender, ShortHead, Writer};

use super::link::LinkKey;
use super::progress::flush_control;
use super::{Engine, Guard};
use crate::Status;
use crate::data::Layout;
use crate::protocol::{Channel, Eager, Expected, FlowId, Pattern, PeerId};

/// A receive that spins on its own link looks at the others at one spin in this many. Trades their wait against its
/// own.
const LOOK_AROUND_EVERY: u32 = 32;

/// Copies a message straight into its lane, if nothing is in its way.
///
/// # Safety
/// The layout's bytes are valid during the call.
#[inline(always)]
pub(crate) unsafe fn send_now(
    engine: &mut Engine,
    flow: FlowId,
    channel: Channel,
    peer: PeerId,
    tag: u64,
    layout: &Layout,
) -> bool {
    let Some(key) = engine.contacts[peer as usize].links[0] else { return false };
    let outlets = &mut engine.links[key].outlets;
    engine.core.send_now(
        flow,
        peer,
        tag,
        layout.len(),
        #[inline(always)]
        |lane, envelope| {
            let Some(outlet) = &mut outlets[lane as usize] else { return false };
            let (mut short, len) = ([0; size_of::<ShortHead>()], Eager::OVERHEAD + layout.len());
            if len > short.len() {
                // SAFETY: the caller's promise.
                return unsafe { send_long(outlet.sender.as_mut(), channel, envelope, layout) };
            }
            // SAFETY: the caller's promise.
            unsafe { write_message(channel, envelope, layout, Writer::from(&mut short[..])) };
            outlet.sender.inject(&short, len)
        },
    )
}

/// # Safety
/// As for [`send_now`].
#[inline(never)]
unsafe fn send_long(sender: &mut dyn Sender, channel: Channel, envelope: Eager, layout: &Layout) -> bool {
    if let Some(start) = layout.contiguous() {
        let mut front = [channel as u8; Eager::OVERHEAD];
        front[1..].copy_from_slice(bytemuck::bytes_of(&envelope));
        // SAFETY: the caller's promise.
        return sender.inject_parts(&front, unsafe { std::slice::from_raw_parts(start, layout.len()) });
    }
    let Some(writer) = sender.reserve(Eager::OVERHEAD + layout.len(), 0) else { return false };
    // SAFETY: the caller's promise.
    unsafe { write_message(channel, envelope, layout, writer) };
    sender.commit(&[]).expect("an inline lane takes a whole frame")
}

/// # Safety
/// As for [`send_now`].
#[inline(always)]
unsafe fn write_message(channel: Channel, envelope: Eager, layout: &Layout, mut into: Writer<'_>) {
    into.put(channel as u8);
    into.put(envelope);
    // SAFETY: the caller's promise.
    unsafe { layout.gather(0, layout.len(), &mut into) };
}

/// Copies a message straight out of its lane, if it is there or comes within a moment and nothing else needs doing.
///
/// # Safety
/// The layout's bytes are valid to write, and left alone, during the call.
#[inline(always)]
pub(crate) unsafe fn receive_now(engine: &mut Guard<'_>, pattern: Pattern, layout: &Layout) -> Option<Status> {
    let (key, expected) = engine.expect(pattern, layout.len())?;
    // SAFETY: the caller's promise.
    unsafe { spin_for(engine, key, expected, layout) }
}

/// A whole call that tries only [`receive_now`].
///
/// # Safety
/// As for that.
#[inline(always)]
pub(crate) unsafe fn try_receive(mut engine: Guard<'_>, pattern: Pattern, layout: &Layout) -> Option<Status> {
    let Some((key, expected)) = engine.expect(pattern, layout.len()) else {
        engine.release_quietly();
        return None;
    };
    // SAFETY: the caller's promise.
    let status = unsafe { spin_for(&mut engine, key, expected, layout) }?;
    // A sender that is stuck behind this message has roused the progress thread itself.
    if !engine.core.has_packets() {
        engine.release_quietly();
    }
    Some(status)
}

/// # Safety
/// As for [`receive_now`].
#[inline(always)]
unsafe fn spin_for(engine: &mut Guard<'_>, key: LinkKey, expected: Expected, layout: &Layout) -> Option<Status> {
    let status = engine.spin(
        expected.grade,
        #[inline(always)]
        |engine, spins| {
            // SAFETY: the caller's promise.
            unsafe { engine.take_from_lanes(key, &expected, layout) }?;
            if spins % LOOK_AROUND_EVERY == 0 && engine.has_work_besides(key) { Break(None) } else { Continue(()) }
        },
    )?;
    // Credit may have fallen due.
    if engine.core.has_control() {
        flush_control(engine);
    }
    Some(status)
}

impl Engine {
    #[inline(always)]
    fn expect(&mut self, pattern: Pattern, capacity: usize) -> Option<(LinkKey, Expected)> {
        let peer = pattern.peer?;
        Some((self.contacts[peer as usize].links[0]?, self.core.expect(peer, pattern, capacity)?))
    }

    /// Breaks at the first frame that it finds, with the status if that was the expected message.
    ///
    /// # Safety
    /// As for [`receive_now`].
    #[inline(always)]
    unsafe fn take_from_lanes(
        &mut self,
        key: LinkKey,
        expected: &Expected,
        layout: &Layout,
    ) -> ControlFlow<Option<Status>> {
        for (lane, inlet) in Lane::BOTH.into_iter().zip(&mut self.links[key].inlets) {
            let Some(inlet) = inlet else { return Break(None) };
            let Some(head) = inlet.receiver.peek() else { continue };
            let Some((tag, mut data)) = expected.find_in(head) else { return Break(None) };
            let Some(status) = self.core.take_expected(expected, lane, tag, data.len()) else { return Break(None) };
            // SAFETY: the caller's promise.
            unsafe { layout.scatter(0, data.len(), &mut data) };
            inlet.receiver.skip();
            return Break(Some(status));
        }
        Continue(())
    }

    /// Polls, and says whether there is anything to do but read this link. It leaves the core as it is unless there is.
    #[inline(never)]
    fn has_work_besides(&mut self, key: LinkKey) -> bool {
        let news = self.core.news();
        self.poll_drivers(Effort::Spin);
        self.core.news() != news
            || !self.ending.is_empty()
            || self.readable.iter().flatten().any(|&other| other != key)
            || self.writable.iter().any(|queue| !queue.is_empty())
    }
}
