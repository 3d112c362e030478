//! The samples in the README and in `docs/`. Those in Rust are doctests of the library.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use stratos_installed::{Library, Run, command, compile, prefix, ranks, scratch, source};

/// These install, build in release mode, or need root or a cluster. `make test-interop` and `make test-packages` run
/// their like.
const LEFT_OUT: [&str; 6] = ["make ", "cargo ", "srun ", "benches/", "sudo ", "mpiexec.hydra "];

fn pages() -> Vec<PathBuf> {
    let docs = fs::read_dir(source().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    docs.filter(|path| path.extension().is_some_and(|end| end == "md")).chain([source().join("README.md")]).collect()
}

/// The language and the text of each fenced block.
fn blocks(page: &Path) -> Vec<(String, String)> {
    let text = fs::read_to_string(page).unwrap();
    let inside = text.split("\n```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap());
    inside.map(|(language, text)| (language.into(), format!("{text}\n"))).collect()
}

fn samples(page: &Path, language: &str) -> Vec<String> {
    blocks(page).into_iter().filter(|block| block.0 == language).map(|block| block.1).collect()
}

#[test]
fn every_sample_is_in_a_language_that_a_test_runs() {
    let library = fs::read_to_string(source().join("src/lib.rs")).unwrap();
    for page in pages() {
        let is_doctest = library.contains(&format!("{}\")]", page.file_name().unwrap().display()));
        for (language, text) in blocks(&page) {
            let is_run = ["c", "cmake", "toml", "sh"].contains(&&*language) || (language == "rust" && is_doctest);
            assert!(is_run || language == "text", "{page:?} has a sample in {language:?}:\n{text}");
        }
    }
}

#[test]
fn a_new_cmake_project_runs_the_readme_s_first_program() {
    let (folder, readme) = (scratch("manual-cmake"), source().join("README.md"));
    fs::write(folder.join("hello.c"), &samples(&readme, "c")[0]).unwrap();
    fs::write(folder.join("CMakeLists.txt"), &samples(&readme, "cmake")[0]).unwrap();
    let cmake =
        |arguments| command("cmake").args(arguments).env("CMAKE_PREFIX_PATH", prefix()).current_dir(&folder).succeed();
    [["-B", "build"], ["--build", "build"]].into_iter().for_each(|arguments| drop(cmake(arguments)));
    assert_eq!(ranks(4, folder.join("build/hello")).env("STRATOS_DRIVERS", "shm").succeed(), "step 42\n".repeat(4));
}

#[test]
fn the_c_samples_of_a_page_run_one_after_another() {
    let folder = scratch("manual-c");
    let (start, finish) = ("MPI_Init(NULL, NULL);", "MPI_Finalize();");
    for (page, library, header, start, finish) in [
        ("c", Library::Stratos, "stratos", "", "stratos_session_free(session);"),
        ("mpi", Library::Mpi, "mpi", start, finish),
    ] {
        let (body, file) =
            (samples(&source().join(format!("docs/{page}.md")), "c").concat(), folder.join(format!("{page}.c")));
        let includes = format!("#include <{header}.h>\n#include <stdio.h>\n");
        fs::write(&file, format!("{includes}int main(void) {{\n{start}\n{body}{finish}\n}}\n")).unwrap();
        let outcome = ranks(1, compile(library, [file])).env("STRATOS_DRIVERS", "shm").outcome();
        assert!(!body.is_empty() && outcome.status == 0 && outcome.stderr.is_empty(), "{outcome:?}");
    }
    assert_eq!(pages().iter().filter(|page| !samples(page, "c").is_empty()).count(), 3, "a page's C is not run");
}

#[test]
fn the_settings_files_are_accepted() {
    let file = scratch("manual-toml").join("sample.toml");
    let texts = Vec::from_iter(pages().iter().flat_map(|page| samples(page, "toml")));
    assert!(!texts.is_empty());
    for text in texts {
        fs::write(&file, text).unwrap();
        let mut info = command(prefix().join("bin/stratos"));
        let printed = info.arg("info").env("STRATOS_CONFIG", &file).env("STRATOS_INTERFACES", "lo").succeed();
        assert!(printed.contains("sample.toml, line"), "{printed}");
    }
}

#[test]
fn the_commands_succeed() {
    let home = scratch("manual-sh");
    symlink(prefix(), home.join("stratos")).unwrap();
    for (from, to) in [("mpi/examples/stencil.c", "stencil.c"), ("capi/examples/ring.c", "ring.c")] {
        fs::copy(source().join(from), home.join(to)).unwrap();
    }
    fs::copy("tests/project/hello_mpi.c", home.join("solver.c")).unwrap();
    let start = r#"set -e; PATH=$HOME/stratos/bin:$HOME/stratos/lib/stratos/bin:$PATH
        stratos() { if [ "$1" = bench ]; then set -- "$@" --seconds 0.05; fi; command stratos "$@"; }
        mpicc solver.c -o solver"#;
    for sample in pages().iter().flat_map(|page| samples(page, "sh")) {
        let joined = sample.replace("\\\n", " ");
        let lines = joined.lines().filter(|line| !LEFT_OUT.iter().any(|name| line.contains(name)));
        let mut shell = command("bash");
        shell.arg("-c").arg(lines.fold(start.to_owned(), |script, line| format!("{script}\n{line}")));
        shell.env("HOME", &home).env("PKG_CONFIG_PATH", prefix().join("lib/pkgconfig")).env("STRATOS_INTERFACES", "lo");
        shell.current_dir(&home).succeed();
    }
}
