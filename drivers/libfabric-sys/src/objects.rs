//! The objects that a driver opens, and their tables. A table is declared up to the last entry that is called.

use std::ffi::{c_char, c_int, c_uint, c_void};

use crate::declare::{Spare, Unused, structs, zero_by_default};
use crate::{fi_cq_err_entry, fi_info, fi_ops_msg, fi_ops_rma, fi_ops_tagged};

pub type fi_addr_t = u64;

structs! {
    /// The head of every object, so a pointer to any of them casts to a pointer to this.
    struct fid {
        pub fclass: usize,
        pub context: *mut c_void,
        pub ops: *mut fi_ops,
    }

    struct fi_ops {
        pub size: usize,
        pub close: unsafe extern "C" fn(*mut fid) -> c_int,
        pub bind: unsafe extern "C" fn(*mut fid, *mut fid, u64) -> c_int,
        pub control: unsafe extern "C" fn(*mut fid, c_int, *mut c_void) -> c_int,
    }

    struct fid_fabric {
        pub fid: fid,
        pub ops: *mut fi_ops_fabric,
        pub api_version: u32,
    }

    struct fi_ops_fabric {
        pub size: usize,
        pub domain: unsafe extern "C" fn(*mut fid_fabric, *mut fi_info, *mut *mut fid_domain, *mut c_void) -> c_int,
        passive_ep: Unused,
        eq_open: Unused,
        wait_open: Unused,
        pub trywait: Option<unsafe extern "C" fn(*mut fid_fabric, *mut *mut fid, c_int) -> c_int>,
    }

    struct fid_domain {
        pub fid: fid,
        pub ops: *mut fi_ops_domain,
        pub mr: *mut fi_ops_mr,
    }

    struct fi_ops_domain {
        pub size: usize,
        pub av_open: unsafe extern "C" fn(*mut fid_domain, *mut fi_av_attr, *mut *mut fid_av, *mut c_void) -> c_int,
        pub cq_open: unsafe extern "C" fn(*mut fid_domain, *mut fi_cq_attr, *mut *mut fid_cq, *mut c_void) -> c_int,
        pub endpoint: unsafe extern "C" fn(*mut fid_domain, *mut fi_info, *mut *mut fid_ep, *mut c_void) -> c_int,
    }

    struct fid_mr {
        pub fid: fid,
        pub mem_desc: *mut c_void,
        pub key: u64,
    }

    struct fi_ops_mr {
        pub size: usize,
        pub reg: unsafe extern "C" fn(
            *mut fid, *const c_void, usize, u64, u64, u64, u64, *mut *mut fid_mr, *mut c_void,
        ) -> c_int,
    }

    struct fid_av {
        pub fid: fid,
        pub ops: *mut fi_ops_av,
    }

    struct fi_av_attr {
        pub r#type: c_uint,
        pub rx_ctx_bits: c_int,
        pub count: usize,
        pub ep_per_node: usize,
        pub name: *const c_char,
        pub map_addr: *mut c_void,
        pub flags: u64,
        spare: Spare,
    }

    struct fi_ops_av {
        pub size: usize,
        pub insert: unsafe extern "C" fn(*mut fid_av, *const c_void, usize, *mut u64, u64, *mut c_void) -> c_int,
        insertsvc: Unused,
        insertsym: Unused,
        pub remove: unsafe extern "C" fn(*mut fid_av, *mut u64, usize, u64) -> c_int,
    }

    struct fid_cq {
        pub fid: fid,
        pub ops: *mut fi_ops_cq,
    }

    struct fi_cq_attr {
        pub size: usize,
        pub flags: u64,
        pub format: c_uint,
        pub wait_obj: c_uint,
        pub signaling_vector: c_int,
        pub wait_cond: c_uint,
        wait_set: Unused,
        spare: Spare,
    }

    struct fi_ops_cq {
        pub size: usize,
        pub read: unsafe extern "C" fn(*mut fid_cq, *mut c_void, usize) -> isize,
        readfrom: Unused,
        pub readerr: unsafe extern "C" fn(*mut fid_cq, *mut fi_cq_err_entry, u64) -> isize,
    }

    struct fid_ep {
        pub fid: fid,
        pub ops: *mut fi_ops_ep,
        pub cm: *mut fi_ops_cm,
        pub msg: *mut fi_ops_msg,
        pub rma: *mut fi_ops_rma,
        pub tagged: *mut fi_ops_tagged,
        atomic: Unused,
        collective: Unused,
    }

    struct fi_ops_ep {
        pub size: usize,
        pub cancel: unsafe extern "C" fn(*mut fid, *mut c_void) -> isize,
    }

    struct fi_ops_cm {
        pub size: usize,
        setname: Unused,
        pub getname: unsafe extern "C" fn(*mut fid, *mut c_void, *mut usize) -> c_int,
    }
}

zero_by_default!(fi_av_attr, fi_cq_attr);
