//! `stratos bench`, run briefly: the shape of its output and its errors, never its speeds.

mod common;

use std::fs::File;
use std::io::{self, Read};
use std::process::{Command, Output, Stdio};
use std::thread::available_parallelism;

use ntest::timeout;
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};
use serde_json::Value;

use self::common::printed;

const STRATOS: &str = env!("CARGO_BIN_EXE_stratos");
const DRIVERS: [&str; 2] = ["shm", "tcp"];

/// Each benchmark with little to do, and a header of its table.
const BRIEF: [(&str, &str); 8] = [
    ("pingpong --sizes 4 --bare", "aggregate"),
    ("priority --sizes 64K", "worst"),
    ("tail --bulk 256K", "p99.9"),
    ("rate --sizes 8", "messages/s"),
    ("overlap --sizes 64K", "hidden"),
    ("reactivity --sizes 8 --threads 1", "eventfd"),
    ("rails --sizes 256K", "fastest"),
    ("forecast --sizes 64K", "measured"),
];

fn stratos() -> Command {
    let mut command = Command::new(STRATOS);
    command.env_remove("STRATOS_DRIVERS").stdin(Stdio::null());
    command
}

fn with_bench(mut command: Command, args: &str) -> Command {
    command.arg("bench").args(args.split(' '));
    if !args.contains("--seconds") {
        command.args(["--seconds", "0.05"]);
    }
    command
}

fn bench(args: &str) -> Command {
    with_bench(stratos(), args)
}

fn launched(ranks: &str, args: &str) -> Command {
    let mut command = stratos();
    command.args(["run", "-n", ranks, STRATOS]);
    with_bench(command, args)
}

/// Asserts that a command fails with `code`, prints no result, and gives `reason` once.
#[track_caller]
fn assert_fails(command: &mut Command, code: i32, reason: &str) {
    let Output { status, stdout, stderr } = command.output().unwrap();
    let stderr = String::from_utf8_lossy(&stderr);
    assert_eq!((status.code(), stdout.len(), stderr.matches(reason).count()), (Some(code), 0, 1), "{stderr}");
}

#[track_caller]
fn records(args: &str, driver: &str) -> Vec<Value> {
    let text = printed(bench(args).args(["--json", "--driver", driver]));
    let records: Vec<Value> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(records.iter().all(|record| record["driver"] == driver), "{text}");
    records
}

/// The values of `keys` in each record, as in "4 stratos".
fn columns(records: &[Value], keys: &[&str]) -> Vec<String> {
    let line = |record: &Value| keys.iter().map(|&key| record[key].to_string()).collect::<Vec<_>>().join(" ");
    records.iter().map(|record| line(record).replace('"', "")).collect()
}

/// Every way to take one word from each list, the last varying fastest.
fn product(lists: &[&str]) -> Vec<String> {
    let Some((first, rest)) = lists.split_first() else { return vec![String::new()] };
    let with = |word| product(rest).into_iter().map(move |tail| format!("{word} {tail}").trim_end().to_owned());
    first.split(' ').flat_map(with).collect()
}

#[track_caller]
fn number(record: &Value, key: &str) -> f64 {
    record[key].as_f64().unwrap_or_else(|| panic!("{key} is not a number in {record}"))
}

#[track_caller]
fn assert_close(found: f64, expected: f64) {
    assert!((found - expected).abs() <= 1e-4 * expected, "{found} is not {expected}");
}

#[test]
#[timeout(300_000)]
fn pingpong_gives_both_strategies_for_each_size() {
    for driver in DRIVERS {
        let records = records("pingpong --sizes 0,5,64k,1MiB", driver);
        assert_eq!(columns(&records, &["size", "strategy"]), product(&["0 5 65536 1048576", "stratos aggregate"]));
        for record in &records {
            assert!(number(record, "us") > 0.0);
            assert_close(number(record, "mb_s"), number(record, "size") / number(record, "us"));
        }
    }
}

