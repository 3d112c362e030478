//! Makes the library's exports, `mpi.h` and the page of functions from the tables in `abi/`.
//!
//! The header and the page are checked in too, and a test compares them with what is made here.

mod constants;
mod exports;
mod functions;
mod texts;

use std::path::PathBuf;
use std::{env, fs};

/// The kinds of handle.
const HANDLES: [&str; 11] =
    ["Comm", "Datatype", "Errhandler", "File", "Group", "Info", "Message", "Op", "Request", "Session", "Win"];

/// The lines of a table that say something.
fn lines(table: &str) -> impl Iterator<Item = &str> {
    table.lines().filter(|line| !line.is_empty() && !line.starts_with('#'))
}

/// The two parts of a line that starts a section: `[key] heading`.
fn section(line: &str) -> Option<(&str, &str)> {
    line.strip_prefix('[')?.split_once("] ")
}

fn main() {
    let constants = constants::read(include_str!("../abi/constants.txt"));
    let functions = functions::read(include_str!("../abi/functions.txt"));
    let folder = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it"));
    for (file, text) in [
        ("constants.rs", constants::in_rust(&constants)),
        ("exports.rs", functions.iter().map(exports::export).collect()),
        ("mpi.h", texts::header(&constants, &functions)),
        ("mpi-functions.md", texts::page(&functions)),
    ] {
        fs::write(folder.join(file), text).expect("the build folder can be written");
    }
    cc::Build::new().file("src/op/long_double.c").compile("long_double");
    println!("cargo::rerun-if-changed=src/op/long_double.c");
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libmpi_abi.so.1");
}
