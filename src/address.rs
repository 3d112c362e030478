//! A session's printable address.

use std::fmt;
use std::str::FromStr;

use stratos_drivers::Driver;

use crate::Error;
use crate::protocol::handshake::SessionId;

const SCHEME: &str = "stratos:";

/// Far more than any session prints.
const MAX_LEN: usize = 4096;

/// Where a session can be reached. It is one word with no secret in it, made by `to_string` and read by `parse`.
///
/// It names one session: a process that restarts has a new address.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    pub(crate) id: SessionId,
    /// Each driver's name, and its own address.
    parts: Vec<(String, String)>,
}

impl Address {
    pub(crate) fn new(id: SessionId, drivers: &[Box<dyn Driver>]) -> Address {
        Address { id, parts: drivers.iter().map(|driver| (driver.name().into(), driver.address())).collect() }
    }

    pub(crate) fn part(&self, driver: &str) -> Option<&str> {
        self.parts.iter().find(|(name, _)| name == driver).map(|(_, part)| part.as_str())
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{SCHEME}{}", hex::encode(self.id))?;
        self.parts.iter().try_for_each(|(name, part)| write!(f, "/{name}:{part}"))
    }
}

impl FromStr for Address {
    type Err = Error;

    /// White space around the address, such as the end of a line, is ignored.
    fn from_str(text: &str) -> Result<Address, Error> {
        let wrong = |why| Error::invalid(format!("not the address of a Stratos session: {why}"));
        let text = text.trim_start_matches('\u{feff}').trim();
        if text.len() > MAX_LEN || !text.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(wrong("an address is one word of at most 4096 ASCII characters"));
        }
        let mut fields =
            text.strip_prefix(SCHEME).ok_or_else(|| wrong("it does not start with `stratos:`"))?.split('/');
        let mut id = SessionId::default();
        hex::decode_to_slice(fields.next().unwrap_or_default(), &mut id).map_err(|_| wrong("its id is damaged"))?;
        let parts = fields.map(|field| field.split_once(':').map(|(name, part)| (name.into(), part.into())));
        let parts = parts.collect::<Option<Vec<_>>>().filter(|parts| !parts.is_empty());
        Ok(Address { id, parts: parts.ok_or_else(|| wrong("it is cut short"))? })
    }
}
