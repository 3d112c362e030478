//! `make install`, and what it writes, as the tools of a user see it.

mod build_systems;
mod files;
mod manual;
mod start_up;
mod wrappers;

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use stratos_installed::{Run, build, command, ranks, scratch, source};

/// What each program of the project prints on three ranks.
const GREETING: &str = "Stratos on 3 ranks\n";

/// `make install`, with the harness's build in place of its own.
fn make_install(variables: &[&str]) -> Command {
    let mut make = command("make");
    make.args(["install", "--old-file=build"]).arg(format!("BUILD={}", build().display())).args(variables);
    make.current_dir(source()).env_remove("MAKEFLAGS").env_remove("PREFIX").env_remove("DESTDIR");
    make
}

/// A prefix with a space in its path, to which the installed tree has been moved.
fn awkward_prefix() -> &'static Path {
    static PREFIX: LazyLock<PathBuf> = LazyLock::new(|| {
        // Under nextest, each test is a process.
        let folder =
            scratch(&format!("awkward-{}", env::var("NEXTEST_TEST_NAME").unwrap_or_default().replace(':', "")));
        make_install(&[&format!("PREFIX={}/first", folder.display())]).succeed();
        std::fs::rename(folder.join("first"), folder.join("my tools")).unwrap();
        folder.join("my tools")
    });
    &PREFIX
}

/// A command that has that prefix's `mpicc` and `mpiexec` on its path.
fn with_mpi_on_path(program: &str) -> Command {
    let mut command = command(program);
    command.env("PATH", format!("{}/lib/stratos/bin:{}", awkward_prefix().display(), env::var("PATH").unwrap()));
    command
}

/// A copy of the project in `tests/project`.
fn project(name: &str) -> PathBuf {
    let folder = scratch(name);
    command("cp").args(["-R", "tests/project/."]).arg(&folder).succeed();
    folder
}

#[track_caller]
fn assert_greet(folder: &Path, programs: &[&str]) {
    for program in programs {
        assert_eq!(ranks(3, folder.join(program)).succeed(), GREETING, "{program}");
    }
}
