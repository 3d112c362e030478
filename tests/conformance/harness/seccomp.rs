//! Takes `process_vm_readv` and `process_vm_writev` away from every thread of this process.

use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

/// The calls fail from now on.
pub fn refuse_copies() {
    filter_copies(SeccompAction::Errno(libc::EPERM as u32));
    // SAFETY: both lists are empty. Without the filter this succeeds.
    let copied = unsafe { libc::process_vm_readv(libc::getpid(), std::ptr::null(), 0, std::ptr::null(), 0, 0) };
    assert_eq!(copied, -1, "the filter has no effect");
}

/// The calls kill the process from now on.
pub fn forbid_copies() {
    filter_copies(SeccompAction::KillProcess);
}

fn filter_copies(action: SeccompAction) {
    let calls = [libc::SYS_process_vm_readv, libc::SYS_process_vm_writev].map(|call| (call, Vec::new()));
    let architecture = std::env::consts::ARCH.try_into().unwrap();
    let filter = SeccompFilter::new(calls.into(), SeccompAction::Allow, action, architecture).unwrap();
    seccompiler::apply_filter_all_threads(&BpfProgram::try_from(filter).unwrap()).unwrap();
}
