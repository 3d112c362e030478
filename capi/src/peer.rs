//! Peers, which cross by value.

use std::ffi::c_int;

use stratos::Peer;

use crate::cast::number;
use crate::result::{Result, guard_or, invalid};

/// Another endpoint, or this one, as one session knows it. It is a plain value, which needs no freeing.
///
/// All zeros stands for none. That, or a peer of another session, is an error wherever a peer is asked for.
#[repr(C)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct stratos_peer {
    /// Private.
    pub opaque: [u64; 2],
}

/// The high half of the second word in a real peer, which so differs from both none and any.
const MARK: u64 = 0x7065_6572;

impl stratos_peer {
    pub(crate) const NONE: stratos_peer = stratos_peer { opaque: [0; 2] };
    /// `STRATOS_ANY_PEER`, which is in `cbindgen.toml`.
    const ANY: stratos_peer = stratos_peer { opaque: [u64::MAX; 2] };

    /// The session checks that it is one of its own.
    #[inline]
    pub(crate) fn get(self) -> Result<Peer> {
        let [low, high] = self.opaque;
        if high >> 32 == MARK {
            Ok(Peer::from_bits([low as u32, (low >> 32) as u32, high as u32]))
        } else if self == stratos_peer::ANY {
            Err(invalid("STRATOS_ANY_PEER is only for receives and probes"))
        } else {
            Err(invalid("the peer does not come from a session: get it from stratos_session_peer, or a status"))
        }
    }

    #[inline]
    pub(crate) fn filter(self) -> Result<Option<Peer>> {
        if self == stratos_peer::ANY { Ok(None) } else { self.get().map(Some) }
    }
}

impl From<Peer> for stratos_peer {
    #[inline]
    fn from(peer: Peer) -> stratos_peer {
        let [first, second, third] = peer.to_bits().map(u64::from);
        stratos_peer { opaque: [first | second << 32, third | MARK << 32] }
    }
}

/// Gives a peer's rank, or -1 if it is not of its session's job or is no peer.
#[unsafe(no_mangle)]
pub extern "C" fn stratos_peer_rank(peer: stratos_peer) -> c_int {
    guard_or(-1, || Ok(number(peer.get()?.rank())))
}

/// Gives whether two values are the same peer of the same session.
#[unsafe(no_mangle)]
pub extern "C" fn stratos_peer_equal(one: stratos_peer, other: stratos_peer) -> bool {
    one == other
}
