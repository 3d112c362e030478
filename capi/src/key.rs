//! The secret that makes a session a member.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use stratos::Key;

use crate::cast::{self, given};
use crate::result::{guard, stratos_result};

/// The secret that two sessions must share to open a link. It keeps strangers out, but does not encrypt.
#[repr(C)]
pub struct stratos_key {
    /// To be handed to the other process by some private way.
    pub bytes: [u8; 32],
}

/// Makes a new key, from the system's random source.
#[unsafe(no_mangle)]
pub extern "C" fn stratos_key_random(key: Option<&mut MaybeUninit<stratos_key>>) -> stratos_result {
    guard(|| {
        given(key, "key")?.write(stratos_key { bytes: Key::random()?.to_bytes() });
        Ok(())
    })
}

/// Reads a key from a file of 64 hex digits. A session does so by itself with the file that STRATOS_KEY_FILE names.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stratos_key_load(
    path: *const c_char,
    key: Option<&mut MaybeUninit<stratos_key>>,
) -> stratos_result {
    guard(|| {
        // SAFETY: the header's rules.
        let (path, key) = (unsafe { cast::path(path, "path") }?, given(key, "key")?);
        key.write(stratos_key { bytes: Key::load(path)?.to_bytes() });
        Ok(())
    })
}

/// Writes a key to a new file of that kind, which only its owner can read. A file that exists is an error.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stratos_key_save(key: Option<&stratos_key>, path: *const c_char) -> stratos_result {
    // SAFETY: the header's rules.
    guard(|| Ok(Key::from_bytes(given(key, "key")?.bytes).save(unsafe { cast::path(path, "path") }?)?))
}
