//! The calls that C's headers define inline, each through a table of its first argument.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use crate::*;

/// Defines calls that pass their arguments, unchanged, to `object->table->entry`.
macro_rules! forward {
    ($($table:ident.$entry:ident: fn $name:ident($object:ident: $class:ty $(, $arg:ident: $type:ty)* $(,)?)
        -> $result:ty;)*) => {$(
        #[inline]
        pub unsafe fn $name($object: $class $(, $arg: $type)*) -> $result {
            // SAFETY: an open object has its tables, and the caller keeps the contract of the call.
            unsafe { ((*(*$object).$table).$entry)($object $(, $arg)*) }
        }
    )*};
}

forward! {
    ops.close: fn fi_close(fid: *mut fid) -> c_int;
    ops.control: fn fi_control(fid: *mut fid, command: c_int, arg: *mut c_void) -> c_int;
    ops.domain: fn fi_domain(
        fabric: *mut fid_fabric, info: *mut fi_info, domain: *mut *mut fid_domain, context: *mut c_void,
    ) -> c_int;
    ops.av_open: fn fi_av_open(
        domain: *mut fid_domain, attr: *mut fi_av_attr, av: *mut *mut fid_av, context: *mut c_void,
    ) -> c_int;
    ops.cq_open: fn fi_cq_open(
        domain: *mut fid_domain, attr: *mut fi_cq_attr, cq: *mut *mut fid_cq, context: *mut c_void,
    ) -> c_int;
    ops.endpoint: fn fi_endpoint(
        domain: *mut fid_domain, info: *mut fi_info, ep: *mut *mut fid_ep, context: *mut c_void,
    ) -> c_int;
    ops.insert: fn fi_av_insert(
        av: *mut fid_av, addr: *const c_void, count: usize, fi_addr: *mut fi_addr_t, flags: u64, context: *mut c_void,
    ) -> c_int;
    ops.remove: fn fi_av_remove(av: *mut fid_av, fi_addr: *mut fi_addr_t, count: usize, flags: u64) -> c_int;
    ops.read: fn fi_cq_read(cq: *mut fid_cq, buf: *mut c_void, count: usize) -> isize;
    ops.readerr: fn fi_cq_readerr(cq: *mut fid_cq, buf: *mut fi_cq_err_entry, flags: u64) -> isize;
    msg.recv: fn fi_recv(
        ep: *mut fid_ep, buf: *mut c_void, len: usize, desc: *mut c_void, src: fi_addr_t, context: *mut c_void,
    ) -> isize;
    msg.recvmsg: fn fi_recvmsg(ep: *mut fid_ep, msg: *const fi_msg, flags: u64) -> isize;
    msg.send: fn fi_send(
        ep: *mut fid_ep, buf: *const c_void, len: usize, desc: *mut c_void, dest: fi_addr_t, context: *mut c_void,
    ) -> isize;
    msg.sendmsg: fn fi_sendmsg(ep: *mut fid_ep, msg: *const fi_msg, flags: u64) -> isize;
    msg.inject: fn fi_inject(ep: *mut fid_ep, buf: *const c_void, len: usize, dest: fi_addr_t) -> isize;
    tagged.recv: fn fi_trecv(
        ep: *mut fid_ep, buf: *mut c_void, len: usize, desc: *mut c_void, src: fi_addr_t, tag: u64, ignore: u64,
        context: *mut c_void,
    ) -> isize;
    tagged.recvmsg: fn fi_trecvmsg(ep: *mut fid_ep, msg: *const fi_msg_tagged, flags: u64) -> isize;
    tagged.send: fn fi_tsend(
        ep: *mut fid_ep, buf: *const c_void, len: usize, desc: *mut c_void, dest: fi_addr_t, tag: u64,
        context: *mut c_void,
    ) -> isize;
    tagged.sendmsg: fn fi_tsendmsg(ep: *mut fid_ep, msg: *const fi_msg_tagged, flags: u64) -> isize;
    tagged.inject: fn fi_tinject(ep: *mut fid_ep, buf: *const c_void, len: usize, dest: fi_addr_t, tag: u64) -> isize;
    rma.read: fn fi_read(
        ep: *mut fid_ep, buf: *mut c_void, len: usize, desc: *mut c_void, src: fi_addr_t, addr: u64, key: u64,
        context: *mut c_void,
    ) -> isize;
    rma.readmsg: fn fi_readmsg(ep: *mut fid_ep, msg: *const fi_msg_rma, flags: u64) -> isize;
    rma.write: fn fi_write(
        ep: *mut fid_ep, buf: *const c_void, len: usize, desc: *mut c_void, dest: fi_addr_t, addr: u64, key: u64,
        context: *mut c_void,
    ) -> isize;
    rma.writemsg: fn fi_writemsg(ep: *mut fid_ep, msg: *const fi_msg_rma, flags: u64) -> isize;
}

