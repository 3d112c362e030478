//! Compares every declared struct and constant with libfabric's headers, as the C compiler sees them.
//!
//! `CPATH` chooses other headers than the system's.

mod common;

use std::fs;
use std::process::Command;

use stratos_libfabric_sys::declare::{CONSTANTS, Field, STRUCTS, Struct};

const PROLOGUE: &str = r#"
#include <stdio.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#define LATER (FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION) > FI_VERSION(1, 17))
#define FIELD(owner, field) (((struct owner *)0)->field)
#define CHECK(what, holds) (void)((holds) || puts(what))

int main(void) {
    printf("%d.%d\n", FI_MAJOR_VERSION, FI_MINOR_VERSION);
"#;

/// The C for a type as Rust writes it.
fn c_type(rust: &str) -> String {
    let rust = rust.trim();
    let between = |start, end| rust.strip_prefix(start)?.strip_suffix(end);
    let c = if let Some(target) = rust.strip_prefix("*mut") {
        format!("{} *", c_type(target))
    } else if let Some(target) = rust.strip_prefix("*const") {
        format!("const {} *", c_type(target))
    } else if let Some(function) = between("Option<", ">") {
        c_type(function)
    } else if let Some((item, count)) = between("[", "]").and_then(|array| array.split_once(';')) {
        format!("{}[{count}]", c_type(item))
    } else if let Some((function, result)) = rust.split_once("->") {
        let arguments = function.split(['(', ')']).nth(1).unwrap().split(',').filter(|text| !text.trim().is_empty());
        format!("{} (*)({})", c_type(result), arguments.map(c_type).collect::<Vec<_>>().join(", "))
    } else {
        match rust {
            "u8" | "u16" | "u32" | "u64" => format!("uint{}_t", &rust[1..]),
            "usize" => "size_t".into(),
            "isize" => "ssize_t".into(),
            "c_uint" => "unsigned".into(),
            "c_char" | "c_int" | "c_void" => rust[2..].into(),
            "fi_addr_t" => rust.into(),
            name => format!("struct {name}"),
        }
    };
    format!("__typeof__({c})")
}

/// A description, and a condition in C that must hold.
type Check = (String, String);

fn field_checks(owner: &str, field: &Field) -> Vec<Check> {
    let name = match (owner, field.name) {
        ("fi_bus_attr", "attr") => "attr.pci",
        (_, name) => name.trim_start_matches("r#"),
    };
    let place = format!("FIELD({owner}, {name})");
    let mut checks = vec![
        (format!("offset of {owner}.{name}"), format!("offsetof(struct {owner}, {name}) == {}", field.offset)),
        (format!("size of {owner}.{name}"), format!("sizeof {place} == {}", field.size)),
    ];
    if field.rust_type != "Unused" {
        let same = format!("__builtin_types_compatible_p(__typeof__({place}), {})", c_type(field.rust_type));
        checks.push((format!("type of {owner}.{name}"), same));
    }
    checks
}

fn struct_checks(&Struct { name, size, align, fields }: &Struct) -> Vec<Check> {
    let theirs = format!("sizeof(struct {name})");
    let (spare, fields): (Vec<_>, Vec<_>) = fields.iter().partition(|field| field.rust_type == "Spare");
    let library_allocates = name == "fi_info" || name.starts_with("fid_") || name.ends_with("_attr");
    let fits = if let Some(spare) = spare.first() {
        format!("LATER ? {theirs} <= {size} : {theirs} == {}", spare.offset)
    } else if name.starts_with("fi_ops") {
        format!("{theirs} >= {size}")
    } else if library_allocates {
        format!("LATER ? {theirs} >= {size} : {theirs} == {size}")
    } else {
        format!("{theirs} == {size}")
    };
    let whole = [
        (format!("size of {name}"), fits),
        (format!("alignment of {name}"), format!("_Alignof(struct {name}) == {align}")),
    ];
    whole.into_iter().chain(fields.into_iter().flat_map(|field| field_checks(name, field))).collect()
}

fn constant_check(&(name, value): &(&str, i128)) -> Check {
    let sign = if value < 0 { "-" } else { "" };
    (format!("value of {name}"), format!("(__int128)({name}) == {sign}(__int128){}ULL", value.abs()))
}

/// Gives the version of the headers, and the checks that do not hold.
fn ask_the_compiler(checks: &[Check]) -> (String, Vec<String>) {
    let lines: String = checks.iter().map(|(what, holds)| format!("    CHECK({what:?}, ({holds}));\n")).collect();
    let directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let program = directory.path().join("layout");
    common::compile(&format!("{PROLOGUE}{lines}}}\n"), &program, &[]);
    let outcome = Command::new(program).output().unwrap();
    assert!(outcome.status.success(), "{outcome:?}");
    let mut lines = str::from_utf8(&outcome.stdout).unwrap().lines().map(String::from);
    (lines.next().unwrap(), lines.collect())
}

fn structs() -> impl Iterator<Item = &'static Struct> {
    STRUCTS.iter().copied().flatten()
}

#[test]
#[ntest::timeout(60_000)]
fn every_declaration_agrees_with_the_headers() {
    let checks: Vec<_> = structs().flat_map(struct_checks).chain(CONSTANTS.iter().map(constant_check)).collect();
    let (version, wrong) = ask_the_compiler(&checks);
    assert!(wrong.is_empty(), "the headers of libfabric {version} differ: {wrong:#?}");
    println!("{} checks hold on the headers of libfabric {version}", checks.len());
}

#[test]
#[ntest::timeout(60_000)]
fn a_wrong_declaration_is_found() {
    let fields = &[
        Field { name: "size", rust_type: "u32", offset: 0, size: 4 },
        Field { name: "close", rust_type: "unsafe extern \"C\" fn(*mut fid, u64) -> c_int", offset: 16, size: 8 },
    ];
    let mut checks = struct_checks(&Struct { name: "fi_ops", size: 4096, align: 4, fields });
    checks.extend([("FI_MSG", 4), ("FI_ADDR_UNSPEC", -1)].iter().map(constant_check));
    let wrong = [
        "size of fi_ops",
        "alignment of fi_ops",
        "size of fi_ops.size",
        "type of fi_ops.size",
        "offset of fi_ops.close",
        "type of fi_ops.close",
        "value of FI_MSG",
        "value of FI_ADDR_UNSPEC",
    ];
    assert_eq!(ask_the_compiler(&checks).1, wrong);
}

/// One written outside the macros, or in a module whose list is not gathered, would go unchecked.
#[test]
#[ntest::timeout(60_000)]
fn every_declaration_is_listed() {
    let mut declared = Vec::new();
    for file in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src")).unwrap() {
        let source = fs::read_to_string(file.unwrap().path()).unwrap();
        let words: Vec<_> = source.split([' ', '\n', ':', '(', ';']).collect();
        let declares = |pair: &&[&str]| match pair[0] {
            "const" | "static" => pair[1].starts_with("FI_"),
            "struct" | "union" | "enum" => pair[1].starts_with("fi_") || pair[1].starts_with("fid"),
            _ => false,
        };
        declared.extend(words.windows(2).filter(declares).map(|pair| pair[1].to_owned()));
    }
    let mut listed: Vec<_> = structs().map(|item| item.name).chain(CONSTANTS.iter().map(|item| item.0)).collect();
    declared.sort();
    listed.sort();
    assert_eq!(declared, listed);
}
