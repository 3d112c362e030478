//! Runs a scenario's scripts with a fault at each step, and says how to replay a run that fails.

use std::ops::Range;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{env, thread};

use fastrand::Rng;

use crate::scenarios::Draft;
use crate::script::Script;
use crate::{check, fault, run};

/// For one run, which takes milliseconds.
const TIME_LIMIT: Duration = Duration::from_secs(120);

/// A seed, a step and a kind of fault. The run whose step never comes is the untouched one.
type Trial = (u64, usize, usize);

/// Unless seeds are asked for, it takes the first few `seeds`, at most `most_steps` of each, and some kinds of fault.
pub fn sweep(name: &str, scenario: fn(&mut Draft), seeds: u64, most_steps: usize) {
    let (begin, begun) = mpsc::channel();
    let worker = thread::spawn(move || {
        let attempt = |script: &Script, trial, traced| {
            begin.send(trial).unwrap();
            attempt(script, trial, traced)
        };
        if let Ok(replay) = env::var("FAULTS_REPLAY") {
            let numbers: Vec<usize> = replay.split(',').map(|number| number.parse().unwrap()).collect();
            let [seed, step, kind] = numbers[..] else { panic!("FAULTS_REPLAY is a seed, a step and a kind") };
            attempt(&Draft::write(scenario, seed as u64), (seed as u64, step, kind), true);
            return;
        }
        let asked = seeds_asked_for();
        for seed in asked.clone().unwrap_or(0..seeds) {
            let script = Draft::write(scenario, seed);
            let mut steps = Vec::from_iter(0..=attempt(&script, (seed, usize::MAX, 0), false));
            let mut rng = Rng::with_seed(seed);
            rng.shuffle(&mut steps);
            steps.truncate(if asked.is_some() { usize::MAX } else { most_steps });
            for step in steps {
                for kind in fault::kinds(script.ranks(), asked.is_none().then_some(&mut rng)) {
                    attempt(&script, (seed, step, kind), false);
                }
            }
        }
    });
    let (mut last, mut runs) = (None, 0);
    let passed = loop {
        match begun.recv_timeout(TIME_LIMIT) {
            Ok(trial) => (last, runs) = (Some(trial), runs + 1),
            Err(RecvTimeoutError::Timeout) => break false,
            Err(RecvTimeoutError::Disconnected) => break worker.join().is_ok(),
        }
    };
    let (seed, step, kind) = last.expect("no run was made");
    let replay = format!("FAULTS_REPLAY={seed},{step},{kind} cargo test --test faults -- --exact {name} --nocapture");
    assert!(passed, "seed {seed} has failed or hung. Replay it with\n    {replay}");
    println!("{name}: {runs} runs");
}

fn seeds_asked_for() -> Option<Range<u64>> {
    let given = env::var("FAULTS_SEEDS").ok()?;
    let (first, end) = given.split_once("..").unwrap_or(("0", &given));
    let number = |text: &str| text.parse().expect("FAULTS_SEEDS is a count, or a range such as 100..200");
    Some(number(first)..number(end))
}

/// Gives the number of steps that the script took.
fn attempt(script: &Script, (seed, step, kind): Trial, traced: bool) -> usize {
    let mut rng = Rng::with_seed(seed << 32 ^ (step as u64) << 8 ^ kind as u64);
    let (history, steps) = run::run(script, step, fault::fault(kind, script.ranks(), &mut rng), traced);
    check::check(&history);
    steps
}
