//! `mpicc_abi` and `mpicxx_abi`.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use stratos_installed::{Run, command, prefix, scratch};

use crate::{assert_greet, awkward_prefix, project};

const COMPILE: &str = r#"-I"P/include""#;
const LINK: &str = r#"-L"P/lib" -Wl,"-rpath,P/lib" -Wl,--enable-new-dtags -lmpi_abi"#;

fn wrapper(name: &str) -> Command {
    let mut wrapper = command(awkward_prefix().join("bin").join(name));
    for variable in ["STRATOS_CC", "STRATOS_CXX", "MPICH_CC", "MPICH_CXX", "OMPI_CC", "OMPI_CXX"] {
        wrapper.env_remove(variable);
    }
    wrapper
}

/// The line that it prints, with `P` for the prefix.
#[track_caller]
fn line(wrapper: &mut Command) -> String {
    wrapper.succeed().trim_end().replace(awkward_prefix().to_str().unwrap(), "P")
}

#[test]
fn they_answer_the_questions_of_build_systems() {
    let whole = format!("cc {COMPILE} {LINK}");
    let answers = [
        ("-show", &*whole),
        ("--showme", &whole),
        ("-link-info", &whole),
        ("-compile_info", &format!("cc {COMPILE}")),
        ("-showme:compile", COMPILE),
        ("-show-compile-info", COMPILE),
        ("--showme:link", LINK),
        ("-show-link-info", LINK),
        ("--showme:command", "cc"),
        ("--showme:incdirs", r#""P/include""#),
        ("--showme:libdirs", r#""P/lib""#),
        ("--showme:libs", "mpi_abi"),
        ("--showme:version", concat!("Stratos ", env!("CARGO_PKG_VERSION"))),
    ];
    for (question, answer) in answers {
        assert_eq!(line(wrapper("mpicc_abi").arg(question)), answer, "{question}");
    }
    assert_eq!(line(wrapper("mpicxx_abi").arg("-show")), format!("c++ {COMPILE} {LINK}"));
    let outcome = wrapper("mpicc_abi").arg("--showme:nonsense").outcome();
    assert!(outcome.status == 2 && outcome.stderr.contains("ask for compile, link"), "{outcome:?}");
}

#[test]
fn link_flags_come_only_with_a_link() {
    let links = |arguments: &str| line(wrapper("mpicc_abi").arg("-cc=echo").args(arguments.split_whitespace()));
    for arguments in ["-c a.c", "a.c -E", "-S a.c", "-M a.c", "-MM a.c", "-fsyntax-only a.c", "-v", "-dumpversion"] {
        assert_eq!(links(arguments), format!("{arguments} -IP/include"));
    }
    for arguments in ["a.c", "-MD a.c", "a.o -Xlinker -E", "a.o -o -c", "-xc -", "-lmain"] {
        assert!(links(arguments).ends_with("-lmpi_abi"), "{arguments}");
    }
}

#[test]
fn the_compiler_can_be_chosen() {
    let spaced = scratch("compiler").join("my cc");
    symlink("/bin/echo", &spaced).unwrap();
    for (name, variable) in [("mpicc_abi", "CC"), ("mpicxx_abi", "CXX")] {
        for family in ["STRATOS", "MPICH", "OMPI"] {
            let mut wrapper = wrapper(name);
            wrapper.env(format!("{family}_{variable}"), "echo cached").arg("-v");
            assert_eq!(line(&mut wrapper), "cached -v -IP/include");
        }
    }
    assert_eq!(line(wrapper("mpicc_abi").env("STRATOS_CC", spaced).arg("-v")), "-v -IP/include");
    // With `make CC=mpicc`, obeying this one would never end.
    assert!(line(wrapper("mpicc_abi").env("CC", "mpicc").arg("-show")).starts_with("cc "));
}

#[test]
fn arguments_and_failures_pass_through() {
    let arguments = ["-cc=printf", "[%s]", "-c", r#"-DTEXT="a  $b *""#, ""];
    assert_eq!(line(wrapper("mpicc_abi").args(arguments)), r#"[-c][-DTEXT="a  $b *"][][-IP/include]"#);
    let outcome = wrapper("mpicc_abi").arg("missing.c").outcome();
    assert!(outcome.status == 1 && outcome.stderr.contains("missing.c"), "{outcome:?}");
}

#[test]
fn a_program_finds_its_library_unless_the_library_path_names_another() {
    let folder = project("runpath");
    wrapper("mpicc_abi").args(["hello_mpi.c", "-o", "hello"]).current_dir(&folder).succeed();
    assert_greet(&folder, &["hello"]);
    let other = fs::canonicalize(prefix()).unwrap().join("lib");
    let libraries = command("ldd").arg(folder.join("hello")).env("LD_LIBRARY_PATH", &other).succeed();
    assert!(libraries.contains(&format!("=> {}/libmpi_abi.so.1", other.display())), "{libraries}");
}
