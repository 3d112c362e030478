//! The settings file and the variables, as `stratos info` reads them.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use ntest::timeout;

struct Info {
    is_success: bool,
    /// With one space between words.
    lines: Vec<String>,
    stderr: String,
}

fn info(file: impl AsRef<[u8]>, variables: &[(&str, &str)]) -> Info {
    static RUNS: AtomicU32 = AtomicU32::new(0);
    let name = format!("config-{}-{}", std::process::id(), RUNS.fetch_add(1, Relaxed));
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("job.toml"), file).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_stratos"));
    command.arg("info").current_dir(&folder).env_clear().env("STRATOS_CONFIG", "job.toml");
    let output = command.env("STRATOS_LISTEN", "127.0.0.1:0").envs(variables.iter().copied()).output().unwrap();
    fs::remove_dir_all(folder).unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    let lines = stdout.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" ")).collect();
    Info { is_success: output.status.success(), lines, stderr }
}

impl Info {
    #[track_caller]
    fn assert_shows(&self, lines: &[&str]) {
        assert!(self.is_success && self.stderr.is_empty(), "{}", self.stderr);
        lines
            .iter()
            .for_each(|line| assert!(self.lines.iter().any(|it| it == line), "no {line:?} in {:#?}", self.lines));
    }

    #[track_caller]
    fn assert_refuses(&self, words: &[&str]) {
        let is_named = words.iter().all(|word| self.stderr.contains(word));
        assert!(!self.is_success && is_named && self.stderr.lines().count() == 1, "for {words:?}: {}", self.stderr);
    }
}

const CLEAN: &str = "drivers = [\"shm\", \"tcp\"]
unexpected_limit = 65536
peer_timeout = 90
floor = 0.25
stats = true
[policy_weight]
rate = 4
";

const AS_TYPED: &str = "\u{feff}Drivers = ' TCP, shm'\r
Unexpected-Limit = \"64 KiB\"  # enough\r
\tPEER_TIMEOUT=\"1.5 min\"\r
floor = '1/4'\r
stats = \"On\"\r
[Policy_Weight]\r
rate = 4.0";

#[test]
#[timeout(120_000)]
fn a_file_as_people_type_it_is_read_as_a_clean_one() {
    for file in [CLEAN, AS_TYPED] {
        info(file, &[]).assert_shows(&[
            "drivers shm, tcp from job.toml, line 1",
            "unexpected_limit 65536 bytes from job.toml, line 2",
            "peer_timeout 90s from job.toml, line 3",
            "floor 0.25 from job.toml, line 4",
            "stats on from job.toml, line 5",
            "policy_weight rate=4 from job.toml, line 7",
        ]);
    }
    info("", &[]).assert_shows(&["stats off from the default"]);
}

#[test]
#[timeout(120_000)]
fn a_variable_overrides_the_file_unless_it_is_blank() {
    info(CLEAN, &[("STRATOS_UNEXPECTED_LIMIT", "1m"), ("STRATOS_STATS", "no"), ("STRATOS_FLOOR", " ")]).assert_shows(
        &[
            "unexpected_limit 1048576 bytes from STRATOS_UNEXPECTED_LIMIT",
            "stats off from STRATOS_STATS",
            "floor 0.25 from job.toml, line 4",
        ],
    );
}

#[test]
#[timeout(120_000)]
fn a_mistake_gives_the_file_the_line_and_what_is_accepted() {
    for (lines, words) in [
        ("\nmax_rails = 9", "from 1 to 4"),
        ("\nmax_rail = 2", "max_rails"),
        ("\ndrivers = ['shm', 'udp']", "shm, ofi, tcp"),
        ("\nunexpected_limit = '1,5 GB'", "64K"),
        ("\nstrategy = fast", "quoted"),
        ("\nfloor = { a = 1 }", "a number"),
        ("\nlog = 'loud'", "off, error, warn, info, debug or trace"),
        ("\nstrict_order = ['rate', 'fast']", "fifo, priority, latency, rate"),
        ("\nkey_file = 'absent.key'", "absent.key"),
        ("stats = 1\nStats = 0", "twice"),
        ("[policy_weight]\nfast = 2", "fifo, priority, latency, rate"),
        ("[policy_weight]\nrate = 0", "1/65536 to 65536"),
        ("[flow.1]\npriority = 'urgent'", "low, normal, high or a whole number"),
        ("[flow.1]\npolicy = 'fast'", "fifo, priority, latency, rate"),
        ("[flow.1]\nrail = 'monorail'", "shm"),
        ("[flow.1]\nrate_cap = 'plenty'", "100MB/s"),
        ("[flow.1]\nstats = true", "above the first section"),
        ("[flow]\npriority = 'high'", "[flow.7]"),
        ("\n[communicator.'']", "which communicator"),
        ("\n[flow.halo]", "label"),
        ("\n[communicator.0]", "MPI_COMM_WORLD"),
        ("[communicator.halo]\n[communicator.HALO]", "already"),
    ] {
        info(lines, &[]).assert_refuses(&["job.toml, line 2", words]);
    }
}

#[test]
#[timeout(120_000)]
fn a_file_that_cannot_be_read_is_refused_with_the_cause() {
    info("", &[("STRATOS_CONFIG", "absent.toml")]).assert_refuses(&["absent.toml", "STRATOS_CONFIG"]);
    info("", &[("STRATOS_CONFIG", "/dev/zero")]).assert_refuses(&["1 MiB"]);
    info(b"\xff\xfes\0t\0", &[]).assert_refuses(&["job.toml", "UTF-8"]);
}

#[test]
#[timeout(120_000)]
fn a_misspelt_variable_gets_a_warning_with_the_nearest_name() {
    for (name, nearest) in [("STRATOS_DRIVER", "STRATOS_DRIVERS"), ("stratos_stats", "STRATOS_STATS")] {
        let Info { is_success, stderr, .. } = info("", &[(name, "1"), ("STRATOS_CC", "cc")]);
        assert!(is_success && stderr.contains(name) && stderr.ends_with(&format!("{nearest}\n")), "{stderr}");
        assert_eq!(stderr.lines().count(), 1, "{stderr}");
    }
}

#[test]
#[timeout(120_000)]
fn the_manual_s_table_has_every_setting() {
    let lines = info("", &[]).lines;
    let settings = lines.iter().skip_while(|line| *line != "Settings").skip(1).take_while(|line| !line.is_empty());
    let names = settings.filter_map(|line| line.split(' ').next()).filter(|&name| name != "provider");
    let manual = fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/settings.md")).unwrap();
    let table = manual.lines().skip_while(|line| !line.starts_with("| Setting")).take_while(|line| !line.is_empty());
    assert_eq!(Vec::from_iter(table.skip(2).filter_map(|row| row.split('`').nth(1))), Vec::from_iter(names));
}
