//! Who a message is from, and how a receive chooses one.

use std::fmt;

/// Another endpoint, or this one, as one session knows it. A restarted process is a new peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Peer {
    /// Tells the peers of different sessions apart.
    pub(crate) session: u32,
    pub(crate) index: u32,
    /// Its rank, or `OUTSIDER` and its serial number.
    pub(crate) rank: u32,
}

impl Peer {
    pub(crate) const OUTSIDER: u32 = 1 << 31;

    /// Counts the peers from outside the job, from 1, as the session has met them.
    pub(crate) fn serial(self) -> Option<u32> {
        self.rank.checked_sub(Peer::OUTSIDER)
    }

    /// Its rank, if it belongs to the same job as the session.
    #[inline]
    pub fn rank(self) -> Option<usize> {
        (self.rank < Peer::OUTSIDER).then_some(self.rank as usize)
    }

    /// The peer as plain numbers, for a wrapper to keep. They mean nothing to another session.
    #[inline]
    pub fn to_bits(self) -> [u32; 3] {
        [self.session, self.index, self.rank]
    }

    /// The peer that gave these bits. A call refuses one that its session does not know.
    #[inline]
    pub fn from_bits([session, index, rank]: [u32; 3]) -> Peer {
        Peer { session, index, rank }
    }
}

impl fmt::Display for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.serial() {
            None => write!(f, "rank {}", self.rank),
            Some(serial) => write!(f, "peer {serial}"),
        }
    }
}

/// Stands for any peer, or any tag, in a receive or a probe.
#[derive(Clone, Copy, Debug)]
pub struct Any;

/// Whose messages a receive takes: made from a [`Peer`], from [`Any`], or from an `Option<Peer>`.
#[derive(Clone, Copy, Debug)]
pub struct PeerFilter(pub(crate) Option<Peer>);

/// Which tags a receive takes: made from a `u64`, from [`Any`], or from an `Option<u64>`.
#[derive(Clone, Copy, Debug)]
pub struct TagFilter(pub(crate) Option<u64>);

macro_rules! filter_of {
    ($filter:ident, $value:ty) => {
        impl From<$value> for $filter {
            #[inline]
            fn from(value: $value) -> $filter {
                $filter(Some(value))
            }
        }

        impl From<Option<$value>> for $filter {
            #[inline]
            fn from(value: Option<$value>) -> $filter {
                $filter(value)
            }
        }

        impl From<Any> for $filter {
            #[inline]
            fn from(_: Any) -> $filter {
                $filter(None)
            }
        }
    };
}

filter_of!(PeerFilter, Peer);
filter_of!(TagFilter, u64);

/// A message's envelope: its peer, its tag and its length.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status {
    pub(crate) peer: Peer,
    pub(crate) tag: u64,
    pub(crate) len: usize,
}

impl Status {
    /// The peer that the message came from, or that it was sent to.
    pub fn peer(&self) -> Peer {
        self.peer
    }

    /// The message's tag.
    pub fn tag(&self) -> u64 {
        self.tag
    }

    /// The message's length in bytes.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether the message has no bytes.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }
}
