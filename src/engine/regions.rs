//! Carrying out the core's region operations.

use std::ptr::with_exposed_provenance_mut;

use stratos_drivers::{Attempt, Lane, Regions};
use stratos_pioman::Polled;

use super::Guard;
use super::link::{LinkKey, on_claim};
use crate::protocol::{RegionOp, Via};

/// Tries each waiting operation once. The core asks for a copy only in the step whose turn it is.
#[inline]
pub(super) fn run_operations(engine: &mut Guard<'_>) -> Polled {
    let mut polled = Polled::Idle;
    let mut retries = engine.retries.len();
    loop {
        let retry = if retries > 0 { engine.retries.pop_front() } else { None };
        retries = retries.saturating_sub(1);
        let Some((via, op)) = retry.or_else(|| engine.core.poll_region_op()) else { return polled };
        polled = polled.max(run(engine, via, op));
    }
}

fn run(engine: &mut Guard<'_>, via: Via, op: RegionOp) -> Polled {
    // The core forgets the operation when the peer's last link is torn down.
    let Some(key) = engine.link_to(via).filter(|&key| engine.links[key].open_peer().is_some()) else {
        return Polled::Short;
    };
    let Some(mut regions) = engine.links[key].regions.take() else {
        engine.retries.push_back((via, op));
        return Polled::Held;
    };
    if !attempt(engine, key, via, regions.as_mut(), op) {
        engine.retries.push_back((via, op));
    }
    engine.links[key].regions = Some(regions);
    collect_finished(engine, key);
    if let RegionOp::Copy(_) = op { Polled::Long } else { Polled::Short }
}

/// Gives false if the driver wants to be asked again.
fn attempt(engine: &mut Guard<'_>, key: LinkKey, via: Via, regions: &mut dyn Regions, op: RegionOp) -> bool {
    match op {
        RegionOp::Expose { owner, address, len } => {
            // SAFETY: the core completes the request only after a revocation, or after the link has been closed.
            match unsafe { regions.expose(with_exposed_provenance_mut(address), len) } {
                Attempt::Accepted(region) => engine.core.handle_exposed(via, owner, Some(region)),
                Attempt::Refused => engine.core.handle_exposed(via, owner, None),
                Attempt::Again => return false,
            }
        }
        RegionOp::Revoke { owner, key } if regions.revoke(key) => engine.core.handle_revoked(owner),
        RegionOp::Revoke { .. } => return false,
        // SAFETY: the core completes the request only after the copy has finished, or the link has been closed.
        RegionOp::Copy(copy) => match on_claim(engine, key, false, || unsafe { regions.start(copy) }) {
            Ok(Attempt::Again) => return false,
            Ok(started) => engine.core.handle_copy_started(copy.token, started != Attempt::Refused),
            Err(error) => {
                engine.handle_broken(key, error);
                Lane::BOTH.into_iter().for_each(|lane| engine.note_readable(key, lane));
            }
        },
    }
    true
}

/// Tells the core of the copies that have finished. A thread that has claimed the regions does so when it is done.
pub(super) fn collect_finished(engine: &mut Guard<'_>, key: LinkKey) -> Polled {
    while let Some(token) = engine.links[key].regions.as_mut().and_then(|regions| regions.finished()) {
        engine.core.handle_copy_finished(token);
    }
    Polled::Short
}
