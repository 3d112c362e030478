//! The secret that makes a session a member.

use std::mem::MaybeUninit;

use stratos::Key;

use crate::cast::given;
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
