//! Flags, modes, members of enums and error codes.

use std::ffi::{c_int, c_uint};

crate::declare::constants! {
    // Capabilities, which are also the flags of completions and the rights to a region.
    const FI_MSG: u64 = 1 << 1;
    const FI_RMA: u64 = 1 << 2;
    const FI_TAGGED: u64 = 1 << 3;
    const FI_READ: u64 = 1 << 8;
    const FI_WRITE: u64 = 1 << 9;
    const FI_RECV: u64 = 1 << 10;
    const FI_SEND: u64 = 1 << 11;
    const FI_TRANSMIT: u64 = FI_SEND;
    const FI_REMOTE_READ: u64 = 1 << 12;
    const FI_REMOTE_WRITE: u64 = 1 << 13;
    const FI_MULTI_RECV: u64 = 1 << 16;
    const FI_LOCAL_COMM: u64 = 1 << 51;
    const FI_REMOTE_COMM: u64 = 1 << 52;
    const FI_SOURCE: u64 = 1 << 57;
    const FI_DIRECTED_RECV: u64 = 1 << 59;

    // Flags of operations and calls.
    const FI_REMOTE_CQ_DATA: u64 = 1 << 17;
    const FI_MORE: u64 = 1 << 18;
    const FI_PEEK: u64 = 1 << 19;
    const FI_COMPLETION: u64 = 1 << 24;
    const FI_INJECT: u64 = 1 << 25;
    const FI_INJECT_COMPLETE: u64 = 1 << 26;
    const FI_TRANSMIT_COMPLETE: u64 = 1 << 27;
    const FI_DELIVERY_COMPLETE: u64 = 1 << 28;
    const FI_PROV_ATTR_ONLY: u64 = 1 << 54;
    const FI_DISCARD: u64 = 1 << 58;
    const FI_CLAIM: u64 = 1 << 59;
    const FI_SELECTIVE_COMPLETION: u64 = 1 << 59;

    // Modes.
    const FI_CONTEXT2: u64 = 1 << 52;
    const FI_CONTEXT: u64 = 1 << 59;

    // Orders.
    const FI_ORDER_SAW: u64 = 1 << 7;
    const FI_ORDER_SAS: u64 = 1 << 8;

    // Modes of registration.
    const FI_MR_LOCAL: c_int = 1 << 2;
    const FI_MR_VIRT_ADDR: c_int = 1 << 4;
    const FI_MR_ALLOCATED: c_int = 1 << 5;
    const FI_MR_PROV_KEY: c_int = 1 << 6;
    const FI_MR_ENDPOINT: c_int = 1 << 9;

    // Addresses and keys.
    const FI_ADDR_UNSPEC: u64 = u64::MAX;
    const FI_ADDR_NOTAVAIL: u64 = u64::MAX;
    const FI_KEY_NOTAVAIL: u64 = u64::MAX;

    // Formats of addresses.
    const FI_FORMAT_UNSPEC: u32 = 0;
    const FI_SOCKADDR: u32 = 1;
    const FI_SOCKADDR_IN: u32 = 2;
    const FI_SOCKADDR_IN6: u32 = 3;
    const FI_SOCKADDR_IB: u32 = 4;
    const FI_ADDR_STR: u32 = 9;

    // Traffic classes.
    const FI_TC_UNSPEC: u32 = 0;
    const FI_TC_BEST_EFFORT: u32 = 0x200;
    const FI_TC_LOW_LATENCY: u32 = 0x201;
    const FI_TC_BULK_DATA: u32 = 0x203;

    // Members of enums.
    const FI_EP_RDM: c_uint = 3;
    const FI_AV_TABLE: c_uint = 2;
    const FI_PROGRESS_AUTO: c_uint = 1;
    const FI_PROGRESS_MANUAL: c_uint = 2;
    const FI_THREAD_SAFE: c_uint = 1;
    const FI_THREAD_DOMAIN: c_uint = 3;
    const FI_RM_ENABLED: c_uint = 2;
    const FI_WAIT_NONE: c_uint = 0;
    const FI_WAIT_FD: c_uint = 3;
    const FI_CQ_FORMAT_TAGGED: c_uint = 4;
    const FI_BUS_PCI: c_uint = 1;
    const FI_LINK_DOWN: c_uint = 1;

    // Commands of `fi_control`.
    const FI_GETWAIT: c_int = 5;
    const FI_ENABLE: c_int = 6;

    // Errors, which calls return negated. Those under 256 are the system's.
    const FI_EINTR: c_int = libc::EINTR;
    const FI_EAGAIN: c_int = libc::EAGAIN;
    const FI_ENOMEM: c_int = libc::ENOMEM;
    const FI_EINVAL: c_int = libc::EINVAL;
    const FI_ENOSYS: c_int = libc::ENOSYS;
    const FI_ENOMSG: c_int = libc::ENOMSG;
    const FI_ENODATA: c_int = libc::ENODATA;
    const FI_ECANCELED: c_int = libc::ECANCELED;
    const FI_ETOOSMALL: c_int = 257;
    const FI_EAVAIL: c_int = 259;
    const FI_ETRUNC: c_int = 265;
    const FI_ENOKEY: c_int = 266;
}
