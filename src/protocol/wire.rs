//! The records that frames carry. `docs/wire-format.md` describes them; any change here needs a new [`VERSION`].
//!
//! A frame's head is a series of records: a byte for the kind, then the fields, little-endian and unpadded.

use bytemuck::{Pod, Zeroable};
use stratos_drivers::{Reader, RegionKey};
use stratos_strategies::{Class, PolicyId, Urgency};

use super::MAX_LINKS;
use crate::Copying;

#[cfg(not(all(target_endian = "little", target_pointer_width = "64")))]
compile_error!("Stratos needs a 64-bit, little-endian processor");

/// Both ends of a link must have the same.
pub(crate) const VERSION: u32 = 3;

/// Something that no correct peer sends. It ends the link.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Violation(pub &'static str);

pub(crate) const MALFORMED: Violation = Violation("a record is malformed");

macro_rules! records {
    ($($(#[$doc:meta])* $kind:literal => $name:ident { $($field:ident: $type:ty),* })*) => {
        $(
            $(#[$doc])*
            #[derive(Clone, Copy, Pod, Zeroable)]
            #[repr(C, packed)]
            pub(crate) struct $name { $(pub $field: $type),* }

            impl From<$name> for Record {
                fn from(fields: $name) -> Record {
                    Record::$name(fields)
                }
            }
        )*

        /// Any record but an eager message.
        #[derive(Clone, Copy)]
        pub(crate) enum Record { $($name($name)),* }

        impl Record {
            pub fn read(kind: u8, from: &mut Reader<'_>) -> Result<Record, Violation> {
                match kind {
                    $($kind => from.get().map(Record::$name).ok_or(MALFORMED),)*
                    _ => Err(Violation("a record is of an unknown kind")),
                }
            }

            pub fn write(&self, into: &mut Vec<u8>) {
                let (kind, fields) = match self { $(Record::$name(fields) => ($kind, bytemuck::bytes_of(fields))),* };
                into.push(kind);
                into.extend_from_slice(fields);
            }
        }
    };
}

/// The two kinds of traffic on a flow. They share its order and its QoS, but a receive sees only its own kind.
///
/// Each value is the kind of the channel's [`Eager`] records.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(u8)]
pub(crate) enum Channel {
    #[default]
    Program = 1,
    Collective = 16,
}

impl Channel {
    /// A collective's message is matched by this many low bits of its tag. The others say why it gave up, if it did.
    pub const NUMBER_BITS: u32 = 40;

    #[inline(always)]
    pub fn matched_part(self, tag: u64) -> u64 {
        if self == Channel::Program { tag } else { tag % (1 << Channel::NUMBER_BITS) }
    }
}

/// A whole message, whose `len` bytes follow. It is the small path, so it stays out of [`Record`].
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
pub(crate) struct Eager {
    pub flow: u32,
    pub seq: u32,
    pub tag: u64,
    pub len: u16,
}

impl Eager {
    /// Reads it a field at a time, which keeps them in registers.
    #[inline(always)]
    pub fn read(head: &mut Reader<'_>) -> Option<Eager> {
        let mut fields = head.take(size_of::<Eager>())?;
        Some(Eager { flow: fields.get()?, seq: fields.get()?, tag: fields.get()?, len: fields.get()? })
    }

    /// What the record takes besides the message's bytes.
    pub const OVERHEAD: usize = 1 + size_of::<Eager>();
}

records! {
    /// Announces a message that waits at the sender, who calls it `id`.
    2 => Request { flow: u32, seq: u32, tag: u64, len: u64, id: u64, terms: WireTerms }
    /// The sender's part of the message is the bytes below `end`, and it may now move those below `upto`.
    3 => Grant { id: u64, upto: u64, end: u64, flags: u8, key: RegionKey, terms: WireTerms }
    /// The frame's payload belongs at `offset`.
    4 => Slice { id: u64, offset: u64 }
    /// The sender has written `len` more bytes to the receiver's region on that link.
    5 => Pushed { id: u64, len: u64, link: u8 }
    /// Answers a grant that asked to pull: the sender's region, if `exposed` is not 0.
    6 => Offer { id: u64, exposed: u8, key: RegionKey }
    /// The receiver has finished with the sender's region.
    7 => Pulled { id: u64 }
    /// The sender's QoS has changed. Follows the request, on its lane.
    8 => Retune { id: u64, terms: WireTerms }
    /// The sender would take the message back. Follows the request, on its lane.
    9 => Cancel { id: u64 }
    /// The message will never be received, because it was cancelled or the receiver is `closing`.
    10 => Refuse { id: u64, closing: u8 }
    /// More credit for a lane. `dry` says that no more bytes will come for now, so the sender should not wait for any.
    11 => Credit { lane: u8, dry: u8, bytes: u32, envelopes: u32 }
    /// Asks for a `Seen` once this frame has arrived.
    12 => Mark { tight: u32, loose: u32 }
    /// Marked bytes have left the main lane.
    13 => Seen { tight: u32, loose: u32 }
    /// The highest QoS that is open at the sender.
    14 => Announce { flags: u8, urgency: u8, priority: i32, flow: u32 }
    /// The last record on a lane of a session that closes, on each of this many links.
    15 => Goodbye { links: u8 }
    /// A request on the collectives' channel.
    17 => CollectiveRequest { request: Request }
    /// The receiver's region on another link than the request's. Comes before the first grant.
    18 => Region { id: u64, link: u8, key: RegionKey }
    /// Asks for a `Pong` on this link.
    19 => Ping {}
    /// No payload had come on this link for `quiet` nanoseconds before the ping.
    20 => Pong { quiet: u32 }
    /// This link has delivered so many bytes in so much time, while it had more to deliver.
    21 => Rate { bytes: u64, nanos: u64 }
    /// A message that had the links to itself took this long from its match to its last byte.
    22 => Took { bytes: u64, nanos: u64 }
    /// A whole message, whose bytes are the frame's payload.
    23 => LongEager { flow: u32, seq: u32, tag: u64, collective: u8 }
}

impl LongEager {
    pub fn channel(self) -> Channel {
        if self.collective == 0 { Channel::Program } else { Channel::Collective }
    }
}

impl Record {
    /// No record is longer.
    pub const MAX_LEN: usize = 1 + size_of::<Grant>();
}

impl Grant {
    /// `key` is the receiver's region, to push to.
    pub const HAS_KEY: u8 = 1;
    /// `terms` are the receiver's own, and replace the sender's.
    pub const HAS_TERMS: u8 = 2;
    /// The receiver would pull the bytes from `end` on.
    pub const PULLS: u8 = 4;
}

impl Announce {
    /// Some QoS is open.
    pub const OPEN: u8 = 1;
    /// `flow` is alone at the top.
    pub const SOLE: u8 = 2;
    /// Another peer on the same rails has a higher ceiling than the one that is told this.
    pub const OUTRANKED: u8 = 4;
}

/// How one end wants a large message treated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Terms {
    pub class: Class,
    /// The message's own priority, if it overrides its flow's.
    pub priority: Option<i32>,
    pub copying: Copying,
    /// This end paces the message, so its grants may lie unused for long.
    pub capped: bool,
    /// This end's buffer is in segments, so it cannot be a region.
    pub segmented: bool,
    /// The link to which this end has pinned the message.
    pub pin: Option<u8>,
}

impl Terms {
    /// Those of a message with no QoS.
    pub const PLAIN: Terms = Terms {
        class: Class::PLAIN,
        priority: None,
        copying: Copying::Auto,
        capped: false,
        segmented: false,
        pin: None,
    };
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
pub(crate) struct WireTerms {
    policy: u8,
    urgency: u8,
    copying: u8,
    flags: u8,
    weight: u16,
    priority: i32,
    rank: i64,
}

const HAS_PRIORITY: u8 = 1;
const CAPPED: u8 = 2;
const SEGMENTED: u8 = 4;

pub(crate) fn flag(bit: u8, set: bool) -> u8 {
    if set { bit } else { 0 }
}

/// A pin is the bits from this one up, in the flags of terms and of a grant: 0, or 1 more than the link's number.
const PIN_SHIFT: u32 = 3;

pub(crate) fn pin_flags(pin: Option<u8>) -> u8 {
    pin.map_or(0, |link| (link + 1) << PIN_SHIFT)
}

pub(crate) fn read_pin(flags: u8) -> Result<Option<u8>, Violation> {
    (flags >> PIN_SHIFT).checked_sub(1).map(read_link).transpose()
}

pub(crate) fn read_link(link: u8) -> Result<u8, Violation> {
    if usize::from(link) < MAX_LINKS { Ok(link) } else { Err(MALFORMED) }
}

pub(crate) fn read_urgency(byte: u8) -> Result<Urgency, Violation> {
    [Urgency::Low, Urgency::Normal, Urgency::Urgent].get(usize::from(byte)).copied().ok_or(MALFORMED)
}

impl From<Terms> for WireTerms {
    fn from(terms: Terms) -> WireTerms {
        WireTerms {
            policy: terms.class.policy.index() as u8,
            urgency: terms.class.urgency as u8,
            copying: terms.copying as u8,
            flags: flag(HAS_PRIORITY, terms.priority.is_some())
                | flag(CAPPED, terms.capped)
                | flag(SEGMENTED, terms.segmented)
                | pin_flags(terms.pin),
            weight: terms.class.weight,
            priority: terms.priority.unwrap_or(0),
            rank: terms.class.rank,
        }
    }
}

impl TryFrom<WireTerms> for Terms {
    type Error = Violation;

    fn try_from(wire: WireTerms) -> Result<Terms, Violation> {
        let policy = PolicyId::new(wire.policy.into()).ok_or(MALFORMED)?;
        Ok(Terms {
            class: Class { policy, urgency: read_urgency(wire.urgency)?, rank: wire.rank, weight: wire.weight },
            priority: (wire.flags & HAS_PRIORITY != 0).then_some(wire.priority),
            copying: *[Copying::Auto, Copying::Copy, Copying::ZeroCopy]
                .get(usize::from(wire.copying))
                .ok_or(MALFORMED)?,
            capped: wire.flags & CAPPED != 0,
            segmented: wire.flags & SEGMENTED != 0,
            pin: read_pin(wire.flags)?,
        })
    }
}
