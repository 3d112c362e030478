//! The programs in `examples/` print what they should, alone and under `stratos run`.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{self, Child, Command, Stdio};
use std::sync::LazyLock;

use ntest::timeout;

/// Cargo tells a test nothing of another package's examples, and may not have built them. After
/// `cargo test --workspace` this build has nothing to do.
static BUILD_REPORT: LazyLock<String> = LazyLock::new(|| {
    let arguments = ["build", "--workspace", "--examples", "--message-format=json-render-diagnostics"];
    output(Command::new(env!("CARGO")).args(arguments).current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/..")))
});

fn output(command: &mut Command) -> String {
    output_on("shm", command)
}

fn on_driver<'a>(driver: &str, command: &'a mut Command) -> &'a mut Command {
    command.env("STRATOS_DRIVERS", driver).env("STRATOS_INTERFACES", "lo").stdin(Stdio::null())
}

fn output_on(driver: &str, command: &mut Command) -> String {
    let output = on_driver(driver, command).output().unwrap();
    assert!(output.status.success(), "{command:?}: {}\n{}", output.status, String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn path_of(example: &str) -> &'static str {
    let mut paths = BUILD_REPORT.split(r#""executable":""#).skip(1).filter_map(|rest| rest.split('"').next());
    paths.find(|path| path.ends_with(&format!("/examples/{example}"))).expect("cargo built the example")
}

fn alone(example: &str) -> Vec<String> {
    output(&mut Command::new(path_of(example))).lines().map(Into::into).collect()
}

/// The lines by rank, and each rank's in the order printed.
fn launched(ranks: &str, example: &str) -> Vec<String> {
    let output = output(Command::new(env!("CARGO_BIN_EXE_stratos")).args(["run", "-n", ranks, path_of(example)]));
    let mut lines: Vec<String> = output.lines().map(Into::into).collect();
    lines.sort_by_key(|line| line.chars().find(char::is_ascii_digit));
    lines
}

#[test]
#[timeout(900_000)]
fn hello_alone_greets_itself() {
    assert_eq!(alone("hello"), ["rank 0 of 1: hello from rank 0", "rank 0 of 1: 1000000 numbers from rank 0"]);
}

#[test]
#[timeout(900_000)]
fn hello_greets_round_a_ring_of_ranks() {
    let expected = [
        "rank 0 of 3: hello from rank 2",
        "rank 0 of 3: 1000000 numbers from rank 2",
        "rank 1 of 3: hello from rank 0",
        "rank 1 of 3: 1000000 numbers from rank 0",
        "rank 2 of 3: hello from rank 1",
        "rank 2 of 3: 1000000 numbers from rank 1",
    ];
    assert_eq!(launched("3", "hello"), expected);
}

#[test]
#[timeout(900_000)]
fn segments_alone_sends_a_column_and_a_struct_to_itself() {
    let expected = [
        "rank 0: [[103, 0, 0, 0], [107, 0, 0, 0], [111, 0, 0, 0]]",
        "rank 0: Sensor { id: 0, position: [44.8, -0.6], readings: [0.5, 0.5] }",
    ];
    assert_eq!(alone("segments"), expected);
}

#[test]
#[timeout(900_000)]
fn segments_swaps_columns_and_structs_between_two_ranks() {
    let expected = [
        "rank 0: [[203, 0, 0, 0], [207, 0, 0, 0], [211, 0, 0, 0]]",
        "rank 0: Sensor { id: 1, position: [44.8, -0.6], readings: [0.5, 0.5, 0.5] }",
        "rank 1: [[103, 0, 0, 0], [107, 0, 0, 0], [111, 0, 0, 0]]",
        "rank 1: Sensor { id: 0, position: [44.8, -0.6], readings: [0.5, 0.5] }",
    ];
    assert_eq!(launched("2", "segments"), expected);
}

#[test]
#[timeout(900_000)]
fn the_deadline_policy_meets_the_deadlines_that_fifo_misses() {
    let without_times = |line: &String| match line.split_once(": ") {
        Some((start, verdict)) => format!("{} {verdict}", start.split_whitespace().next().unwrap()),
        None => line.clone(),
    };
    let lines: Vec<_> = alone("deadline").iter().map(without_times).collect();
    assert_eq!(lines[..5], ["fifo:", "archive in time", "map in time", "video late", "audio late"]);
    assert_eq!(lines[5..], ["deadline:", "audio in time", "video in time", "map in time", "archive in time"]);
}

#[test]
#[timeout(900_000)]
fn elastic_counts_right_with_the_tasks_of_lost_workers_handed_on() {
    for driver in ["shm", "tcp"] {
        let output = output_on(driver, &mut Command::new(path_of("elastic")));
        assert_eq!(output.lines().last(), Some("there are 5761455 primes below 100000000"), "{output}");
        for (worker, how) in [(1, "left\n"), (2, "failed: ")] {
            let (_, later) = output.split_once(&format!("worker {worker} has {how}")).expect(&output);
            let taken_back = format!(" is taken back from worker {worker}");
            let task = later.lines().find_map(|line| line.strip_suffix(&taken_back)).expect(&output);
            let finished = format!(" has finished {task} for worker {worker}");
            let heir = later.lines().find_map(|line| line.strip_suffix(&finished));
            // Worker 1's task may go to worker 2, which may be killed with it.
            let lost_again = format!("{task} is taken back from worker 2");
            assert!(
                heir.is_some_and(|heir| heir != format!("worker {worker}"))
                    || (worker == 1 && later.contains(&lost_again)),
                "{output}"
            );
        }
    }
}

/// A master waits for workers for ever, so one that a failed test leaves behind is killed.
struct Master(Child);

impl Drop for Master {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

#[test]
#[timeout(900_000)]
fn elastic_takes_workers_that_are_started_apart_if_they_have_its_key() {
    let key_file = format!("{}/elastic-{}.key", env!("CARGO_TARGET_TMPDIR"), process::id());
    let mut command = Command::new(path_of("elastic"));
    on_driver("tcp", &mut command).args(["master", &key_file, "2500000"]).stdout(Stdio::piped());
    let mut master = Master(command.spawn().unwrap());
    let mut lines = BufReader::new(master.0.stdout.take().unwrap()).lines().map(Result::unwrap);
    let address = lines.next().unwrap();
    let worker = || {
        let mut worker = Command::new(path_of("elastic"));
        worker.args(["worker", &address]);
        worker
    };

    let stranger = on_driver("tcp", worker().env_remove("STRATOS_KEY_FILE")).output().unwrap();
    assert!(!stranger.status.success() && String::from_utf8_lossy(&stranger.stderr).contains("key"), "{stranger:?}");
    output_on("tcp", worker().arg("1").env("STRATOS_KEY_FILE", &key_file));
    output_on("tcp", worker().env("STRATOS_KEY_FILE", &key_file));
    fs::remove_file(key_file).unwrap();

    assert_eq!(lines.last().unwrap(), "there are 183072 primes below 2500000");
    assert!(master.0.wait().unwrap().success());
}

#[test]
#[timeout(900_000)]
fn the_stencil_gives_the_same_numbers_with_and_without_qos_on_each_driver() {
    let numbers = ["shm", "tcp"].map(|driver| {
        let mut job = Command::new(env!("CARGO_BIN_EXE_stratos"));
        let printed = output_on(driver, job.args(["run", "-n", "3", path_of("stencil"), "20"]));
        Vec::from_iter(printed.lines().map(|line| line.split_once("residual").unwrap().1.to_owned()))
    });
    assert_eq!(numbers.concat(), [numbers[0][0].as_str(); 4]);
}
