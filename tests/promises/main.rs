//! The library's promises, one module each, tested in virtual time on a simulated network.
//!
//! Every run is the same, so a test can state an order or a time. What it expects follows from the promise and from the
//! link's figures in [`rig`]. `scripts/mutants` checks that tests fail when their mechanism is taken out.

mod rails;
mod rig;

mod aggregation;
mod copying;
mod cost;
mod counters;
mod forecasts;
mod grants;
mod long_eager;
mod memory;
mod order;
mod policies;
mod preemption;
mod shares;
mod turns;
