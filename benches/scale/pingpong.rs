//! An 8-byte ping-pong between two threads, alone and with idle peers linked to both ends.

use std::time::{Duration, Instant};

use stratos::{Qos, Strategy};

use crate::common::{self, End};
use crate::idlers::{self, Idlers};
use crate::median;

/// Each is on a new link, which is timed alone, with the peers, and alone again. So what drifts, or depends on where a
/// link's memory lies, counts on both sides.
const ROUNDS: usize = 21;

/// Of one timing.
const SPAN: Duration = Duration::from_millis(100);

/// Ends the echo.
const STOP: usize = usize::MAX;

/// Half a round trip in microseconds: the median of batches of this many `trips`.
fn time([near, far]: &[End; 2], trips: usize) -> f64 {
    let [out, back] = [near, far].map(|end| end.session.flow(0, Qos::fifo()).unwrap());
    let batch = || {
        let (start, mut echo) = (Instant::now(), 0);
        for trip in 0..trips {
            out.send(near.peer, 0, &trip).unwrap();
            out.recv(near.peer, 0, &mut echo).unwrap();
            assert_eq!(echo, trip);
        }
        start.elapsed().as_secs_f64() * 1e6 / (2 * trips) as f64
    };
    let measure = || {
        let (start, mut batches) = (Instant::now(), vec![batch()]);
        while start.elapsed() < SPAN {
            batches.push(batch());
        }
        out.send(near.peer, 0, &STOP).unwrap();
        median(batches)
    };
    common::beside(measure, || {
        let mut trip = 0;
        while back.recv(far.peer, 0, &mut trip).map(|_| trip).unwrap() != STOP {
            back.send(far.peer, 0, &trip).unwrap();
        }
    })
}

pub fn run() {
    println!("Half a round trip of 8 B, in µs: medians of {ROUNDS} rounds. The goal is a ratio under 1.10.");
    println!("driver   alone  with {} idle peers  ratio  its quartiles", idlers::COUNT);
    for driver in common::DRIVERS {
        let trips = if driver == "shm" { 1000 } else { 50 };
        let round = |()| {
            let ends = common::pair(driver, Strategy::Stratos);
            let (hubs, before) = (ends.each_ref().map(|end| &end.session), time(&ends, trips));
            let idlers = Idlers::join(driver, &hubs, false);
            let crowded = time(&ends, trips);
            idlers.leave();
            let alone = (before + time(&ends, trips)) / 2.0;
            common::close(ends);
            (alone, crowded)
        };
        let rounds = [(); ROUNDS].map(round);
        let (alone, crowded) = (median(rounds.map(|round| round.0)), median(rounds.map(|round| round.1)));
        let mut ratios = rounds.map(|(alone, crowded)| crowded / alone);
        ratios.sort_by(f64::total_cmp);
        let [low, ratio, high] = [1, 2, 3].map(|quarter| ratios[ROUNDS * quarter / 4]);
        println!("{driver:6}  {alone:6.3}  {crowded:18.3}  {ratio:5.2}  {low:.2} to {high:.2}");
    }
}
