//! Each build system finds the libraries, and its programs run with no setting.

use std::fs;
use std::path::Path;
use std::process::Command;

use stratos_installed::{Run, command};

use crate::{GREETING, assert_greet, awkward_prefix, project, with_mpi_on_path};

fn build_with_cmake(cmake: &mut Command, folder: &Path) {
    cmake.args(["-S", ".", "-B", "build"]).current_dir(folder).succeed();
    command("cmake").args(["--build", "build"]).current_dir(folder).succeed();
}

#[test]
fn a_makefile_builds_and_runs_with_the_usual_names() {
    let stdout = with_mpi_on_path("make").args(["--silent", "run"]).current_dir(project("makefile")).succeed();
    assert_eq!(stdout, GREETING.repeat(2));
}

#[test]
fn pkg_config_gives_the_flags() {
    let folder = project("pkg-config");
    let mut make = command("make");
    make.args(["with_pkg_config", "CC=cc"]).env("PKG_CONFIG_PATH", awkward_prefix().join("lib/pkgconfig"));
    make.current_dir(&folder).succeed();
    assert_greet(&folder, &["mpi", "shared"]);
}

#[test]
fn cmake_finds_mpi_on_the_path() {
    let folder = project("cmake-path");
    build_with_cmake(&mut with_mpi_on_path("cmake"), &folder);
    assert_greet(&folder, &["build/in_c", "build/in_cxx"]);
    let launcher = fs::read_to_string(folder.join("build/launcher")).unwrap();
    assert_eq!(Path::new(&launcher), awkward_prefix().join("lib/stratos/bin/mpiexec"));
}

#[test]
fn cmake_accepts_the_wrappers_by_name() {
    let (folder, bin) = (project("cmake-wrappers"), awkward_prefix().join("bin"));
    let mut cmake = command("cmake");
    cmake.arg(format!("-DMPI_C_COMPILER={}/mpicc_abi", bin.display()));
    build_with_cmake(cmake.arg(format!("-DMPI_CXX_COMPILER={}/mpicxx_abi", bin.display())), &folder);
    assert_greet(&folder, &["build/in_c", "build/in_cxx"]);
}

#[test]
fn cmake_finds_the_package() {
    let folder = project("cmake-package");
    build_with_cmake(command("cmake").arg("-DWITH_PACKAGE=ON").env("CMAKE_PREFIX_PATH", awkward_prefix()), &folder);
    assert_greet(&folder, &["build/shared", "build/static", "build/mpi"]);
    assert!(!command("ldd").arg(folder.join("build/static")).succeed().contains("libstratos"));
}

#[test]
fn meson_finds_mpi_on_the_path() {
    let folder = project("meson");
    with_mpi_on_path("meson").args(["setup", "build"]).current_dir(&folder).succeed();
    command("ninja").current_dir(folder.join("build")).succeed();
    assert_greet(&folder, &["build/in_c", "build/in_cxx"]);
}

#[test]
fn autoconf_takes_mpicc_for_its_compiler() {
    let folder = project("autoconf");
    command("autoconf").current_dir(&folder).succeed();
    let stdout = with_mpi_on_path("./configure").env_remove("CC").current_dir(&folder).succeed();
    assert!(stdout.contains("mpicc -E") && stdout.contains("for MPI_Init... yes"), "{stdout}");
}
