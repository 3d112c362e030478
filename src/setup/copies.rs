//! Whether `shm` can expect to copy straight between processes. Each link finds out for itself.

use std::{fs, io};

use rustix::process::{DumpableBehavior, PidfdFlags, dumpable_behavior, getpid, pidfd_open};
use rustix::thread::{CapabilitySet, capabilities};

/// What stands in the way of copies between two processes like this one, neither of which started the other.
pub(super) fn obstacle() -> Option<String> {
    if let Err(error) = read_own_memory() {
        return Some(format!("process_vm_readv is refused: {error}"));
    }
    if let Err(error) = pidfd_open(getpid(), PidfdFlags::empty()) {
        return Some(format!("pidfd_open is refused: {error}"));
    }
    let may_trace = capabilities(None).is_ok_and(|sets| sets.effective.contains(CapabilitySet::SYS_PTRACE));
    let scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").ok().and_then(|text| text.trim().parse().ok());
    policy(scope.unwrap_or(0), may_trace, dumpable_behavior() == Ok(DumpableBehavior::Dumpable))
}

fn policy(yama_scope: u8, may_trace: bool, is_dumpable: bool) -> Option<String> {
    match (yama_scope, may_trace, is_dumpable) {
        (3.., ..) | (1.., false, _) => Some(format!("kernel.yama.ptrace_scope is {yama_scope}")),
        (_, false, false) => Some("the process is not dumpable".into()),
        _ => None,
    }
}

fn read_own_memory() -> io::Result<()> {
    let mut bytes = [0_u8; 2];
    let [to, from] = bytes.each_mut().map(|byte| libc::iovec { iov_base: (&raw mut *byte).cast(), iov_len: 1 });
    // SAFETY: each vector is one byte of `bytes`.
    let copied = unsafe { libc::process_vm_readv(libc::getpid(), &to, 1, &from, 1, 0) };
    if copied < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use super::policy;

    #[test]
    #[ntest::timeout(10_000)]
    fn the_right_to_trace_overcomes_all_but_yama_s_last_scope() {
        let allowed =
            |may_trace, is_dumpable| [0, 1, 2, 3].map(|scope| policy(scope, may_trace, is_dumpable).is_none());
        assert_eq!(allowed(false, true), [true, false, false, false]);
        assert_eq!(allowed(false, false), [false; 4]);
        assert_eq!(allowed(true, false), [true, true, true, false]);
    }
}
