//! Peers killed or closed, and links stalled, at every step of seeded scripts on a simulated cluster.
//!
//! [`scenarios`] makes a [`script`]. It is [`run`] once untouched, which counts its steps, and then again for each
//! step, with a [`fault`] there. The sessions check their own invariants after every step. [`check`] then holds the
//! [`history`] to what is promised under failure.
//!
//! `FAULTS_SEEDS=100` tries that many seeds of each scenario, and `FAULTS_SEEDS=100..200` those, with every kind of
//! fault at every step. A failure prints the command that replays it, step by step.

mod calls;
mod check;
mod controls;
mod fault;
mod history;
mod run;
mod scenarios;
mod script;
mod sweep;

macro_rules! sweeps {
    ($($scenario:ident: $seeds:expr, $most_steps:expr;)*) => {$(
        #[test]
        fn $scenario() {
            sweep::sweep(stringify!($scenario), scenarios::$scenario, $seeds, $most_steps);
        }
    )*};
}

const EVERY_STEP: usize = usize::MAX;

// The numbers give each scenario about the same time. A sweep limits the time of each run itself.
sweeps! {
    handshake: 8, EVERY_STEP;
    both_dial_at_once: 8, EVERY_STEP;
    eager: 4, EVERY_STEP;
    rendezvous: 2, EVERY_STEP;
    regions: 2, EVERY_STEP;
    credit_starvation: 4, 25;
    cancels: 2, EVERY_STEP;
    collectives: 2, EVERY_STEP;
    close: 4, EVERY_STEP;
    everything: 2, 60;
    rails: 8, 100;
}
