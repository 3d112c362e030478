//! The files of `stratos bench --report` and `--csv`: what they hold, and when they are left alone.

mod common;

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::{Command, Output, Stdio};

use ntest::timeout;
use serde_json::Value;
use tempfile::TempDir;

use self::common::printed;

const STRATOS: &str = env!("CARGO_BIN_EXE_stratos");

/// An empty directory to run in.
struct Scratch(TempDir);

impl Scratch {
    fn new() -> Scratch {
        Scratch(TempDir::new().unwrap())
    }

    fn stratos(&self, args: &str) -> Command {
        let mut command = Command::new(STRATOS);
        command.current_dir(&self.0).env("STRATOS_DRIVERS", "shm").stdin(Stdio::null()).args(args.split(' '));
        command
    }

    fn bench(&self, args: &str) -> Command {
        self.stratos(&format!("bench {args} --seconds 0.05 --report page.html --csv data.csv"))
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn files(&self) -> usize {
        fs::read_dir(&self.0).unwrap().count()
    }
}

#[track_caller]
fn assert_fails(command: &mut Command, reason: &str) {
    let Output { status, stdout, stderr } = command.output().unwrap();
    let stderr = String::from_utf8_lossy(&stderr);
    assert_eq!((status.code(), stdout.len(), stderr.matches(reason).count()), (Some(1), 0, 1), "{stderr}");
}

/// Counts the plots, each of which must be fit to be cut out.
#[track_caller]
fn plots(page: &str) -> usize {
    let svgs: Vec<_> = page.split("<svg ").skip(1).map(|rest| rest.split_once("</svg>").unwrap().0).collect();
    for svg in &svgs {
        for part in [r#"xmlns="http://www.w3.org/2000/svg""#, "<title>", r##"fill="#FFFFFF""##] {
            assert!(svg.contains(part), "no {part} in {svg}");
        }
        assert!(svg.len() < 40_000 && !svg.contains("NaN") && !svg.contains("214748"), "{svg}");
    }
    svgs.len()
}

#[track_caller]
fn assert_same_records(csv: &str, json: &str) {
    let records: Vec<Value> = json.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let mut reader = csv::Reader::from_reader(csv.as_bytes());
    let header = reader.headers().unwrap().clone();
    let keys: BTreeSet<_> = records.iter().flat_map(|record| record.as_object().unwrap().keys()).collect();
    let rows: Vec<_> = reader.records().map(Result::unwrap).collect();
    assert_eq!((header.len(), rows.len()), (keys.len(), records.len()), "{csv}");
    for (row, record) in rows.iter().zip(&records) {
        for (key, cell) in header.iter().zip(row) {
            let value = if cell.is_empty() { Value::Null } else { cell.parse().unwrap_or_else(|_| cell.into()) };
            assert_eq!(value, record[key], "{key} in {csv}");
        }
    }
}

#[test]
#[timeout(300_000)]
fn every_benchmark_writes_its_page_and_the_records_of_json() {
    for (args, count) in [
        ("pingpong --sizes 0,4K --bare", 2),
        ("pingpong --sizes 0", 2),
        ("priority --sizes 0", 5),
        ("tail --sizes 0,8 --bulk 256K", 2),
        ("rate --sizes 8", 4),
        ("overlap --sizes 64K", 1),
        ("reactivity --sizes 8 --threads 1", 3),
        ("rails --sizes 256K", 2),
        ("forecast --sizes 0,64K", 2),
    ] {
        let scratch = Scratch::new();
        let json = printed(scratch.bench(args).arg("--json"));
        assert_same_records(&scratch.read("data.csv"), &json);
        let page = scratch.read("page.html");
        assert_eq!((plots(&page), scratch.files()), (count, 2), "{args}");
        assert!(page.contains("<td>") && page.contains("<dd>shm</dd>") && page.contains(env!("CARGO_PKG_VERSION")));
        assert_eq!(page.contains("a debug build"), cfg!(debug_assertions));
        assert!(["<script", "src=", "href=", "url("].iter().all(|fetch| !page.contains(fetch)), "{page}");
    }
}

#[test]
#[timeout(300_000)]
fn the_page_of_priority_has_five_figures_and_the_other_outputs_one_benchmark() {
    let scratch = Scratch::new();
    let table = printed(&mut scratch.bench("priority --sizes 4K"));
    assert!(table.contains("worst") && !table.contains("Ping"), "{table}");
    assert_eq!(scratch.read("data.csv").lines().count(), 1 + 4 * 4);
    let page = scratch.read("page.html");
    for title in ["Figure 5.1", "Figure 5.2", "Figure 5.3", "Figure 5.4", "Distribution of 8 B"] {
        assert!(page.contains(&format!("<title>{title}")), "no {title}");
    }
    assert!(page.contains("Jérôme Clet-Ortega") && page.contains("\n4 KiB\n</text>"));
}

#[test]
#[timeout(300_000)]
fn the_text_of_a_user_stays_text() {
    let (scratch, change) = (Scratch::new(), "=1 2>&- || true '<b>\"&amp;,'");
    printed(scratch.bench("forecast --sizes 64K").args(["--change", change]));
    let page = scratch.read("page.html");
    assert!(!page.contains("<b>") && page.contains("&lt;b&gt;\"&amp;amp;,"), "{page}");
    let csv = scratch.read("data.csv");
    let last = csv::Reader::from_reader(csv.as_bytes()).into_records().last().unwrap().unwrap();
    assert_eq!(last[1], format!("'{change}"));
}

#[test]
#[timeout(300_000)]
fn a_bad_path_is_refused_once_before_measuring() {
    let scratch = Scratch::new();
    symlink("a", scratch.0.path().join("link")).unwrap();
    for (files, reason) in [
        ("--report missing/a", "cannot write the --report file missing/a"),
        ("--report a --csv .", "cannot write the --csv file .: is a directory"),
        ("--csv new/", "cannot write the --csv file new/"),
        ("--report a --csv ./a", "the same file"),
        ("--report a --csv link", "the same file"),
    ] {
        // Measuring would outlast the test.
        let args = format!("bench pingpong --seconds 3600 {files}");
        assert_fails(&mut scratch.stratos(&args), reason);
        assert_fails(scratch.stratos("run -n 2").arg(STRATOS).args(args.split(' ')), reason);
    }
    assert_eq!(scratch.files(), 1);
}

#[test]
#[timeout(300_000)]
fn only_a_run_that_succeeds_replaces_a_file() {
    let scratch = Scratch::new();
    let (earlier, link) = (scratch.0.path().join("earlier"), scratch.0.path().join("page.html"));
    fs::write(&earlier, "kept").unwrap();
    fs::set_permissions(&earlier, Permissions::from_mode(0o640)).unwrap();
    symlink(&earlier, &link).unwrap();
    assert_fails(&mut scratch.bench("forecast --sizes 64K --change false"), "the change `false` failed");
    assert_eq!((scratch.read("earlier").as_str(), scratch.files()), ("kept", 2));

    printed(&mut scratch.bench("pingpong --sizes 4"));
    assert!(scratch.read("earlier").ends_with("</html>\n") && link.is_symlink());
    assert_eq!(earlier.metadata().unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
#[timeout(300_000)]
fn rank_1_does_not_look_at_the_paths() {
    let scratch = Scratch::new();
    fs::create_dir(scratch.0.path().join("0")).unwrap();
    let script = r#"exec "$0" bench pingpong --sizes 4 --seconds 0.05 --report $PMI_RANK/a --csv $PMI_RANK/b"#;
    printed(scratch.stratos("run -n 2 sh -c").args([script, STRATOS]));
    assert_eq!((plots(&scratch.read("0/a")), scratch.read("0/b").lines().count(), scratch.files()), (2, 3, 1));
}