#[test]
#[timeout(300_000)]
fn pingpong_runs_from_4_bytes_to_8_mib_by_default() {
    let mut sizes = columns(&records("pingpong", "shm"), &["size"]);
    sizes.dedup();
    assert_eq!(sizes, (2..=23).map(|power| (1 << power).to_string()).collect::<Vec<_>>());
}

#[test]
#[timeout(300_000)]
fn the_bare_loop_is_compared_with_8_bytes_even_if_they_were_not_asked_for() {
    let records = records("pingpong --bare --sizes 4", "shm");
    let cases = ["8 stratos", "8 aggregate", "8 bare", "8 bare-shared", "4 stratos", "4 aggregate"];
    assert_eq!(columns(&records, &["size", "strategy"]), cases);
    assert_close(number(&records[0], "ratio_to_bare"), number(&records[0], "us") / number(&records[2], "us"));
}

#[test]
#[timeout(300_000)]
fn priority_gives_every_case_for_each_size_and_number_of_flows() {
    for driver in DRIVERS {
        let records = records("priority --sizes 0,4,64K,300001", driver);
        let cases = product(&["0 4 65536 300001", "1 2 4 8", "alone aggregate high worst"]);
        assert_eq!(columns(&records, &["size", "flows", "case"]), cases);
        for group in records.chunks(4) {
            for record in group {
                assert!(number(record, "us") > 0.0 && number(record, "slice_us") > 0.0);
                assert_close(number(record, "ratio"), number(record, "us") / number(&group[0], "us"));
            }
        }
    }
}

#[test]
#[timeout(300_000)]
fn tail_gives_ordered_percentiles_and_the_bulk_rate_for_each_policy() {
    for driver in DRIVERS {
        let records = records("tail --sizes 0,8,64K --bulk 1M", driver);
        let cases = product(&["0 8 65536", "idle aggregate fifo priority latency rate", "1048576"]);
        assert_eq!(columns(&records, &["size", "case", "bulk_size"]), cases);
        for record in &records {
            let percentiles = ["p50_us", "p99_us", "p999_us"].map(|key| number(record, key));
            assert!(percentiles[0] > 0.0 && percentiles.is_sorted(), "{record}");
            assert!(number(record, "pings") >= 1.0 && number(record, "bulk_alone_mb_s") > 0.0, "{record}");
            assert_eq!(number(record, "bulk_mb_s") > 0.0, record["case"] != "idle", "{record}");
        }
    }
}

#[test]
#[timeout(300_000)]
fn rate_gives_message_rates_and_then_shares_and_then_the_rates_of_threads() {
    for driver in DRIVERS {
        let records = records("rate --sizes 0,8,100K", driver);
        let (messages, rest) = records.split_at(6);
        let (shares, threads) = rest.split_at(12);
        let cases = product(&["messages", "0 8 102400", "stratos aggregate"]);
        assert_eq!(columns(messages, &["test", "size", "strategy"]), cases);
        assert!(messages.iter().all(|record| number(record, "messages_s") > 0.0));

        let (weights, caps) = shares.split_at(8);
        assert_eq!(columns(&weights[2..4], &["test", "mix", "asked_share"]), ["weights 1 0.25", "weights 1 0.75"]);
        assert_eq!(columns(weights, &["weight"]), ["1", "1", "1", "3", "1", "2", "4", "8"]);
        assert_eq!(columns(caps, &["test", "cap_mb_s"]), product(&["caps", "100 50 200 null"]));
        for record in shares {
            assert!(number(record, "mb_s") > 0.0 && (0.0..=1.0).contains(&number(record, "share")), "{record}");
        }

        let cases = product(&["threads", "8", "true false", "1 8"]);
        assert_eq!(columns(threads, &["test", "size", "pinned", "threads"]), cases);
        for [one, eight] in threads.as_chunks().0 {
            assert!(number(one, "messages_s") > 0.0 && number(one, "ratio") == 1.0, "{one}");
            assert_close(number(eight, "ratio"), number(eight, "messages_s") / number(one, "messages_s"));
        }
    }
}

