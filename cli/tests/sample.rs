//! `stratos sample`, run briefly: the shape of its output and its errors, never its speeds.

mod common;

use std::io;
use std::process::{Command, Output, Stdio};

use ntest::timeout;
use serde_json::Value;

use self::common::printed;

const STRATOS: &str = env!("CARGO_BIN_EXE_stratos");

/// With `ranks`, under the launcher.
fn sample(ranks: Option<&str>, args: &str) -> Command {
    let mut command = Command::new(STRATOS);
    command.env_remove("STRATOS_DRIVERS").stdin(Stdio::null());
    command.args(ranks.into_iter().flat_map(|ranks| ["run", "-n", ranks, STRATOS]));
    command.arg("sample").args(args.split_whitespace());
    command
}

#[track_caller]
fn records(ranks: Option<&str>, args: &str) -> Vec<Value> {
    printed(sample(ranks, args).arg("--json")).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn is_positive(value: &Value) -> bool {
    value.as_f64().is_some_and(|number| number > 0.0)
}

#[test]
#[timeout(300_000)]
fn it_gives_the_link_s_estimates_and_then_a_forecast_for_each_size() {
    for driver in ["shm", "tcp"] {
        let records = records(None, &format!("--driver {driver} --sizes 0,64K,300001 --seconds 1"));
        let (link, forecasts) = records.split_first().unwrap();
        assert!(link["kind"] == "link" && link["driver"] == driver && link["rail"].is_string(), "{link}");
        for estimate in [&link["latency_us"], &link["bandwidth_mb_s"]] {
            assert!(is_positive(&estimate["value"]) && is_positive(&estimate["samples"]), "{link}");
            assert!(estimate["error"].is_number() && estimate["predictor"].is_string(), "{link}");
        }
        assert_eq!(Vec::from_iter(forecasts.iter().map(|record| &record["size"])), [0, 65_536, 300_001]);
        for record in forecasts {
            assert!(record["kind"] == "forecast" && record["error"].is_number(), "{record}");
            assert!(
                ["transfers", "forecast_us", "measured_us"].iter().all(|&key| is_positive(&record[key])),
                "{record}"
            );
        }
    }
}

#[test]
#[timeout(300_000)]
fn a_size_that_would_take_too_long_is_forecast_and_not_sent() {
    let record = records(None, "--sizes 1G --seconds 0.001").pop().unwrap();
    assert!(
        record["transfers"] == 0 && record["measured_us"].is_null() && is_positive(&record["forecast_us"]),
        "{record}"
    );
}

#[test]
#[timeout(300_000)]
fn under_a_launcher_rank_0_samples_each_other_rank_in_turn() {
    for thread in ["auto", "off"] {
        let text = printed(sample(Some("4"), "--seconds 0.05").env("STRATOS_PROGRESS", thread));
        let ranks = Vec::from_iter(text.lines().filter_map(|line| line.strip_prefix("Links from rank 0 to rank ")));
        assert_eq!(ranks, ["1", "2", "3"], "{text}");
        assert_eq!(["bandwidth", "16 MiB"].map(|word| text.matches(word).count()), [3, 3], "{text}");
    }
}

#[test]
#[timeout(300_000)]
fn a_closed_stdout_ends_it_quietly() {
    let (_, writer) = io::pipe().unwrap();
    assert_eq!(printed(sample(None, "--seconds 0.05").stdout(writer)), "");
}

#[test]
#[timeout(300_000)]
fn bad_input_is_refused_once_with_the_reason() {
    let mut bad_variable = sample(None, "");
    bad_variable.env("STRATOS_DRIVERS", "pigeon");
    for (mut command, code, reason) in [
        (sample(Some("1"), ""), 1, "no link to sample in a job of 1 rank"),
        (bad_variable, 1, "unknown driver \"pigeon\""),
        (sample(None, "--sizes lots"), 2, "'lots' is not a size"),
        (sample(None, "--sizes 2G"), 2, "limit of 1 GiB"),
        (sample(None, "--seconds 0"), 2, "above 0"),
    ] {
        let Output { status, stdout, stderr } = command.output().unwrap();
        let stderr = String::from_utf8_lossy(&stderr);
        assert_eq!((status.code(), stdout.len(), stderr.matches(reason).count()), (Some(code), 0, 1), "{stderr}");
    }
}
