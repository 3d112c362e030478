//! Random traffic between real processes, while some of them join, leave and get killed.
//!
//! The test's own process only [supervises](supervisor). Three *residents* live for the whole run, and *visitors* come
//! and go. All these [members](member) are linked to each other, by `shm` or by `tcp`. On each flow, each has a thread
//! that [sends](sender) and one that [receives](receiver), and checks every [stream] that it gets.
//!
//! The run is cut into rounds. After each, the residents fall quiet and take a [census] of what they hold.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `SOAK_SECONDS` | How long to run, with a new seed. Unset, it is a few seconds with a fixed one. |
//! | `SOAK_SEED` | The seed. It repeats each thread's choices, but not how the threads interleave. |

mod census;
mod dice;
mod member;
mod message;
mod process;
mod receiver;
mod report;
mod sender;
mod stream;
mod supervisor;

use std::env;
use std::time::Duration;

/// The members with the first ids.
const RESIDENTS: usize = 3;

/// The test that a member's process is told to run.
const TEST: &str = "nothing_is_lost_repeated_reordered_or_leaked";

fn setting(name: &str) -> Option<u64> {
    let value = env::var(name).ok().filter(|value| !value.is_empty())?;
    Some(value.parse().unwrap_or_else(|_| panic!("{name} is {value:?}, not a whole number")))
}

/// Its time limit is in the supervisor, which has one for each thing that it waits for.
#[test]
fn nothing_is_lost_repeated_reordered_or_leaked() {
    if let Some(seat) = process::Seat::of_this_process() {
        member::run(seat);
    }
    let seconds = setting("SOAK_SECONDS");
    let seed = setting("SOAK_SEED").unwrap_or_else(|| seconds.map_or(1, |_| fastrand::u32(..).into()));
    supervisor::run(seed, Duration::from_secs(seconds.unwrap_or(4)));
}
