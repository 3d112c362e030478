//! Loads the real library, and stand-ins that cannot be used.

mod common;

use std::path::Path;
use std::process::Command;
use std::ptr::{null, null_mut};
use std::{env, fs, mem, thread};

use stratos_libfabric_sys::*;

/// The handler of each standard signal.
fn handlers() -> Vec<libc::sighandler_t> {
    // SAFETY: zeros are a valid action, and with no new action the call only reads.
    let handler = |signal| unsafe {
        let mut action = mem::zeroed();
        assert_eq!(libc::sigaction(signal, null(), &mut action), 0);
        action.sa_sigaction
    };
    (1..32).map(handler).collect()
}

fn is_mapped() -> bool {
    fs::read_to_string("/proc/self/maps").unwrap().contains("/libfabric.so")
}

/// Opens an endpoint of the `shm` provider under a guard, and closes all again.
fn open_an_endpoint(library: &Library) {
    let (mut info, mut fabric, mut domain) = (null_mut(), null_mut(), null_mut());
    let (mut av, mut cq, mut ep) = (null_mut(), null_mut(), null_mut());
    // SAFETY: each object is checked to be open before its use, and closed before those that it rests on.
    unsafe {
        let hints = library.fi_dupinfo(null());
        (*hints).caps = FI_TAGGED;
        (*(*hints).ep_attr).r#type = FI_EP_RDM;
        (*(*hints).fabric_attr).prov_name = libc::strdup(c"shm".as_ptr());
        assert_eq!(library.fi_getinfo(API_VERSION, null(), null(), 0, hints, &mut info), 0);
        assert_eq!(library.fi_fabric((*info).fabric_attr, &mut fabric, null_mut()), 0);
        assert_eq!(fi_domain(fabric, info, &mut domain, null_mut()), 0);
        assert_eq!(fi_av_open(domain, &mut fi_av_attr::default(), &mut av, null_mut()), 0);
        assert_eq!(fi_cq_open(domain, &mut fi_cq_attr::default(), &mut cq, null_mut()), 0);
        let guard = SignalGuard::save();
        assert_eq!(fi_endpoint(domain, info, &mut ep, null_mut()), 0);
        assert_eq!(fi_ep_bind(ep, av.cast(), 0), 0);
        assert_eq!(fi_ep_bind(ep, cq.cast(), FI_TRANSMIT | FI_RECV), 0);
        assert_eq!(fi_enable(ep), 0);
        drop(guard);
        for object in [ep.cast(), cq.cast(), av.cast(), domain.cast(), fabric.cast()] {
            assert_eq!(fi_close(object), 0);
        }
        library.fi_freeinfo(info);
        library.fi_freeinfo(hints);
    }
}

/// The only test that loads the library into this process.
#[test]
#[ntest::timeout(60_000)]
fn the_library_loads_once_when_asked_and_takes_no_signal() {
    extern "C" fn own(_: libc::c_int) {}
    // SAFETY: the handler does nothing.
    unsafe { libc::signal(libc::SIGABRT, own as *const () as libc::sighandler_t) };
    let before = handlers();
    assert!(!is_mapped());

    let racers = [(); 4].map(|()| thread::spawn(|| load().unwrap_or_else(|error| panic!("{error}"))));
    let libraries = racers.map(|racer| racer.join().unwrap());
    let library = libraries[0];
    assert!(is_mapped() && libraries.iter().all(|other| std::ptr::eq(*other, library)));
    assert_eq!(handlers(), before);

    open_an_endpoint(library);
    assert_eq!(handlers(), before);
    assert_eq!(library.fi_strerror(-FI_ETRUNC), "Truncation error");
    let (major, minor) = library.version();
    println!("loaded libfabric {major}.{minor}");
}

/// Builds a `libfabric.so.1` that has nothing but its version.
fn stand_in(file: &Path, major: u32, minor: u32) {
    let script = file.with_extension("map");
    fs::write(&script, "FABRIC_1.0 { global: fi_version; };").unwrap();
    let source = format!("unsigned fi_version(void) {{ return {major} << 16 | {minor}; }}");
    common::compile(&source, file, &["-shared", "-fPIC", &format!("-Wl,--version-script={}", script.display())]);
}

#[test]
#[ntest::timeout(60_000)]
fn a_library_that_cannot_be_used_is_an_error_that_says_what_to_install() {
    const REASON: &str = "LOADING_FAILS_WITH";
    if let Ok(reason) = env::var(REASON) {
        let error = load().unwrap_err().to_string();
        assert!(error.contains(&reason) && error.contains("install version 1.17 or later"), "{error}");
        return;
    }
    let directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let file = directory.path().join("libfabric.so.1");
    let fails_with = |reason| {
        let mut again = Command::new(env::current_exe().unwrap());
        again.arg("cannot_be_used").env("LD_LIBRARY_PATH", directory.path()).env(REASON, reason);
        let outcome = again.output().unwrap();
        assert!(String::from_utf8_lossy(&outcome.stdout).contains("ok. 1 passed"), "{outcome:?}");
    };
    fs::write(&file, "").unwrap();
    fails_with(file.to_str().unwrap());
    stand_in(&file, 1, 16);
    fails_with("version 1.16 is too old");
    stand_in(&file, 3, 0);
    fails_with("fi_getinfo");
}