#[test]
#[timeout(300_000)]
fn overlap_compares_each_sleeper_with_the_plain_transfer_and_then_times_a_compute_loop() {
    for driver in DRIVERS {
        let records = records("overlap --sizes 0,1M", driver);
        let (transfers, loops) = records.split_at(32);
        let cases = product(&["transfer", "0 1048576", "open first", "nobody sender receiver both", "on off"]);
        assert_eq!(columns(transfers, &["test", "size", "link", "sleeper", "thread"]), cases);
        for (plain, slept) in transfers.chunks(8).map(|group| group.split_at(2)) {
            assert_eq!(columns(plain, &["sleep_us", "hidden"]), ["null null"; 2]);
            let faster = number(&plain[0], "exposed_us").min(number(&plain[1], "exposed_us"));
            for record in slept {
                assert!(number(record, "sleep_us") >= 10_000.0 && record["plain_us"] == faster, "{record}");
                let left = number(record, "exposed_us") / number(record, "plain_us");
                assert_close(2.0 - number(record, "hidden"), 1.0 + left);
            }
            assert_eq!(columns(&slept[..2], &["exposed_us"]), columns(&slept[..2], &["sender_us"]));
            assert_eq!(columns(&slept[2..4], &["exposed_us"]), columns(&slept[2..4], &["receiver_us"]));
        }
        assert_eq!(columns(loops, &["test", "thread"]), ["compute on", "compute off"]);
        assert_close(number(&loops[0], "ratio"), number(&loops[0], "steps_s") / number(&loops[1], "steps_s"));
    }
}

#[test]
#[timeout(300_000)]
fn reactivity_gives_each_grade_and_both_baselines_for_each_load() {
    for driver in DRIVERS {
        let records = records("reactivity --sizes 0,300K --threads 3,0,3", driver);
        assert_eq!(records.len(), 18);
        for (load, threads) in records.chunks(9).zip(["0", "3"]) {
            let keys = ["threads", "size", "case"];
            assert_eq!(columns(&load[..1], &keys), [format!("{threads} null eventfd")]);
            assert_eq!(columns(&load[1..], &keys), product(&[threads, "0 307200", "high normal low polling"]));
            for [high, _, _, polling] in load[1..].as_chunks().0 {
                assert_close(number(high, "p99_over_eventfd"), number(high, "p99_us") / number(&load[0], "p99_us"));
                assert_close(number(high, "polling_over_p50"), number(polling, "p50_us") / number(high, "p50_us"));
            }
        }
        for record in &records {
            let [p50, p99] = ["p50_us", "p99_us"].map(|key| number(record, key));
            assert!(number(record, "events") >= 1.0 && 0.0 < p50 && p50 <= p99, "{record}");
            // A reaction is the first part of its round trip.
            assert!(p50 <= number(record, "round_trip_p50_us") && p99 <= number(record, "round_trip_p99_us"));
            assert_eq!(record["cpu_us"].as_f64().is_some_and(|us| us > 0.0), record["case"] != "polling", "{record}");
        }
    }
}

#[test]
#[timeout(300_000)]
fn reactivity_is_not_pinned_and_by_default_loads_every_cpu_once_and_twice() {
    let (mut loads, cores) = (columns(&records("reactivity --sizes 8", "shm"), &["threads"]), available_parallelism());
    loads.dedup();
    assert_eq!(loads, [0, 1, 2].map(|each| (each * cores.as_ref().unwrap().get()).to_string()));
    assert!(printed(&mut bench("reactivity --sizes 8 --threads 0")).contains("not pinned"));
}

