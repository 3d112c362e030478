//! The secret that makes a session a member.

use std::fmt;

use crate::{Error, Result};

/// The secret that two sessions must share to open a link. It is never sent, and is no part of an address.
///
/// It keeps strangers out. It does not encrypt: whoever can read or alter the network's packets can read or alter the
/// messages.
#[derive(Clone)]
pub struct Key([u8; 32]);

impl Key {
    /// A new key, from the system's random source.
    pub fn random() -> Result<Key> {
        random_bytes().map(Key)
    }

    /// The key that gave these bytes.
    pub fn from_bytes(bytes: [u8; 32]) -> Key {
        Key(bytes)
    }

    /// The key's bytes, to hand to another process by some private way.
    pub fn to_bytes(&self) -> [u8; 32] {
        self.0
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Key(..)")
    }
}

pub(crate) fn random_bytes<const N: usize>() -> Result<[u8; N]> {
    stratos_drivers::random_bytes().map_err(|error| Error::system("read the system's random source", error))
}
