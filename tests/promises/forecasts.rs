//! A session learns its links from the traffic that passes, and follows them when they change.

use std::time::Duration;

use ntest::timeout;
use stratos::sim::Model;
use stratos::{Forecast, Qos, Session};

use crate::rig::*;

/// Ten times slower than the sessions are told, at first.
const RATE: u64 = 10_000_000;
const SIZES: [usize; 5] = [64 * KIB, 200 * KIB, MIB, 5 * MIB, 48 * MIB];

fn network() -> Model {
    Model::default().measured().latency(Duration::from_micros(200)).bandwidth(RATE).queue(4 * MIB)
}

fn forecast(rig: &Rig, route: &Route, len: usize) -> Forecast {
    rig.cluster.session(0).forecast(route.to, len).unwrap()
}

/// Each size's forecast, all taken first, is within `part` of the time that it then takes.
#[track_caller]
fn assert_foreseen(rig: &Rig, route: &Route, sizes: &[usize], part: f64) {
    rig.settle();
    for (len, forecast) in sizes.iter().map(|&len| (len, forecast(rig, route, len))).collect::<Vec<_>>() {
        let took = route.transfer(len).took();
        let error = forecast.time.as_nanos() as f64 / took as f64 - 1.0;
        assert!(forecast.measured && error.abs() <= part, "{len} bytes took {took} ns, against {forecast:?}");
        rig.settle();
    }
}

#[test]
#[timeout(120_000)]
fn before_any_traffic_a_forecast_says_that_it_is_a_guess() {
    for rig in [Rig::unlinked(2, network(), |_| Session::builder()), Rig::on(2, network())] {
        let (route, linked) = (rig.route(0, 1, Qos::fifo()), rig.cluster.session(0).peers());
        for len in [0, MIB, usize::MAX] {
            let guess = forecast(&rig, &route, len);
            assert!(!guess.measured && guess.error == guess.time && !guess.time.is_zero(), "{guess:?}");
        }
        assert!(rig.settle().is_empty() && rig.cluster.session(0).peers() == linked);
    }
}

#[test]
#[timeout(120_000)]
fn short_messages_say_nothing_of_a_long_one() {
    let rig = Rig::on(2, network());
    let route = rig.route(0, 1, low());
    (0..10).for_each(|_| _ = route.transfer(9 * KIB).arrival());
    assert_foreseen(&rig, &route, &[9 * KIB], 0.03);
    assert!(!forecast(&rig, &route, 64 * MIB).measured);
}

#[test]
#[timeout(120_000)]
fn one_large_message_gives_the_latency_the_bandwidth_and_every_size() {
    for model in [network(), network().rdma()] {
        let rig = Rig::on(2, model);
        let route = rig.route(0, 1, Qos::fifo());
        route.transfer(4 * MIB).arrival();
        let link = &rig.cluster.session(0).links(route.to).unwrap()[0];
        assert!((link.latency.value / 200e-6 - 1.0).abs() < 0.05, "{link:?}");
        assert!(link.bandwidth.samples > 20, "{link:?}");
        assert_foreseen(&rig, &route, &SIZES[2..], 0.05);
    }
}

#[test]
#[timeout(120_000)]
fn forecasts_hold_for_tight_traffic_and_for_two_rails() {
    for (model, qos) in [(network(), low()), (network().add_rail(Duration::from_micros(200), RATE / 2), Qos::fifo())] {
        let rig = Rig::on(2, model);
        let route = rig.route(0, 1, qos);
        for len in [4 * MIB, 64 * KIB] {
            route.transfer(len).arrival();
        }
        assert_foreseen(&rig, &route, &SIZES, 0.03);
        assert_foreseen(&rig, &route, &[8, SMALL], 0.03);
    }
}

#[test]
#[timeout(120_000)]
fn every_size_follows_a_change_of_rate_within_a_tenth_of_a_second() {
    let rig = Rig::on(2, network());
    let route = rig.route(0, 1, Qos::fifo());
    for rate in [10 * RATE, 4 * RATE, 20 * RATE] {
        rig.cluster.set_bandwidth(0, rate);
        route.transfer(rate as usize / 10).arrival();
        assert_foreseen(&rig, &route, &SIZES, 0.01);
    }
}

#[test]
#[timeout(120_000)]
fn where_the_cpu_is_the_link_each_size_is_learnt_from_its_own_messages() {
    let rig = Rig::on(2, Model::default().cpu_bound());
    let route = rig.route(0, 1, Qos::fifo());
    let sizes = [20 * KIB, 64 * KIB, MIB];
    for len in sizes {
        route.transfer(len).arrival();
        rig.settle();
    }
    assert_foreseen(&rig, &route, &sizes, 0.02);
}

#[test]
#[timeout(120_000)]
fn neither_a_late_receive_nor_a_rate_cap_passes_for_a_slow_link() {
    let rig = Rig::on(2, network());
    let (route, capped) = (rig.route(0, 1, Qos::fifo()), rig.route(0, 1, Qos::fifo().with_rate_cap(RATE / 10)));
    for _ in 0..10 {
        route.send(200 * KIB);
        rig.run_for(100 * MILLISECOND);
        route.receive(200 * KIB).arrival();
    }
    capped.transfer(2 * MIB).arrival();
    assert_foreseen(&rig, &route, &SIZES[..4], 0.03);
}

#[test]
#[timeout(120_000)]
fn the_error_grows_with_an_unsteady_link() {
    let [steady, unsteady] = [0, 5].map(|swing| {
        let (rig, mut random) = (Rig::on(2, network()), fastrand::Rng::with_seed(3));
        let route = rig.route(0, 1, Qos::fifo());
        for _ in 0..60 {
            rig.cluster.set_bandwidth(0, RATE * random.u64(10 - swing..=10 + swing) / 10);
            route.transfer(130 * KIB).arrival();
        }
        let Forecast { time, error, .. } = forecast(&rig, &route, 48 * MIB);
        error.div_duration_f64(time)
    });
    assert!(steady < 0.01 && (0.1..0.5).contains(&unsteady), "{steady} and {unsteady}");
}

#[test]
#[timeout(120_000)]
fn loose_slices_follow_the_bandwidth_and_the_first_tight_ones_start_from_it() {
    let rig = Rig::on(2, Model::default().measured().bandwidth(2_000_000_000).queue(MIB));
    let route = rig.route(0, 1, Qos::fifo());
    route.transfer(32 * MIB).arrival();
    let _urgent = rig.route(0, 1, high());
    rig.settle();
    route.transfer(MIB).arrival();
    // 25 µs of the link.
    let first = rig.settle().iter().map(|frame| frame.payload).find(|&len| len > 0).unwrap();
    assert!(first.abs_diff(50_000) < 500, "{first}");

    let rig = Rig::on(2, Model::default().bandwidth(200_000_000));
    rig.route(0, 1, Qos::fifo()).transfer(4 * MIB).arrival();
    // The power of two below 100 µs of it.
    let slices: Vec<_> = rig.settle().iter().map(|frame| frame.payload).filter(|&len| len > 0).collect();
    assert!(slices[0] == LOOSE_SLICE && slices[slices.len() - 2] == 16 * KIB, "{slices:?}");
}

#[test]
#[timeout(120_000)]
fn small_messages_carry_nothing_for_the_forecasts() {
    let rig = Rig::on(2, network());
    let route = rig.route(0, 1, Qos::fifo());
    for _ in 0..20 {
        rig.run_for(100 * MILLISECOND);
        route.transfer(8).arrival();
    }
    assert_eq!(rig.settle().iter().map(|frame| frame.head).collect::<Vec<_>>(), [27; 20]);
}
