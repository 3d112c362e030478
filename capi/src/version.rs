//! The library's version. The test that writes the header adds the macros that have the header's.

use std::ffi::c_char;

/// Gives the version of the library that is running, such as "0.1.0". STRATOS_VERSION is that of this header.
#[unsafe(no_mangle)]
pub extern "C" fn stratos_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
