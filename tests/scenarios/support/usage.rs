//! What this process holds: memory, descriptors and mappings.

use std::fs;
use std::os::fd::BorrowedFd;

use super::KIB;

#[path = "../../common/heap.rs"]
mod heap;

/// The bytes that are allocated now. Unlike the resident size, this shows a leak of a few bytes.
pub fn heap() -> usize {
    heap::in_use()
}

/// The value of a line of `/proc/self/status`.
pub fn status_field(name: &str) -> String {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).unwrap().trim().into()
}

/// The most bytes that have ever been resident.
pub fn peak_resident() -> usize {
    status_field("VmHWM").trim_end_matches(" kB").parse::<usize>().unwrap() * KIB
}

/// What each descriptor leads to, such as `socket:[1234]`.
pub fn descriptors() -> Vec<String> {
    let targets = fs::read_dir("/proc/self/fd").unwrap().filter_map(|fd| fs::read_link(fd.unwrap().path()).ok());
    targets.map(|target| target.to_string_lossy().into()).collect()
}

pub fn shared_mappings() -> usize {
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    maps.lines().filter(|line| line.split(' ').nth(1).is_some_and(|mode| mode.ends_with('s'))).count()
}

/// The bytes in this process's TCP sockets that their peers' kernels have not acknowledged.
pub fn unacknowledged() -> usize {
    let of_socket = |number: i32| {
        let mut bytes: libc::c_int = 0;
        // SAFETY: the descriptor may have been closed, and then the calls fail. The request writes one `int`.
        unsafe {
            let is_tcp = rustix::net::sockopt::tcp_nodelay(BorrowedFd::borrow_raw(number)).is_ok();
            if is_tcp && libc::ioctl(number, libc::TIOCOUTQ, &mut bytes) == 0 { bytes as usize } else { 0 }
        }
    };
    let names = fs::read_dir("/proc/self/fd").unwrap().map(|entry| entry.unwrap().file_name());
    names.map(|name| of_socket(name.to_str().unwrap().parse().unwrap())).sum()
}
