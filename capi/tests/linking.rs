//! What compilers and linkers see of the installed library.

use std::collections::BTreeSet;
use std::fs;

use stratos_installed::{Library, Run, command, compiler, link_flags, prefix, scratch};

/// The functions that the header declares.
fn declared() -> BTreeSet<String> {
    let header = fs::read_to_string(prefix().join("include/stratos.h")).unwrap();
    let lines = header.lines().filter(|line| line.starts_with(char::is_alphabetic) && !line.starts_with("typedef"));
    let names = lines.filter_map(|line| line.split_once('(')?.0.rsplit([' ', '*']).next());
    names.map(Into::into).collect()
}

fn check_globals(file: &str, table: &str) {
    let listing = command("nm").args([table, "--defined-only", "-j"]).arg(prefix().join(file)).succeed();
    let globals: BTreeSet<_> = listing.lines().map(String::from).collect();
    let strangers: Vec<_> = globals.iter().filter(|name| !name.starts_with("stratos_")).take(10).collect();
    assert!(strangers.is_empty(), "{file} also shows {strangers:?}");
    assert!(globals.contains("stratos_send"));
    assert_eq!(globals, declared());
}

#[test]
fn the_shared_library_exports_only_what_the_header_declares() {
    check_globals("lib/libstratos.so", "--dynamic");
}

#[test]
fn the_static_library_shows_only_what_the_header_declares() {
    check_globals("lib/libstratos.a", "--extern-only");
}

#[test]
fn the_shared_library_has_its_soname() {
    let dynamic = command("readelf").arg("-d").arg(prefix().join("lib/libstratos.so")).succeed();
    assert!(dynamic.lines().any(|line| line.contains("SONAME") && line.contains("[libstratos.so.0]")), "{dynamic}");
}

#[test]
fn the_header_is_c99_and_cpp() {
    let program = scratch("capi-header").join("header");
    for (name, language, standard) in
        [("cc", "c", "c99"), ("cc", "c", "c2x"), ("c++", "c++", "c++11"), ("c++", "c++", "c++20")]
    {
        let mut compiler = compiler(name);
        compiler.args(["-x", language, &format!("-std={standard}"), "-pedantic-errors", "-Wshadow", "-Wconversion"]);
        compiler.arg("tests/programs/header.c").args(link_flags(Library::Stratos)).arg("-o").arg(&program).succeed();
        command(&program).succeed();
    }
}

#[test]
fn the_static_library_links_beside_another_rust_library() {
    let folder = scratch("capi-neighbour");
    let (neighbour, program) = (folder.join("libneighbour.a"), folder.join("neighbour"));
    // With LTO it has a standard library of its own making, as one from another compiler would.
    let flags = ["--edition=2024", "--crate-type=staticlib", "-Clto", "tests/programs/neighbour.rs", "-o"];
    command("rustc").args(flags).arg(&neighbour).succeed();
    let (ours, theirs) = (link_flags(Library::StaticStratos), vec![neighbour.into_os_string()]);
    for order in [[&ours, &theirs], [&theirs, &ours]] {
        let libraries = order.into_iter().flatten();
        compiler("cc").arg("tests/programs/neighbour.c").args(libraries).arg("-o").arg(&program).succeed();
        command(&program).env("STRATOS_DRIVERS", "shm").succeed();
    }
}
