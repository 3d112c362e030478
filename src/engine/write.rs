//! Writing the core's packets to lanes.

use std::io;

use stratos_drivers::Lane;
use stratos_pioman::Polled;

use super::link::{LinkKey, Outlet, on_claim};
use super::{Guard, regions};
use crate::protocol::{MainStep, SLICE_SIZED, Via};

/// The most short packets written in one go, beyond one for each lane that has any.
const MAX_PACKETS: usize = 16;

/// Writes control and urgent small messages.
pub(super) fn write_express(engine: &mut Guard<'_>) -> Polled {
    let mut polled = Polled::Idle;
    for _ in 0..engine.writable[Lane::Express as usize].len() {
        polled = polled.max(resume(engine, Lane::Express).min(Polled::Short));
    }
    for _ in 0..engine.core.express_backlog() + MAX_PACKETS {
        let inner = &mut **engine;
        let Some((via, lane)) = inner.core.poll_express(&mut inner.packet) else { break };
        start(engine, via, lane);
        polled = Polled::Short;
    }
    polled
}

/// Writes main-lane packets up to the first long one. Unless `slices`, it leaves granted payloads alone and goes on.
pub(super) fn write_main(engine: &mut Guard<'_>, slices: bool) -> Polled {
    engine.gathering = None;
    let mut polled = Polled::Idle;
    for _ in 0..engine.links.len() + MAX_PACKETS {
        let inner = &mut **engine;
        let written = if slices && !inner.writable[Lane::Main as usize].is_empty() {
            resume(engine, Lane::Main)
        } else {
            match inner.core.poll_main(&mut inner.packet, slices) {
                MainStep::Nothing => break,
                MainStep::Packet(via) => start(engine, via, Lane::Main),
                MainStep::Copy => regions::run_operations(engine),
            }
        };
        polled = polled.max(written);
        if slices && written == Polled::Long {
            break;
        }
    }
    polled
}

/// Writes the packet that the core has just filled.
pub(super) fn start(engine: &mut Guard<'_>, via: Via, lane: Lane) -> Polled {
    let key = engine.link_to(via).expect("the core sends only on open links");
    let mut outlet = engine.links[key].outlets[lane as usize].take().expect("the core fills only a free lane");
    std::mem::swap(&mut outlet.packet, &mut engine.packet);
    write(engine, key, via, lane, outlet)
}

/// Goes on with the first lane that was full and may no longer be.
fn resume(engine: &mut Guard<'_>, lane: Lane) -> Polled {
    let Some(key) = engine.writable[lane as usize].pop_front() else { return Polled::Idle };
    engine.links[key].writable[lane as usize] = false;
    let Some(via) = engine.links[key].via().filter(|via| !engine.is_broken(via.peer)) else { return Polled::Short };
    let link = &mut engine.links[key];
    if link.outlets[lane as usize].is_none() {
        // The thread that has the lane may have tried it just too early.
        engine.note_writable(key, lane);
        return Polled::Held;
    } else if let Some(outlet) = link.outlets[lane as usize].take_if(|outlet| !outlet.packet.head.is_empty()) {
        return write(engine, key, via, lane, outlet);
    }
    if lane == Lane::Main { regions::collect_finished(engine, key) } else { Polled::Short }
}

fn write(engine: &mut Guard<'_>, key: LinkKey, via: Via, lane: Lane, mut outlet: Box<Outlet>) -> Polled {
    let long = outlet.packet.slice.is_some() || outlet.packet.head.len() >= SLICE_SIZED;
    let quick = engine.links[key].inline && outlet.packet.slice.is_none();
    let written = on_claim(engine, key, quick, || outlet.write());
    // Small messages can wait for the peer's next call, unless they fill the lane or have used up the credit.
    if outlet.packet.needs_answer || matches!(written, Ok(false)) || engine.core.lacks_credit(via.peer) {
        engine.core.note_needed(via.peer);
    }
    match written {
        Ok(true) => engine.core.handle_sent(via, lane, &mut outlet.packet),
        Ok(false) => {}
        Err(error) => engine.handle_broken(key, error),
    }
    let engine_ref = &mut **engine;
    let link = &mut engine_ref.links[key];
    link.outlets[lane as usize] = Some(outlet);
    if lane == Lane::Main {
        if link.gather > 0 {
            link.busy_until = engine_ref.core.now() + link.gather;
        }
        // One report from the driver stands for both room in the lane and finished copies.
        regions::collect_finished(engine, key);
    }
    if long { Polled::Long } else { Polled::Short }
}

impl Outlet {
    /// Hands the packet to the driver, or the rest of it. Gives whether it has all of it.
    fn write(&mut self) -> io::Result<bool> {
        let (head, slice) = (&self.packet.head, self.packet.slice.as_ref());
        if !self.reserved {
            let Some(mut writer) = self.sender.reserve(head.len(), slice.map_or(0, |slice| slice.len)) else {
                return Ok(false);
            };
            writer.put_bytes(head);
        }
        let payload = match slice.map(|slice| (slice, slice.layout.pieces(slice.offset, slice.len).next())) {
            // SAFETY: the buffer stays lent while the core lacks this packet and the link has a claim.
            Some((slice, Some((start, len)))) if len == slice.len => unsafe { std::slice::from_raw_parts(start, len) },
            Some((slice, _)) => {
                if !self.reserved {
                    self.scratch.resize(slice.len, 0);
                    // SAFETY: as above.
                    unsafe { slice.layout.gather(slice.offset, slice.len, &mut self.scratch.as_mut_slice().into()) };
                }
                &self.scratch[..]
            }
            None => &[],
        };
        let done = self.sender.commit(payload)?;
        self.reserved = !done;
        Ok(done)
    }
}