#[test]
#[timeout(300_000)]
fn rails_gives_the_one_rail_of_a_host_and_then_all_with_and_without_pings() {
    for driver in DRIVERS {
        let records = records("rails --sizes 1,1M", driver);
        assert_eq!(columns(&records, &["size"]), [["1"; 4], ["1048576"; 4]].concat());
        for group @ [quiet, pinged, all, _] in records.as_chunks().0 {
            assert!(quiet["rail"].is_string() && quiet["rail"] == pinged["rail"] && all["rail"].is_null(), "{group:?}");
            for (record, has_pings) in group.iter().zip([false, true, false, true]) {
                assert_close(number(record, "of_sum"), number(record, "mb_s") / number(quiet, "mb_s"));
                assert_eq!([number(record, "pings") > 0.0, record["p50_us"].is_number()], [has_pings; 2], "{record}");
            }
            assert_close(number(&group[3], "p99_over_fastest"), number(&group[3], "p99_us") / number(pinged, "p99_us"));
        }
    }
}

#[test]
#[timeout(300_000)]
fn forecast_gives_each_size_s_error_before_and_after_each_change() {
    for driver in DRIVERS {
        let records = records("forecast --sizes 0,64K,1M --change true", driver);
        assert_eq!(columns(&records, &["phase", "size"]), product(&["0 1", "0 65536 1048576"]));
        for (phase, change) in records.chunks(3).zip(["null", "true"]) {
            assert_eq!(columns(phase, &["change"]), [change; 3]);
            let errors = phase.iter().map(|record| number(record, "error"));
            assert_close(number(&phase[0], "overall_error"), errors.sum::<f64>() / 3.0);
            for record in phase {
                assert!(["transfers", "forecast_us", "measured_us"].iter().all(|key| number(record, key) > 0.0));
            }
        }
    }
    assert_fails(&mut bench("forecast --sizes 8 --change false"), 1, "the change `false` failed");
}

#[test]
#[timeout(300_000)]
fn under_a_launcher_each_benchmark_joins_its_two_ranks_and_prints_one_table() {
    for driver in DRIVERS {
        for (args, header) in BRIEF {
            let text = printed(launched("2", args).args(["--driver", driver]));
            assert_eq!(text.matches(&format!("Driver {driver};")).count(), 1, "{text}");
            assert!(text.contains(header), "{text}");
        }
    }
}

#[test]
#[timeout(300_000)]
fn each_benchmark_finishes_on_one_cpu() {
    // The commands inherit this from the test's own thread.
    let (cpu, mut set) = (sched_getcpu(), CpuSet::new());
    set.set(cpu);
    sched_setaffinity(None, &set).unwrap();
    for (args, _) in BRIEF {
        let text = printed(&mut bench(args));
        let place = if args.starts_with("reactivity") { "on 1 CPU:".into() } else { format!("both on CPU {cpu}") };
        assert!(text.contains(&place), "{text}");
    }
}

#[test]
#[timeout(300_000)]
fn the_ranks_share_a_cpu_only_if_there_is_no_other() {
    let text = printed(&mut bench("pingpong --sizes 4"));
    assert_eq!(text.contains("on CPUs "), sched_getaffinity(None).unwrap().count() > 1, "{text}");
}

#[test]
#[timeout(300_000)]
fn the_driver_is_the_option_or_else_the_variable_or_else_shm() {
    for (option, variable, driver) in [("", "", "shm"), ("", "tcp", "tcp"), (" --driver shm", "tcp", "shm")] {
        let text = printed(bench(&format!("pingpong --sizes 4{option}")).env("STRATOS_DRIVERS", variable));
        assert!(text.contains(&format!("Driver {driver};")), "{text}");
    }
}

