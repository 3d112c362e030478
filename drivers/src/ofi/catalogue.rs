//! The providers that libfabric was built with.

use std::ffi::CStr;
use std::io;
use std::ptr::{null, null_mut};

use stratos_libfabric_sys::{API_VERSION, FI_PROV_ATTR_ONLY};

use super::objects::{check, library, without_signals};

/// Loads libfabric, and names its providers, whether or not they have a device here. Layers and hooks are among them.
pub fn providers() -> io::Result<Vec<String>> {
    let (library, mut first) = (library()?, null_mut());
    // SAFETY: with this flag the call needs no other input.
    let list = || unsafe { library.fi_getinfo(API_VERSION, null(), null(), FI_PROV_ATTR_ONLY, null(), &mut first) };
    check("list its providers", without_signals(list))?;
    // SAFETY: each entry has a fabric's attributes, in which the name is null or a C string. They are copied before
    // the list is freed.
    unsafe {
        let entries = std::iter::successors(first.as_ref(), |entry| entry.next.as_ref());
        let names = entries.map(|entry| (*entry.fabric_attr).prov_name).filter(|name| !name.is_null());
        let names = names.map(|name| CStr::from_ptr(name).to_string_lossy().into()).collect();
        library.fi_freeinfo(first);
        Ok(names)
    }
}
