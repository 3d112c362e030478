//! Builds the C programs in `programs/` against the installed library, and runs them under `stratos run`.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use stratos_installed::{Library, Outcome, Run, checked, compile, launcher, prefix, ranks, under_memcheck};

/// A number of ranks, and the driver that joins them.
type Job = (usize, &'static str);

const JOBS: &[Job] = &[(1, "shm"), (2, "shm"), (3, "shm"), (5, "shm"), (8, "shm"), (3, "tcp")];

/// The jobs that have a second rank.
const SEVERAL: &[Job] = JOBS.split_at(1).1;

/// Under memcheck, which is many times slower, only one size is run on each driver.
fn affordable(jobs: &[Job]) -> impl Iterator<Item = &Job> {
    let size = jobs.last().unwrap().0;
    jobs.iter().filter(move |job| !under_memcheck() || job.0 == size)
}

fn build(name: &str, flags: &[OsString]) -> PathBuf {
    let arguments = [format!("tests/programs/{name}.c").into(), "-O1".into()];
    compile(Library::Mpi, arguments.iter().chain(flags))
}

/// Builds a program so that it calls the `_c` twin of every function that has one in the installed header.
fn build_with_large_counts(name: &str) -> PathBuf {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
        let header = fs::read_to_string(prefix().join("include/mpi.h")).unwrap();
        let words = header.split_inclusive(|c: char| !c.is_alphanumeric() && c != '_');
        let names: BTreeSet<_> = words.filter_map(|word| word.strip_prefix("MPI_")?.strip_suffix("_c(")).collect();
        assert!(names.contains("Send") && names.contains("Neighbor_alltoallw_init"), "{names:?}");
        let twins: String = names.iter().map(|name| format!("#define MPI_{name} MPI_{name}_c\n")).collect();
        // Another test process may be reading the file, so it is replaced in one step.
        let folder = PathBuf::from(env!("CARGO_TARGET_TMPDIR"));
        let new = folder.join(format!("twins.{}", std::process::id()));
        fs::write(&new, twins).unwrap();
        fs::rename(new, folder.join("twins.h")).unwrap();
        folder
    });
    build(name, &["-DLARGE_COUNTS".into(), "-I".into(), FOLDER.as_os_str().into()])
}

fn run(command: &mut Command, driver: &str) -> Outcome {
    command.env("STRATOS_DRIVERS", driver).env_remove("STRATOS_PROGRESS").outcome()
}

/// Requires the job's exit status, and that exactly `survivors` reached the end of the program.
#[track_caller]
fn expect(command: &mut Command, driver: &str, wanted: i32, survivors: impl Iterator<Item = usize>) {
    let Outcome { status, stdout, stderr } = run(command, driver);
    let mut lines: Vec<_> = stdout.lines().collect();
    lines.sort_unstable();
    let passed: Vec<_> = survivors.map(|rank| format!("rank {rank} passed")).collect();
    assert!(status == wanted && lines == passed, "{command:?} ended with {status}\n{stdout}{stderr}");
}

#[track_caller]
fn passes(program: &Path, arguments: &[&str], jobs: &[Job]) {
    for &(count, driver) in affordable(jobs) {
        expect(ranks(count, program).args(arguments), driver, 0, 0..count);
    }
}

/// A test for each program named.
macro_rules! programs {
    ($build:expr, $jobs:expr; $($name:ident)*) => {
        $(
            #[test]
            fn $name() {
                passes(&$build(stringify!($name)), &[], $jobs);
            }
        )*
    };
}

fn plain(name: &str) -> PathBuf {
    build(name, &[])
}

programs! { plain, JOBS;
    environment handles info errors bad_arguments profiling threads
    send_modes buffered matching completion requests
    communicators groups attributes topologies
    type_maps type_queries typed_messages pack
    data_movement reductions operations neighbourhoods overlap
    qos_keys unsupported
}
programs! { plain, SEVERAL; background overtaking }
programs! { plain, &[(2, "shm"), (2, "tcp")]; huge }

#[test]
fn recycling() {
    for thread in ["auto", "off"] {
        let mut job = launcher(2);
        job.args(["env", &format!("STRATOS_PROGRESS={thread}")]).arg(plain("recycling"));
        expect(&mut job, "shm", 0, 0..2);
    }
}

mod large_counts {
    use super::*;

    programs! { build_with_large_counts, &[(3, "shm")];
        send_modes buffered matching type_maps typed_messages pack data_movement reductions operations neighbourhoods
    }
}

#[test]
fn finalize_deletes_the_attributes_of_self() {
    passes(&plain("finalize"), &["attributes"], JOBS);
}

#[test]
fn finalize_delivers_what_was_sent() {
    passes(&plain("finalize"), &["messages"], SEVERAL);
}

/// Runs a case of `fatal.c`, and requires that the job fails with each of `words` on stderr.
#[track_caller]
fn ends_the_job(case: &str, (count, driver): Job, words: &[&str]) -> Outcome {
    // With this option, the job ends only if the library asks for that.
    let outcome = run(launcher(count).arg("--keep-going").arg(plain("fatal")).arg(case), driver);
    assert!(outcome.status != 0 && !outcome.stderr.contains("FAILED"), "{case} on {count} ranks: {outcome:?}");
    assert!(words.iter().all(|word| outcome.stderr.contains(word)), "{case} on {count} ranks: {outcome:?}");
    outcome
}

#[test]
fn abort_ends_the_job_with_its_code_and_loses_no_output() {
    for &job in JOBS {
        let outcome = ends_the_job("abort", job, &[]);
        assert_eq!((outcome.status, outcome.stdout.as_str()), (42, "last words\n"), "{job:?}");
    }
}

#[test]
fn a_fatal_error_ends_the_job_and_names_the_function() {
    for &job in JOBS {
        ends_the_job("unsupported", job, &["MPI_Win_create"]);
        ends_the_job("bad_rank", job, &["MPI_Send"]);
        ends_the_job("errors_abort", job, &["MPI_Send"]);
        ends_the_job("no_communicator", job, &["MPI_Type_contiguous"]);
    }
}

#[test]
fn a_call_outside_init_and_finalize_says_so() {
    ends_the_job("before_init", (1, "shm"), &["MPI_Barrier", "MPI_Init"]);
    ends_the_job("after_finalize", (1, "shm"), &["MPI_Barrier", "MPI_Finalize"]);
}

#[test]
fn a_program_without_a_launcher_is_a_job_of_one() {
    expect(&mut stratos_installed::command(plain("environment")), "shm", 0, 0..1);
}

mod a_rank_dies {
    use super::*;

    const VICTIM: usize = 1;
    const KILLED: i32 = 128 + 9;

    fn the_others_pass(case: &str) {
        for &(count, driver) in affordable(SEVERAL) {
            let survivors = (0..count).filter(|&rank| rank != VICTIM);
            expect(
                launcher(count).arg("--keep-going").args(checked(plain("dead_rank"))).arg(case),
                driver,
                KILLED,
                survivors,
            );
        }
    }

    #[test]
    fn with_requests_pending() {
        the_others_pass("with_requests_pending");
    }

    #[test]
    fn in_a_probe() {
        the_others_pass("in_a_probe");
    }

    #[test]
    fn in_a_collective() {
        the_others_pass("in_a_collective");
    }

    #[test]
    fn before_any_contact() {
        the_others_pass("before_any_contact");
    }

    #[test]
    fn after_its_last_words() {
        the_others_pass("after_its_last_words");
    }
}
