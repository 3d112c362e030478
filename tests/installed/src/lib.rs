//! Installs Stratos into a scratch prefix, for the tests of its C libraries.
//!
//! Every command made here has a time limit, so a test needs none of its own. One of its own would also have to cover
//! the build, for which the first call of [`prefix`] waits.
//!
//! ```no_run
//! use stratos_installed::{Library, Run, compile, ranks};
//!
//! let program = compile(Library::Mpi, ["tests/ring.c"]);
//! let stdout = ranks(3, &program).arg("100").env("STRATOS_DRIVERS", "tcp").succeed();
//! assert_eq!(stdout.lines().count(), 3);
//! ```

mod memcheck;
mod run;

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, OnceLock};
use std::time::Duration;

pub use memcheck::{checked, under_memcheck};
pub use run::{LIMIT, Outcome, Run, command, command_within};

const BUILD_LIMIT: Duration = Duration::from_secs(1800);

/// The root of the source tree.
pub fn source() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap()
}

fn home() -> PathBuf {
    source().join("target/installed")
}

/// The folder that holds the dev profile's build of the command and the libraries.
pub fn build() -> &'static Path {
    static BUILD: LazyLock<PathBuf> = LazyLock::new(|| {
        // In the tests' own target folder, this would replace the `stratos` that they built with other features.
        let target = home().join("build");
        let mut cargo = command_within(BUILD_LIMIT, env!("CARGO"));
        cargo.args(["build", "-p", "stratos-cli", "-p", "stratos-capi", "-p", "stratos-mpi"]);
        cargo.arg("--target-dir").arg(&target).current_dir(source()).succeed();
        target.join("debug")
    });
    &BUILD
}

/// Where that build is installed, as by `make install`.
pub fn prefix() -> &'static Path {
    static PREFIX: OnceLock<PathBuf> = OnceLock::new();
    PREFIX.get_or_init(|| {
        let (build, prefix) = (build(), home().join("prefix"));
        let _turn = lock(&prefix);
        command(source().join("scripts/install")).arg(build).arg(&prefix).succeed();
        prefix
    })
}

/// Keeps other threads and processes from writing `path`, until the result is dropped.
fn lock(path: &Path) -> File {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    let file = File::create(path.with_added_extension("lock")).unwrap();
    file.lock().unwrap();
    file
}

/// An empty folder. Each test must give another name. It stays after the test, to be looked at.
pub fn scratch(name: &str) -> PathBuf {
    let folder = home().join("scratch").join(name);
    if folder.exists() {
        fs::remove_dir_all(&folder).unwrap();
    }
    fs::create_dir_all(&folder).unwrap();
    folder
}

/// What a program links to.
#[derive(Clone, Copy, Debug, Hash)]
pub enum Library {
    /// `libstratos.so`
    Stratos,
    /// `libstratos.a`
    StaticStratos,
    /// `libmpi_abi.so`
    Mpi,
}

/// A compiler, such as `cc` or `c++`, that finds the installed headers and takes every warning for an error.
pub fn compiler(name: &str) -> Command {
    let mut compiler = command(name);
    compiler.args(["-g", "-Wall", "-Wextra", "-Werror", "-pthread", "-I"]).arg(prefix().join("include"));
    compiler
}

/// The flags that link to an installed library. They go after the sources.
pub fn link_flags(library: Library) -> Vec<OsString> {
    let lib = prefix().join("lib");
    let names: &[_] = match library {
        Library::Stratos => &["-lstratos"],
        Library::StaticStratos => &["-l:libstratos.a", "-ldl"],
        Library::Mpi => &["-lmpi_abi"],
    };
    let search = ["-L".as_ref(), lib.as_os_str(), "-Xlinker".as_ref(), "-rpath".as_ref(), "-Xlinker".as_ref()];
    let names = names.iter().chain(&["-lm"]).map(OsStr::new);
    search.into_iter().chain([lib.as_os_str()]).chain(names).map(Into::into).collect()
}

/// Builds a C program from sources and flags, and gives its path. A process builds the same program only once.
///
/// Relative paths start at the test's package.
pub fn compile(library: Library, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> PathBuf {
    static BUILT: std::sync::Mutex<Vec<PathBuf>> = std::sync::Mutex::new(Vec::new());
    let arguments: Vec<OsString> = arguments.into_iter().map(|argument| argument.as_ref().into()).collect();
    let mut hasher = DefaultHasher::new();
    (library, &arguments, std::env::current_dir().unwrap()).hash(&mut hasher);
    let source = arguments.iter().map(Path::new).find(|path| path.extension() == Some("c".as_ref()));
    let name = source.and_then(Path::file_stem).expect("no argument is a C source");
    let program = home().join(format!("programs/{:016x}", hasher.finish())).join(name);

    let _turn = lock(&program);
    if !BUILT.lock().unwrap().contains(&program) {
        // Another process may be running the program.
        let new = program.with_added_extension("new");
        compiler("cc").args(arguments).args(link_flags(library)).arg("-o").arg(&new).succeed();
        fs::rename(new, &program).unwrap();
        BUILT.lock().unwrap().push(program.clone());
    }
    program
}

/// The installed `stratos run` for `count` ranks. Its options, the program and its arguments are still to be added.
pub fn launcher(count: usize) -> Command {
    let limit = if under_memcheck() { 10 * LIMIT } else { LIMIT };
    let mut launcher = command_within(limit, prefix().join("bin/stratos"));
    launcher.args(["run", "-n", &count.to_string()]);
    launcher
}

/// Runs `program` on `count` ranks. Further arguments go to the program, which is [`checked`].
pub fn ranks(count: usize, program: impl AsRef<OsStr>) -> Command {
    let mut launcher = launcher(count);
    launcher.args(checked(program));
    launcher
}
