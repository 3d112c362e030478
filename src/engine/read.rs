//! Reading lanes: heads go to the core, and payloads to where the core says.

use std::io;

use stratos_drivers::{Lane, Receiver};
use stratos_pioman::Polled;

use super::Guard;
use super::link::{Inlet, LinkKey, on_claim};
use crate::protocol::{LONG_SEGMENT, Landing, PACKED_SLICE, SLICE_SIZED, Via, Violation};

/// The most frames read in one step, so that a flood on one kind of lane does not starve the other.
const MAX_FRAMES: usize = 64;

/// The most bytes of short frames that are read in a row. Trades the wait of the first against the cost of a step each.
const RUN: usize = 1024;

/// Reads the links whose `lane` is ready, in rotation, until a request completes or a slice has been read.
#[inline]
pub(super) fn read_lanes(engine: &mut Guard<'_>, lane: Lane) -> Polled {
    let (mut polled, completions) = (Polled::Idle, engine.core.requests.completions());
    let mut held = 0;
    for _ in 0..MAX_FRAMES {
        let Some(key) = engine.readable[lane as usize].pop_front() else { break };
        let link = &mut engine.links[key];
        link.readable[lane as usize] = false;
        // A look that releases the lock is never idle: another thread may have left work meanwhile.
        let inline = link.inline;
        let read = match link.via() {
            Some(via) => read_lane(engine, key, via, lane),
            None if engine.read_unopened(key, lane) => Polled::Short,
            None => continue,
        };
        if read != Polled::Idle {
            engine.note_readable(key, lane);
        } else if inline {
            continue;
        }
        polled = polled.max(if read == Polled::Held { read } else { Polled::Short });
        held = if read == Polled::Held { held + 1 } else { 0 };
        if read == Polled::Long && lane == Lane::Main {
            return Polled::Long;
        } else if engine.core.requests.completions() != completions || held >= engine.readable[lane as usize].len() {
            break;
        }
    }
    polled
}

enum Fault {
    Lane(io::Error),
    Peer(Violation),
}

/// Reads one frame, a run of short ones, or on in one. `Idle` means that the lane has nothing more for now.
#[inline]
fn read_lane(engine: &mut Guard<'_>, key: LinkKey, via: Via, lane: Lane) -> Polled {
    let link = &mut engine.links[key];
    if link.ended[lane as usize] {
        return Polled::Idle;
    }
    // If another thread has the lane, it may have looked just too early, so the lane stays in the queue.
    let Some(mut inlet) = link.inlets[lane as usize].take() else { return Polled::Held };
    let read = read_frame(engine, key, via, lane, &mut inlet);
    engine.links[key].inlets[lane as usize] = Some(inlet);
    match read {
        Ok(Polled::Idle) => engine.check_goodbye(via.peer),
        Ok(polled) => return polled,
        Err(fault) => return handle_fault(engine, key, via, lane, fault),
    }
    Polled::Idle
}

#[cold]
fn handle_fault(engine: &mut Guard<'_>, key: LinkKey, via: Via, lane: Lane, fault: Fault) -> Polled {
    engine.links[key].ended[lane as usize] = true;
    match fault {
        Fault::Peer(Violation(what)) => engine.fail_peer(via.peer, format!("it broke the protocol: {what}")),
        Fault::Lane(error) if error.kind() == io::ErrorKind::InvalidData => {
            engine.fail_peer(via.peer, format!("it broke the protocol: {error}"));
        }
        Fault::Lane(error) => {
            engine.handle_broken(key, error);
            engine.check_goodbye(via.peer);
        }
    }
    Polled::Short
}

#[inline]
fn read_frame(engine: &mut Guard<'_>, key: LinkKey, via: Via, lane: Lane, inlet: &mut Inlet) -> Result<Polled, Fault> {
    let (inline, mut bytes) = (engine.links[key].inline, 0);
    while inlet.landing.is_none() {
        let receiver = &mut inlet.receiver;
        let Some(frame) = on_claim(engine, key, inline, move || receiver.head()).map_err(Fault::Lane)? else {
            return Ok(if bytes > 0 { Polled::Short } else { Polled::Idle });
        };
        let (len, posted) = (frame.head.len(), engine.core.posted());
        bytes += len;
        let landing = engine.core.handle_frame(via, lane, frame.head, frame.payload).map_err(Fault::Peer)?;
        if !inline && inlet.receiver.needs_no_poll() {
            engine.hunch.note_frame(key, lane);
        }
        match landing {
            Some(landing) => inlet.landing = Some((landing, 0)),
            None if len >= SLICE_SIZED => return Ok(Polled::Long),
            // A run of messages whose receives are waiting is read as if it had come in one packet.
            None if inline && lane == Lane::Main && bytes < RUN && (1..posted).contains(&engine.core.posted()) => {}
            None => return Ok(Polled::Short),
        }
    }
    read_payload(engine, key, via, inlet)
}

#[inline(never)]
fn read_payload(engine: &mut Guard<'_>, key: LinkKey, via: Via, inlet: &mut Inlet) -> Result<Polled, Fault> {
    let Inlet { receiver, landing: slot, scratch } = inlet;
    let (landing, filled) = slot.as_mut().expect("a payload is being read");
    let before = *filled;
    on_claim(engine, key, false, || land(receiver.as_mut(), landing, filled, scratch)).map_err(Fault::Lane)?;
    if *filled == before {
        return Ok(Polled::Idle);
    }
    engine.core.handle_landing(via, landing, *filled - before);
    if let Some((landing, _)) = slot.take_if(|(landing, filled)| *filled == landing.len) {
        engine.core.handle_landed(via, landing).map_err(Fault::Peer)?;
    }
    Ok(Polled::Long)
}

/// Reads as much of a payload as has come.
fn land(receiver: &mut dyn Receiver, landing: &Landing, filled: &mut usize, scratch: &mut Vec<u8>) -> io::Result<()> {
    loop {
        let (offset, left) = (landing.offset + *filled, landing.len - *filled);
        let Some((start, len)) = landing.layout.pieces(offset, left).next() else { return Ok(()) };
        let count = if len == left || len >= LONG_SEGMENT {
            // SAFETY: the buffer stays lent while the core lacks this landing and the link has a claim.
            receiver.payload(unsafe { std::slice::from_raw_parts_mut(start, len) })?
        } else {
            scratch.resize(left.min(PACKED_SLICE), 0);
            let count = receiver.payload(scratch)?;
            // SAFETY: as above.
            unsafe { landing.layout.scatter(offset, count, &mut scratch[..count].into()) };
            count
        };
        if count == 0 {
            return Ok(());
        }
        *filled += count;
    }
}
