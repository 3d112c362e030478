//! The secret that makes a session a member.

use std::fmt;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use crate::{Error, Result};

/// A file that is longer holds something else.
const LONGEST_FILE: u64 = 4096;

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

    /// Reads a file of 64 hexadecimal digits, as [`save`](Key::save) or `openssl rand -hex 32` writes.
    ///
    /// Their case, white space and a byte-order mark do not matter. An error shows nothing of what the file holds.
    pub fn load(path: impl AsRef<Path>) -> Result<Key> {
        let (path, mut bytes) = (path.as_ref(), Vec::new());
        let read = File::open(path).and_then(|file| file.take(LONGEST_FILE + 1).read_to_end(&mut bytes));
        read.map_err(|error| Error::io(format!("read the key file {path:?}"), error))?;
        Key::parse(&bytes).map_err(|problem| {
            let remedy = "it must hold 64 hexadecimal digits, as from `openssl rand -hex 32`";
            Error::invalid(format!("the key file {path:?} {problem}; {remedy}"))
        })
    }

    pub(crate) fn parse(bytes: &[u8]) -> Result<Key, String> {
        if bytes.len() as u64 > LONGEST_FILE {
            return Err(format!("is longer than {LONGEST_FILE} bytes"));
        }
        let text = str::from_utf8(bytes).ok().filter(|text| !text.contains('\0')).ok_or("is not text in UTF-8")?;
        let (digits, mut key): (String, _) =
            (text.trim_start_matches('\u{feff}').split_whitespace().collect(), [0; 32]);
        if !digits.bytes().all(|digit| digit.is_ascii_hexdigit()) {
            return Err("has something besides digits".into());
        }
        hex::decode_to_slice(&digits, &mut key).map_err(|_| format!("has {} digits", digits.len()))?;
        Ok(Key(key))
    }

    /// Writes the key to a new file, which appears whole and only its owner can read.
    ///
    /// A file that exists is an error, and is left alone.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let (path, text) = (path.as_ref(), hex::encode(self.0) + "\n");
        let draft = path.with_file_name(format!(".key-{}", hex::encode(random_bytes::<8>()?)));
        let file = File::options().write(true).create_new(true).mode(0o600).open(&draft);
        let saved =
            file.and_then(|mut file| file.write_all(text.as_bytes())).and_then(|()| fs::hard_link(&draft, path));
        // It is not there if it could not be made.
        let _ = fs::remove_file(&draft);
        saved.map_err(|error| Error::io(format!("write the key file {path:?}"), error))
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
