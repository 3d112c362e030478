//! Where the files go.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use stratos_installed::{Run, command, prefix, scratch, source};

use crate::make_install;

const FILES: &str = "\
bin/mpicc_abi 755
bin/mpicxx_abi 755
bin/stratos 755
include/mpi.h 644
include/stratos.h 644
lib/cmake/Stratos/StratosConfig.cmake 644
lib/cmake/Stratos/StratosConfigVersion.cmake 644
lib/libmpi_abi.so libmpi_abi.so.1
lib/libmpi_abi.so.1 755
lib/libstratos.a 644
lib/libstratos.so libstratos.so.0
lib/libstratos.so.0 755
lib/pkgconfig/stratos-mpi.pc 644
lib/pkgconfig/stratos.pc 644
lib/stratos/bin/mpic++ ../../../bin/mpicxx_abi
lib/stratos/bin/mpicc ../../../bin/mpicc_abi
lib/stratos/bin/mpicxx ../../../bin/mpicxx_abi
lib/stratos/bin/mpiexec ../../../bin/stratos
lib/stratos/bin/mpirun ../../../bin/stratos";

#[track_caller]
fn assert_installed(prefix: &Path) {
    let tests = ["-type", "f", "-printf", "%P %m\n", "-o", "-type", "l", "-printf", "%P %l\n"];
    let found = command("find").arg(prefix).args(tests).succeed();
    let mut found: Vec<_> = found.lines().collect();
    found.sort_unstable();
    assert_eq!(found.join("\n"), FILES);
}

#[test]
fn the_default_prefix_is_in_the_home_folder() {
    let home = scratch("home");
    make_install(&[]).env("HOME", &home).succeed();
    assert_installed(&home.join(".local"));
}

#[test]
fn destdir_stages_the_files() {
    let stage = scratch("stage").join("a b");
    make_install(&[&format!("DESTDIR={}", stage.display()), "PREFIX=/opt/stratos"]).succeed();
    assert_installed(&stage.join("opt/stratos"));
}

#[test]
fn a_relative_prefix_may_hold_what_make_and_the_shell_would_read() {
    let prefix = scratch("relative").join("it's $HOME; $(pwd) `pwd` \"a\" \\ #* é");
    make_install(&[&format!("PREFIX={}", prefix.strip_prefix(source()).unwrap().display())]).succeed();
    assert_installed(&prefix);

    let line = command(prefix.join("lib/stratos/bin/mpicc")).arg("-showme:compile").succeed();
    let word = command("sh").args(["-c", &format!("printf %s {line}")]).succeed();
    assert_eq!(word, format!("-I{}/include", prefix.display()));
}

#[test]
fn a_prefix_that_cannot_work_is_refused() {
    let stage = scratch("refused");
    for (prefix, words) in [("PREFIX=", "is empty"), ("PREFIX=/a:b", "colon"), ("PREFIX=/a,b", "comma")] {
        let outcome = make_install(&[&format!("DESTDIR={}", stage.display()), prefix]).outcome();
        assert!(outcome.status != 0 && outcome.stderr.contains(words), "{outcome:?}");
    }
    assert_eq!(fs::read_dir(stage).unwrap().count(), 0);
}

/// A job has its libraries mapped, and bash reads a script as it goes. Neither may see its file change.
#[test]
fn installing_again_leaves_the_files_of_a_running_job_alone() {
    let prefix = scratch("again");
    let install = || make_install(&[&format!("PREFIX={}", prefix.display())]).succeed();
    install();
    let names = ["bin/stratos", "bin/mpicc_abi", "lib/libmpi_abi.so.1", "lib/libstratos.so.0"];
    let open = names.map(|name| File::open(prefix.join(name)).unwrap());
    let before = open.each_ref().map(|file| (0, file.metadata().unwrap().modified().unwrap()));
    install();
    let after = open.map(|file| file.metadata().unwrap()).map(|old| (old.nlink(), old.modified().unwrap()));
    assert_eq!(after, before, "each file should have lost its name, and nothing else");
    assert_installed(&prefix);
}

#[test]
fn the_libraries_have_their_sonames_and_need_only_the_system_s() {
    for name in ["libstratos.so.0", "libmpi_abi.so.1"] {
        let headers = command("objdump").arg("-p").arg(prefix().join("lib").join(name)).succeed();
        let entries = |kind| headers.lines().filter_map(move |line| line.trim().strip_prefix(kind)).map(str::trim);
        assert_eq!(Vec::from_iter(entries("SONAME")), [name]);
        let system = ["libc.", "libm.", "libgcc_s.", "libpthread.", "libdl.", "librt.", "ld-linux"];
        assert!(entries("NEEDED").all(|needed| system.iter().any(|name| needed.starts_with(name))), "{headers}");
    }
}

#[test]
fn make_builds_the_libraries_without_the_command_s_hwloc() {
    let recipe = command("make").args(["--dry-run", "build"]).env_remove("MAKEFLAGS").current_dir(source()).succeed();
    let builds = recipe.lines().filter(|line| line.starts_with("cargo build"));
    let (libraries, others): (Vec<_>, Vec<_>) = builds.partition(|line| line.contains("stratos-mpi"));
    assert!(libraries.concat().contains("stratos-capi") && !libraries.concat().contains("--features"), "{recipe}");
    assert!(others.concat().contains("hwloc"), "{recipe}");
}
