//! A rank that aborts or fails ends, and its output is kept, whatever locks its other threads hold.

use std::io::Write;
use std::process::Command;
use std::sync::mpsc;

use ntest::timeout;
use stratos::Session;

unsafe extern "C" {
    static stdin: *mut libc::FILE;
    fn flockfile(stream: *mut libc::FILE);
}

fn be_the_rank(end: fn(Session)) {
    let (session, (lock, locked)) = (Session::from_env().unwrap(), mpsc::channel());
    std::thread::spawn(move || {
        // SAFETY: the C library's own stream, held as a thread that waits for input holds it.
        unsafe { flockfile(stdin) };
        lock.send(()).unwrap();
        loop {
            std::thread::park();
        }
    });
    locked.recv().unwrap();
    std::io::stdout().write_all(b"from Rust").unwrap();
    // SAFETY: a format with no conversions.
    unsafe { libc::printf(c"from C".as_ptr()) };
    end(session);
}

fn check(name: &str, end: fn(Session)) {
    if std::env::var_os("PMI_RANK").is_some() {
        return be_the_rank(end);
    }
    let mut job = Command::new(env!("CARGO_BIN_EXE_stratos"));
    job.args(["run", "-n", "1"]).arg(std::env::current_exe().unwrap()).args(["--exact", name]);
    let output = job.env("STRATOS_DRIVERS", "shm").output().unwrap();
    let said = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.code() == Some(42) && said.contains("from Rust") && said.contains("from C"), "{output:?}");
}

#[test]
#[timeout(60_000)]
fn an_abort() {
    check("an_abort", |session| session.abort(42));
}

#[test]
#[timeout(60_000)]
fn a_failing_exit() {
    check("a_failing_exit", |_session| std::process::exit(42));
}
