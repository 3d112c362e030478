//! One step of progress: look at the drivers, serve the express lanes, and move at most one slice.

use stratos_drivers::{Effort, Lane};
use stratos_pioman::{Look, Polled};

use super::{Engine, Guard, read, regions, write};

/// A step whose express lanes complete a request returns at once, so that its waiter hears of it before any slice is
/// moved. After this many such steps in a row the main lanes get their turn all the same.
const MAX_SHORTCUTS: u8 = 16;

/// The most steps in one call of `progress`, if none of them moves a slice.
const MAX_SHORT_STEPS: usize = 64;

/// What the steps so far mean for the next.
#[derive(Default)]
pub(super) struct Pace {
    /// Which kind of slice goes first: one to read, to write, or to pull.
    turn: usize,
    shortcuts: u8,
    was_long: bool,
}

impl Engine {
    #[inline]
    pub(super) fn poll_drivers(&mut self, effort: Effort) {
        for driver in 0..self.drivers.len() {
            self.drivers[driver].driver.poll(effort, &mut self.events);
            if !self.events.links.is_empty() {
                self.handle_link_events(driver);
            }
            while let Some((id, ready)) = self.events.ready.pop() {
                let Some(&Some(key)) = self.drivers[driver].links.get(id) else { continue };
                for lane in Lane::BOTH {
                    if ready.can_read(lane) {
                        self.note_readable(key, lane);
                    }
                    if ready.can_write(lane) {
                        self.note_writable(key, lane);
                    }
                }
            }
        }
    }

    /// Whether there is anything to do but read.
    #[inline]
    fn has_output(&self) -> bool {
        self.core.has_backlog() || !self.retries.is_empty() || self.writable.iter().any(|queue| !queue.is_empty())
    }
}

#[inline]
pub(crate) fn step(engine: &mut Guard<'_>, look: Look) -> Polled {
    step_of_wait(engine, look, false)
}

/// A waiter that `spins` takes more steps before it sleeps or gives up, so some of them may leave out the poll.
#[inline]
pub(crate) fn step_of_wait(engine: &mut Guard<'_>, look: Look, spins: bool) -> Polled {
    let effort = match look {
        Look::Thorough => Some(Effort::All),
        Look::Quick if engine.pace.was_long => Some(Effort::Links),
        Look::Quick => (!(spins && engine.follow_hunch())).then_some(Effort::Spin),
    };
    step_with(engine, effort)
}

/// With no `effort` it reads what is known to be readable, and polls no driver.
fn step_with(engine: &mut Guard<'_>, effort: Option<Effort>) -> Polled {
    let mut polled = Polled::Idle;
    if engine.core.has_needed() {
        engine.call_on_peers();
        polled = Polled::Short;
    }
    if effort == Some(Effort::All) {
        engine.events.stuck = false;
    }
    if let Some(effort) = effort {
        engine.poll_drivers(effort);
    }
    let completions = engine.core.requests.completions();
    if !engine.readable[Lane::Express as usize].is_empty() {
        polled = polled.max(read::read_lanes(engine, Lane::Express));
    }
    if engine.core.requests.completions() != completions && engine.pace.shortcuts < MAX_SHORTCUTS {
        engine.pace.shortcuts += 1;
    } else {
        engine.pace.shortcuts = 0;
        if engine.has_output() {
            polled = polled.max(serve_main(engine));
        } else if !engine.readable[Lane::Main as usize].is_empty() {
            polled = polled.max(read::read_lanes(engine, Lane::Main));
        }
    }
    if (engine.closing || !engine.ending.is_empty() || !engine.lobby.is_empty()) && engine.advance_endings() {
        polled = polled.max(Polled::Short);
    }
    // The caller may not be back for a long time, and the peer may be waiting for a grant or for credit.
    if engine.has_output() {
        polled = polled.max(flush_control(engine));
    }
    engine.pace.was_long = polled == Polled::Long;
    polled
}

/// Reads, writes or pulls one slice, each in its turn, and whatever is short on the way.
#[inline(never)]
fn serve_main(engine: &mut Guard<'_>) -> Polled {
    let mut polled = flush_control(engine);
    let (first, completions) = (engine.pace.turn, engine.core.requests.completions());
    for turn in (first..first + 3).map(|turn| turn % 3) {
        let served = match turn {
            0 => read::read_lanes(engine, Lane::Main),
            1 => write::write_main(engine, true),
            _ if engine.core.poll_pull() => regions::run_operations(engine),
            _ => Polled::Idle,
        };
        polled = polled.max(served);
        if served == Polled::Long || engine.core.requests.completions() != completions {
            engine.pace.turn = turn + 1;
            break;
        }
    }
    polled
}

/// Makes the grants that are due, and sends what the express lanes have.
#[inline(never)]
pub(crate) fn flush_control(engine: &mut Guard<'_>) -> Polled {
    let mut polled = regions::run_operations(engine);
    // What a cap has let go has no timer any more, so the caller must not take this step for the last.
    if engine.core.advance() {
        polled = polled.max(Polled::Short);
    }
    polled.max(write::write_express(engine))
}

/// Sends the small messages that were waiting for company.
#[inline]
pub(crate) fn flush_gathered(engine: &mut Guard<'_>) {
    if engine.gathering.is_some() {
        write::write_main(engine, false);
    }
}

/// Does what can be done at once, up to about one slice. Gives whether there was anything.
pub(crate) fn progress(engine: &mut Guard<'_>, look: Look, mut enough: impl FnMut(&mut Engine) -> bool) -> bool {
    flush_gathered(engine);
    let mut effort = if look == Look::Thorough { Effort::All } else { Effort::Links };
    for steps in 0..MAX_SHORT_STEPS {
        match step_with(engine, Some(std::mem::replace(&mut effort, Effort::Spin))) {
            Polled::Idle => return steps > 0,
            Polled::Short if !enough(engine) => {}
            _ => break,
        }
    }
    true
}
