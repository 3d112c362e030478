//! Transfers: their descriptions, their tables and their completions.

use std::ffi::{c_int, c_void};

use libc::iovec;

use crate::declare::{Spare, Unused, structs, zero_by_default};
use crate::fid_ep;

structs! {
    /// What an operation lends to the provider until it completes.
    struct fi_context2 {
        pub internal: [*mut c_void; 8],
    }

    struct fi_cq_tagged_entry {
        pub op_context: *mut c_void,
        pub flags: u64,
        pub len: usize,
        pub buf: *mut c_void,
        pub data: u64,
        pub tag: u64,
    }

    struct fi_cq_err_entry {
        pub op_context: *mut c_void,
        pub flags: u64,
        pub len: usize,
        pub buf: *mut c_void,
        pub data: u64,
        pub tag: u64,
        pub olen: usize,
        pub err: c_int,
        pub prov_errno: c_int,
        pub err_data: *mut c_void,
        pub err_data_size: usize,
        spare: Spare,
    }

    struct fi_msg {
        pub msg_iov: *const iovec,
        pub desc: *mut *mut c_void,
        pub iov_count: usize,
        pub addr: u64,
        pub context: *mut c_void,
        pub data: u64,
    }

    struct fi_ops_msg {
        pub size: usize,
        pub recv: unsafe extern "C" fn(*mut fid_ep, *mut c_void, usize, *mut c_void, u64, *mut c_void) -> isize,
        recvv: Unused,
        pub recvmsg: unsafe extern "C" fn(*mut fid_ep, *const fi_msg, u64) -> isize,
        pub send: unsafe extern "C" fn(*mut fid_ep, *const c_void, usize, *mut c_void, u64, *mut c_void) -> isize,
        sendv: Unused,
        pub sendmsg: unsafe extern "C" fn(*mut fid_ep, *const fi_msg, u64) -> isize,
        pub inject: unsafe extern "C" fn(*mut fid_ep, *const c_void, usize, u64) -> isize,
    }

    struct fi_msg_tagged {
        pub msg_iov: *const iovec,
        pub desc: *mut *mut c_void,
        pub iov_count: usize,
        pub addr: u64,
        pub tag: u64,
        pub ignore: u64,
        pub context: *mut c_void,
        pub data: u64,
    }

    struct fi_ops_tagged {
        pub size: usize,
        pub recv: unsafe extern "C" fn(
            *mut fid_ep, *mut c_void, usize, *mut c_void, u64, u64, u64, *mut c_void,
        ) -> isize,
        recvv: Unused,
        pub recvmsg: unsafe extern "C" fn(*mut fid_ep, *const fi_msg_tagged, u64) -> isize,
        pub send: unsafe extern "C" fn(*mut fid_ep, *const c_void, usize, *mut c_void, u64, u64, *mut c_void) -> isize,
        sendv: Unused,
        pub sendmsg: unsafe extern "C" fn(*mut fid_ep, *const fi_msg_tagged, u64) -> isize,
        pub inject: unsafe extern "C" fn(*mut fid_ep, *const c_void, usize, u64, u64) -> isize,
    }

    struct fi_rma_iov {
        pub addr: u64,
        pub len: usize,
        pub key: u64,
    }

    struct fi_msg_rma {
        pub msg_iov: *const iovec,
        pub desc: *mut *mut c_void,
        pub iov_count: usize,
        pub addr: u64,
        pub rma_iov: *const fi_rma_iov,
        pub rma_iov_count: usize,
        pub context: *mut c_void,
        pub data: u64,
    }

    struct fi_ops_rma {
        pub size: usize,
        pub read: unsafe extern "C" fn(
            *mut fid_ep, *mut c_void, usize, *mut c_void, u64, u64, u64, *mut c_void,
        ) -> isize,
        readv: Unused,
        pub readmsg: unsafe extern "C" fn(*mut fid_ep, *const fi_msg_rma, u64) -> isize,
        pub write: unsafe extern "C" fn(
            *mut fid_ep, *const c_void, usize, *mut c_void, u64, u64, u64, *mut c_void,
        ) -> isize,
        writev: Unused,
        pub writemsg: unsafe extern "C" fn(*mut fid_ep, *const fi_msg_rma, u64) -> isize,
    }
}

zero_by_default!(fi_context2, fi_cq_tagged_entry, fi_cq_err_entry, fi_msg, fi_msg_tagged, fi_msg_rma);
