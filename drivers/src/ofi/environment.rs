//! Settings that libfabric takes from the environment alone. The user's own values come first.

use std::ffi::{CStr, CString, c_char};
use std::sync::Once;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::{env, ptr};

const DEFAULTS: [&CStr; 2] = [
    // As a connection of `verbs;ofi_rxm` ends, it posts a receive to it after it has freed it, unless the connections
    // share their receives: https://github.com/ofiwg/libfabric/issues/11828.
    c"FI_OFI_RXM_USE_SRX=1",
    // Buffers of 16 KiB for each endpoint. Trades memory, of which the usual 4,096 take 70 MB, against waits in a
    // burst.
    c"FI_OFI_RXM_MSG_RX_SIZE=512",
];

unsafe extern "C" {
    static environ: AtomicPtr<*const c_char>;
}

/// Adds the defaults to the environment, once.
///
/// `setenv` may free the list that another thread is reading. This puts a longer one in its place, and frees nothing.
pub(super) fn add_defaults() {
    static ADDED: Once = Once::new();
    ADDED.call_once(|| {
        let name = |entry: &'static CStr| entry.to_str().ok()?.split('=').next();
        let missing = DEFAULTS.into_iter().filter(|entry| name(entry).and_then(env::var_os).is_none());
        // This library may be unloaded.
        let copies = missing.map(|entry| CString::from(entry).into_raw().cast_const());
        // SAFETY: the list is null, or ends with a null. A thread that changed it now would upset any `getenv`.
        unsafe {
            let old = environ.load(Ordering::Acquire);
            let entries = (0..).map_while(|index| (!old.is_null()).then(|| *old.add(index)).filter(|it| !it.is_null()));
            let new = Vec::from_iter(entries.chain(copies).chain([ptr::null()]));
            environ.store(new.leak().as_mut_ptr(), Ordering::Release);
        }
    });
}