#[test]
#[timeout(300_000)]
fn progress_shows_on_a_terminal_and_stays_out_of_stdout() {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let mut terminal = File::from(openpt(flags).unwrap());
    unlockpt(&terminal).unwrap();
    let stderr = ioctl_tiocgptpeer(&terminal, flags).unwrap();
    let child = bench("pingpong --sizes 4 --json").env("TERM", "xterm").stdout(Stdio::piped()).stderr(stderr).spawn();

    let mut shown = Vec::new();
    // A terminal that nobody has open any more ends with an error.
    terminal.read_to_end(&mut shown).unwrap_err();
    assert!(String::from_utf8_lossy(&shown).contains("measuring"), "{shown:?}");
    let stdout = String::from_utf8(child.unwrap().wait_with_output().unwrap().stdout).unwrap();
    assert_eq!(stdout.lines().map(|line| line.starts_with('{')).collect::<Vec<_>>(), [true; 2]);
}

#[test]
#[timeout(300_000)]
fn a_closed_stdout_ends_it_quietly() {
    for args in ["pingpong --sizes 4", "priority --sizes 4 --json"] {
        let (_, writer) = io::pipe().unwrap();
        assert_eq!(printed(bench(args).stdout(writer)), "");
    }
}

#[test]
#[timeout(300_000)]
fn results_that_cannot_be_written_are_an_error() {
    let full = File::options().write(true).open("/dev/full").unwrap();
    assert_fails(bench("pingpong --sizes 4").stdout(full), 1, "cannot write to stdout");
}

#[test]
#[timeout(300_000)]
fn wrong_data_is_an_error() {
    // The receiver expects longer messages than are sent, so half of each buffer stays unwritten.
    let (to_rank_1, to_rank_0) = ("$((8 << PMI_RANK))", "$((16 >> PMI_RANK))");
    for (benchmark, size) in [
        ("rate", to_rank_1),
        ("overlap", to_rank_1),
        ("reactivity", to_rank_0),
        ("rails", to_rank_1),
        ("forecast", to_rank_1),
    ] {
        let script = format!(r#"exec "$0" bench {benchmark} --seconds 0.05 --sizes {size}"#);
        let job = ["run", "-n", "2", "sh", "-c", &script, STRATOS];
        assert_fails(stratos().args(job), 1, "has wrong data from offset 8");
    }
}

#[test]
#[timeout(300_000)]
fn a_job_of_any_other_size_is_refused() {
    for ranks in ["1", "3"] {
        assert_fails(&mut launched(ranks, "priority"), 1, &format!("needs exactly 2 ranks, not {ranks}"));
    }
}

#[test]
#[timeout(300_000)]
fn a_bad_environment_is_reported_once() {
    assert_fails(bench("pingpong").env("STRATOS_DRIVERS", "pigeon"), 1, "unknown driver \"pigeon\"");
    assert_fails(bench("pingpong").env("OMPI_COMM_WORLD_SIZE", "2"), 1, "has no PMI-1");
}

#[test]
#[timeout(300_000)]
fn a_bad_command_line_is_refused_with_the_reason() {
    for (args, reason) in [
        ("pingpong --sizes 4,lots", "'lots' is not a size"),
        ("pingpong --sizes -4", "'-4' is not a size"),
        ("pingpong --sizes ,", "at least one size"),
        ("pingpong --sizes 99999999999999999999G", "limit of 1 GiB"),
        ("priority --sizes 65M", "limit of 64 MiB"),
        ("tail --sizes 2M", "limit of 1 MiB"),
        ("tail --bulk 0", "cannot be empty"),
        ("tail --bulk 1G", "limit of 256 MiB"),
        ("overlap --sizes 2G", "limit of 1 GiB"),
        ("reactivity --sizes 65M", "limit of 64 MiB"),
        ("reactivity --threads 2,1025", "not in 0..=1024"),
        ("reactivity --threads -1", "not in 0..=1024"),
        ("rails --sizes 1M,0", "an empty message has no rate"),
        ("forecast --sizes 2G", "limit of 1 GiB"),
        ("rate --driver pigeon", "shm, tcp"),
        ("rate --seconds 0", "above 0"),
        ("rate --seconds -1", "above 0"),
        ("rate --seconds NaN", "above 0"),
        ("rate --seconds 1e99", "at most 3600"),
    ] {
        assert_fails(&mut bench(args), 2, reason);
    }
}
