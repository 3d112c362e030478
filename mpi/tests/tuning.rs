//! Seeing and setting the QoS of an MPI program with no rebuild: the stencil example, under stats, traces, logs and a file.

use std::fs;
use std::path::Path;

use stratos_installed::{Library, Outcome, Run, command, compile, launcher, scratch};

fn stencil(ranks: usize, folder: &Path, options: &[&str], variables: &[(&str, &str)]) -> Outcome {
    let program = compile(Library::Mpi, ["-O2", "-std=c99", "examples/stencil.c"]);
    let mut job = launcher(ranks);
    job.args(options).arg(program).arg("20").current_dir(folder);
    job.env("STRATOS_DRIVERS", "shm").envs(variables.iter().copied()).outcome()
}

/// The lines, with one space between words.
fn lines(outcome: &Outcome) -> Vec<String> {
    assert_eq!(outcome.status, 0, "{outcome:?}");
    outcome.stderr.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" ")).collect()
}

#[track_caller]
fn assert_starts(lines: &[String], count: usize, start: &str) {
    assert_eq!(lines.iter().filter(|line| line.starts_with(start)).count(), count, "{start:?} in {lines:#?}");
}

#[test]
fn the_stencil_gives_the_same_numbers_with_and_without_qos() {
    for ranks in [1, 2, 3] {
        let Outcome { status, stdout, stderr } = stencil(ranks, Path::new("."), &[], &[]);
        let numbers = Vec::from_iter(stdout.lines().filter_map(|line| line.split_once("residual")));
        assert!(status == 0 && stderr.is_empty() && numbers.len() == 2, "{stdout}{stderr}");
        assert_eq!(numbers[0].1, numbers[1].1);
    }
}

#[test]
fn each_rank_prints_the_messages_of_each_communicator() {
    let lines = lines(&stencil(2, Path::new("."), &["--stats"], &[]));
    (0..2).for_each(|rank| assert_starts(&lines, 1, &format!("stratos: rank {rank} QoS sent")));
    // In each of 20 steps, two halos of 2 KiB and a residual; then a barrier, a reduction, and the barrier of the free.
    assert_starts(&lines, 2, "communicator 1 (halos) fifo 63 82.1 kB 63 82.1 kB");
    assert_starts(&lines, 2, "communicator 3 (halos) priority 100 63 82.1 kB 63 82.1 kB");
    assert_starts(&lines, 2, "communicator 4 (checkpoints) priority -100");
    assert_starts(&lines, 1, "with rank 1");
}

#[test]
fn a_file_sets_a_qos_by_label_by_order_and_by_name_over_the_program_s() {
    let folder = scratch("tuning-file");
    let file = "stats = true
        [flow.0]
        weight = 5
        [communicator.MPI_COMM_WORLD]
        policy = 'Latency'
        [communicator.1]
        priority = 7
        [communicator.2]
        weight = 2
        priority = 'high'
        [communicator.Checkpoints]
        weight = 3
        rate_cap = '80gbit'
        [communicator.hallos]
        weight = 9";
    fs::write(folder.join("job.toml"), file).unwrap();
    let lines = lines(&stencil(2, &folder, &["--config", "job.toml"], &[]));
    for start in [
        "MPI_COMM_WORLD latency, weight 5 ",
        "communicator 1 (halos) priority 7 ",
        "communicator 2 (checkpoints) priority 100, weight 3, cap 10000000000 B/s ",
        "communicator 3 (halos) priority 100 ",
        "communicator 4 (checkpoints) priority -100, weight 3, cap 10000000000 B/s ",
    ] {
        assert_starts(&lines, 2, start);
    }
    assert_starts(&lines, 1, "stratos: warning: [communicator.hallos] (job.toml, line 14) matched no flow");
}

#[test]
fn a_mistake_in_the_file_ends_the_job_and_gives_its_line() {
    let folder = scratch("tuning-mistake");
    fs::write(folder.join("job.toml"), "[communicator.halos]\nrail = 'monorail'").unwrap();
    let Outcome { status, stdout, stderr } = stencil(2, &folder, &["--config", "job.toml"], &[]);
    assert!(status != 0 && stdout.is_empty() && stderr.contains("job.toml, line 2: unknown rail"), "{stderr}");
}

#[test]
fn all_ranks_share_one_trace_which_the_next_run_replaces() {
    let folder = scratch("tuning-trace");
    for ranks in [4, 3] {
        assert!(lines(&stencil(ranks, &folder, &["--trace", "run.paje"], &[])).is_empty());
        let dump = command("pj_dump").arg("run.paje").current_dir(&folder).succeed();
        let mut found = Vec::from_iter(dump.lines().filter(|line| line.starts_with("Container, job, Rank")));
        found.sort_by_key(|line| line.rsplit(", ").next());
        assert_eq!(found.len(), ranks);
        found.iter().enumerate().for_each(|(rank, line)| assert!(line.ends_with(&format!("rank {rank}")), "{line}"));
        assert!(dump.contains("State, communicator 4 (checkpoints) sends, Phase") && !dump.contains("dropped"));
    }
}

#[test]
fn the_log_shows_the_levels_asked_for_and_a_misspelt_variable_is_reported_once() {
    let with = |level| lines(&stencil(2, Path::new("."), &[], &[("STRATOS_LOG", level), ("STRATOS_TRAEC", "1")]));
    let count = |lines: &[String], words| lines.iter().filter(|line| line.contains(words)).count();
    let found = ["off", "INFO", "debug"].map(with).map(|lines| {
        ["the nearest is STRATOS_TRACE", "rank 1 has joined rank=0", "to rank 1 opens on shm"]
            .map(|it| count(&lines, it))
    });
    assert_eq!(found, [[1, 0, 0], [1, 1, 0], [1, 1, 1]]);
}
