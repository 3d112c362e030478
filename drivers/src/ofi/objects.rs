//! Ownership of libfabric's objects, and its errors.

use std::ffi::{CStr, c_char, c_int};
use std::ptr::{null, null_mut};
use std::{io, mem};

use stratos_libfabric_sys::*;

use super::environment::add_defaults;

pub(super) fn library() -> io::Result<&'static Library> {
    add_defaults();
    without_signals(load).map_err(|error| io::Error::new(io::ErrorKind::NotFound, error))
}

/// Runs calls that may install signal handlers, or start threads that would take the program's signals.
pub(super) fn without_signals<R>(calls: impl FnOnce() -> R) -> R {
    let _handlers = SignalGuard::save();
    // SAFETY: zeros are a valid set, and every pointer is valid for its call.
    let before = unsafe {
        let (mut all, mut before) = (mem::zeroed(), mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_BLOCK, &all, &mut before);
        before
    };
    let result = calls();
    // SAFETY: this is the mask that the thread had.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &before, null_mut()) };
    result
}

/// The error for a code of either sign. Its kind never says that a peer has hung up, or has broken the protocol.
#[cold]
pub(super) fn failure(what: &str, code: c_int) -> io::Error {
    match (code.saturating_abs(), load()) {
        (code @ (libc::EMFILE | libc::ENFILE), _) | (code, Err(_)) => io::Error::from_raw_os_error(code),
        (code, Ok(library)) => io::Error::other(format!("libfabric could not {what}: {}", library.fi_strerror(code))),
    }
}

pub(super) fn check(what: &str, code: c_int) -> io::Result<()> {
    if code == 0 { Ok(()) } else { Err(failure(what, code)) }
}

/// An open object, which is closed when it is dropped.
pub(super) struct Owned<T>(*mut T);

// SAFETY: under `FI_THREAD_DOMAIN` any thread may use an object, one at a time, which the driver's lock sees to.
unsafe impl<T> Send for Owned<T> {}

impl<T> Owned<T> {
    /// # Safety
    /// If `call` gives 0, it has stored an open object.
    pub unsafe fn open(what: &str, call: impl FnOnce(*mut *mut T) -> c_int) -> io::Result<Owned<T>> {
        let mut object = null_mut();
        check(what, call(&mut object)).map(|()| Owned(object))
    }

    pub fn get(&self) -> *mut T {
        self.0
    }

    pub fn fid(&self) -> *mut fid {
        self.0.cast()
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: it is open. Its owner closes first whatever depends on it, so the call is not refused.
        unsafe { fi_close(self.fid()) };
    }
}

/// A description of a way to use a card, or a list of them.
pub(super) struct Info {
    first: *mut fi_info,
    library: &'static Library,
}

// SAFETY: it is plain data, which is changed only through `&mut`.
unsafe impl Send for Info {}
// SAFETY: as above.
unsafe impl Sync for Info {}

impl Info {
    /// All that offers what the driver needs, in libfabric's order.
    pub fn search() -> io::Result<Vec<Info>> {
        let (library, mut first) = (library()?, null_mut());
        let hints = Info::copy_of(library, null())?;
        // SAFETY: new hints have all their parts, and the result is a list that the caller frees.
        let code = unsafe {
            let hints = &mut *hints.first;
            (hints.caps, hints.mode) = (FI_MSG | FI_RMA, FI_CONTEXT | FI_CONTEXT2);
            (*hints.ep_attr).r#type = FI_EP_RDM;
            ((*hints.tx_attr).msg_order, (*hints.rx_attr).msg_order) = (FI_ORDER_SAS, FI_ORDER_SAS);
            let domain = &mut *hints.domain_attr;
            (domain.threading, domain.resource_mgmt) = (FI_THREAD_DOMAIN, FI_RM_ENABLED);
            (domain.control_progress, domain.data_progress) = (FI_PROGRESS_MANUAL, FI_PROGRESS_MANUAL);
            domain.av_type = FI_AV_TABLE;
            domain.mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
            without_signals(|| library.fi_getinfo(API_VERSION, null(), null(), 0, hints, &mut first))
        };
        if code == -FI_ENODATA {
            return Ok(Vec::new());
        }
        let list = check("list its devices", code).map(|()| Info { first, library })?;
        // SAFETY: each entry lasts as long as the list.
        let entries = std::iter::successors(Some(list.get()), |entry| unsafe { entry.next.as_ref() });
        entries.map(|entry| Info::copy_of(library, entry)).collect()
    }

    fn copy_of(library: &'static Library, info: *const fi_info) -> io::Result<Info> {
        // SAFETY: the callers pass null, or an entry that is alive.
        let first = unsafe { library.fi_dupinfo(info) };
        if first.is_null() { Err(io::ErrorKind::OutOfMemory.into()) } else { Ok(Info { first, library }) }
    }

    /// A copy whose endpoints are in a traffic class.
    pub fn in_class(&self, class: u32) -> io::Result<Info> {
        let copy = Info::copy_of(self.library, self.first)?;
        // SAFETY: the copy has all its parts, and is not shared yet.
        unsafe { (*(*copy.first).tx_attr).tclass = class };
        Ok(copy)
    }

    pub fn as_ptr(&self) -> *mut fi_info {
        self.first
    }

    pub fn get(&self) -> &fi_info {
        // SAFETY: it is owned, and not null.
        unsafe { &*self.first }
    }

    pub fn parts(&self) -> (&fi_domain_attr, &fi_ep_attr, &fi_tx_attr) {
        // SAFETY: a result of `fi_getinfo` has all its parts.
        unsafe { (&*self.get().domain_attr, &*self.get().ep_attr, &*self.get().tx_attr) }
    }

    /// The names of its provider and of its domain.
    pub fn names(&self) -> [String; 2] {
        // SAFETY: as in `parts`, and a name is null or a C string.
        unsafe {
            let text = |name: *mut c_char| name.as_ref().map(|name| CStr::from_ptr(name).to_string_lossy().into());
            [(*self.get().fabric_attr).prov_name, self.parts().0.name].map(|name| text(name).unwrap_or_default())
        }
    }

    /// The address that its endpoints listen at, in the provider's format.
    pub fn source(&self) -> &[u8] {
        let info = self.get();
        if info.src_addr.is_null() {
            &[]
        } else {
            // SAFETY: the address has that length.
            unsafe { std::slice::from_raw_parts(info.src_addr.cast(), info.src_addrlen) }
        }
    }
}

impl Drop for Info {
    fn drop(&mut self) {
        // SAFETY: the library allocated it, and nothing else refers to it.
        unsafe { self.library.fi_freeinfo(self.first) };
    }
}
