//! Runs the C suites in `c/`, and the programs in `programs/` and `../examples/`, against the installed library.

use std::fs;
use std::path::PathBuf;

use stratos_installed::{Library, Run, checked, command, compile, launcher, ranks, under_memcheck};

const SIZES: [usize; 5] = [1, 2, 3, 5, 8];

fn suites(library: Library) -> PathBuf {
    let files = fs::read_dir("tests/c").unwrap().map(|entry| entry.unwrap().path());
    let mut sources: Vec<_> = files.filter(|path| path.extension().is_some_and(|end| end == "c")).collect();
    sources.sort();
    compile(library, sources)
}

/// Every case that the suite's source names must pass.
fn run(suite: &str, library: Library, driver: &str, sizes: &[usize]) {
    let source = fs::read_to_string(format!("tests/c/{suite}.c")).unwrap();
    let cases = source.lines().filter_map(|line| line.trim().strip_prefix("RUN(")?.strip_suffix(");"));
    let expected: String = cases.map(|case| format!("passed {case}\n")).collect();
    assert!(!expected.is_empty());
    // Memcheck is many times slower, and the larger jobs run no other code.
    for &size in sizes.iter().filter(|&&size| size <= 3 || !under_memcheck()) {
        let stdout = ranks(size, suites(library)).arg(suite).env("STRATOS_DRIVERS", driver).succeed();
        assert_eq!(stdout, expected, "on {size} ranks");
    }
}

macro_rules! suites {
    ($($suite:ident)*) => {$(
        mod $suite {
            use super::*;

            #[test]
            fn on_shm() {
                run(stringify!($suite), Library::Stratos, "shm", &SIZES);
            }

            #[test]
            fn on_tcp() {
                run(stringify!($suite), Library::Stratos, "tcp", &[2, 5]);
            }

            #[test]
            fn linked_statically() {
                run(stringify!($suite), Library::StaticStratos, "shm", &[1, 3]);
            }
        }
    )*};
}

suites!(arguments counters events groups messages qos queues rails reductions requests sessions transfers);

#[test]
fn the_example_runs() {
    for library in [Library::Stratos, Library::StaticStratos] {
        let program = compile(library, ["-std=c99", "-pedantic-errors", "examples/ring.c"]);
        for size in SIZES {
            let stdout = ranks(size, &program).env("STRATOS_DRIVERS", "shm").succeed();
            assert_eq!(stdout, format!("step 42 on {size} ranks, whose snapshots add up to {}\n", size << 19));
        }
    }
}

#[test]
fn the_suites_call_every_function() {
    let symbols = |file: PathBuf, which| command("nm").args(["-D", "-j", which]).arg(file).succeed();
    let called = symbols(suites(Library::Stratos), "--undefined-only");
    let exported = symbols(stratos_installed::prefix().join("lib/libstratos.so"), "--defined-only");
    let missed: Vec<_> = exported.lines().filter(|name| !called.lines().any(|call| call == *name)).collect();
    assert!(!exported.is_empty() && missed.is_empty(), "no suite calls {missed:?}");
}

#[test]
fn the_small_path_allocates_nothing() {
    let stdout = command(compile(Library::Stratos, ["tests/programs/allocations.c"])).succeed();
    let (set_up, counted) = stdout.trim().split_once(' ').unwrap();
    assert_ne!(set_up, "0", "the program does not see the library's allocations");
    assert_eq!(counted, "0");
}

#[test]
fn too_many_labels_are_refused_as_a_limit() {
    let stdout =
        command(compile(Library::Stratos, ["tests/programs/labels.c"])).env("STRATOS_DRIVERS", "shm").succeed();
    assert!(stdout.starts_with("1048576, a limit has been reached: a session can use"), "{stdout}");
}

fn endings() -> PathBuf {
    compile(Library::Stratos, ["tests/programs/endings.c"])
}

#[test]
fn an_abort_ends_the_job() {
    let outcome = ranks(3, endings()).arg("abort").env("STRATOS_DRIVERS", "shm").outcome();
    assert_eq!((outcome.status, &*outcome.stdout), (42, "aborting\n"), "{outcome:?}");
}

#[test]
fn the_survivors_are_told_which_peer_died() {
    let outcome =
        launcher(3).arg("--keep-going").args(checked(endings())).arg("die").env("STRATOS_DRIVERS", "shm").outcome();
    assert_eq!((outcome.status, outcome.stdout), (3, "the peer has failed: rank 2\n".repeat(2)), "{}", outcome.stderr);
}

#[test]
fn a_caller_whose_peer_has_gone_gets_an_error_and_an_event_but_no_sigpipe() {
    let program = compile(Library::Stratos, ["tests/programs/sigpipe.c"]);
    for driver in ["shm", "tcp"] {
        let outcome = launcher(2).arg("--keep-going").args(checked(&program)).env("STRATOS_DRIVERS", driver).outcome();
        assert_eq!(outcome.status, 128 + 9, "{outcome:?}");
        assert!(outcome.stdout.starts_with("the peer has failed\nrank 1: its link broke"), "{driver}: {outcome:?}");
    }
}

#[test]
fn a_broadcast_from_a_dead_root_fails_at_all_the_others() {
    let mut job = launcher(5);
    let outcome =
        job.arg("--keep-going").args(checked(endings())).arg("broadcast").env("STRATOS_DRIVERS", "shm").outcome();
    let count = |line| outcome.stdout.lines().filter(|&other| other == line).count();
    let (direct, told) = (count("the peer has failed: rank 4"), count("a member of the group has gone: rank 4"));
    assert!(direct > 0 && told > 0 && direct + told == 4, "{outcome:?}");
}

#[test]
fn a_launcher_without_pmi_is_an_error_with_its_remedy() {
    let outcome = command(endings()).arg("die").env("OMPI_COMM_WORLD_SIZE", "2").outcome();
    assert_eq!(outcome.status, 2);
    assert!(outcome.stdout.starts_with("the launcher could not be talked to: "), "{outcome:?}");
    assert!(outcome.stdout.contains("stratos run"), "{outcome:?}");
}