/// Returns `-FI_ENOSYS` where the provider has left the entry null.
#[inline]
pub unsafe fn fi_trywait(fabric: *mut fid_fabric, fids: *mut *mut fid, count: c_int) -> c_int {
    // SAFETY: the object is open, and the caller keeps the contract of the call.
    unsafe { (*(*fabric).ops).trywait.map_or(-FI_ENOSYS, |trywait| trywait(fabric, fids, count)) }
}

#[inline]
pub unsafe fn fi_ep_bind(ep: *mut fid_ep, bfid: *mut fid, flags: u64) -> c_int {
    // SAFETY: the object is open, and the caller keeps the contract of the call.
    unsafe { ((*(*ep).fid.ops).bind)(ep.cast(), bfid, flags) }
}

#[inline]
pub unsafe fn fi_enable(ep: *mut fid_ep) -> c_int {
    // SAFETY: the object is open, and the caller keeps the contract of the call.
    unsafe { fi_control(ep.cast(), FI_ENABLE, null_mut()) }
}

#[inline]
pub unsafe fn fi_getname(ep: *mut fid, addr: *mut c_void, addrlen: *mut usize) -> c_int {
    // SAFETY: the object is open, and the caller keeps the contract of the call.
    unsafe { ((*(*ep.cast::<fid_ep>()).cm).getname)(ep, addr, addrlen) }
}

#[inline]
pub unsafe fn fi_cancel(ep: *mut fid, context: *mut c_void) -> isize {
    // SAFETY: the object is open, and the caller keeps the contract of the call.
    unsafe { ((*(*ep.cast::<fid_ep>()).ops).cancel)(ep, context) }
}

#[inline]
pub unsafe fn fi_mr_reg(
    domain: *mut fid_domain,
    buf: *const c_void,
    len: usize,
    access: u64,
    offset: u64,
    requested_key: u64,
    flags: u64,
    mr: *mut *mut fid_mr,
    context: *mut c_void,
) -> c_int {
    // SAFETY: the object is open, and the caller keeps the contract of the call.
    unsafe { ((*(*domain).mr).reg)(domain.cast(), buf, len, access, offset, requested_key, flags, mr, context) }
}

#[inline]
pub unsafe fn fi_mr_bind(mr: *mut fid_mr, bfid: *mut fid, flags: u64) -> c_int {
    // SAFETY: the object is open, and the caller keeps the contract of the call.
    unsafe { ((*(*mr).fid.ops).bind)(mr.cast(), bfid, flags) }
}

#[inline]
pub unsafe fn fi_mr_enable(mr: *mut fid_mr) -> c_int {
    // SAFETY: the object is open, and the caller keeps the contract of the call.
    unsafe { fi_control(mr.cast(), FI_ENABLE, null_mut()) }
}

#[inline]
pub unsafe fn fi_mr_key(mr: *mut fid_mr) -> u64 {
    // SAFETY: the object is open, and the caller keeps the contract of the call.
    unsafe { (*mr).key }
}

#[inline]
pub unsafe fn fi_mr_desc(mr: *mut fid_mr) -> *mut c_void {
    // SAFETY: the object is open, and the caller keeps the contract of the call.
    unsafe { (*mr).mem_desc }
}
