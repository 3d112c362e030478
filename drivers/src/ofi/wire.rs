//! What two drivers say to each other: datagrams on the fabric, and records on the side channel. All is little-endian.

use std::io;

use crate::Lane;
use crate::system::invalid;

/// Changes with the format.
const MAGIC: [u8; 8] = *b"STROFI02";

/// The longest datagram that `ofi_rxm` sends with no help from either end. Longer ones are *wide*.
pub(super) const NARROW: usize = 16 * 1024;

/// The bounds of a lane, which both ends know from their provider.
#[derive(Clone, Copy)]
pub(super) struct Bounds {
    /// The longest datagram.
    pub datagram: usize,
    /// The most bytes that the peer has yet to read. Trades memory on a busy link against its rate over a long trip.
    pub window: usize,
}

impl Bounds {
    pub fn of(lane: Lane, is_wide: bool) -> Bounds {
        const KIB: usize = 1024;
        let narrow = |window| Bounds { datagram: NARROW, window };
        match lane {
            Lane::Express => narrow(128 * KIB),
            // A datagram has room for a loose slice and its head.
            Lane::Main if is_wide => Bounds { datagram: 132 * KIB, window: 1024 * KIB },
            Lane::Main => narrow(256 * KIB),
        }
    }
}

/// The longest name of an endpoint.
pub(super) const MAX_NAME: usize = 255;

/// Begins a datagram, and is followed by bytes of one lane's stream. Positions in a stream are given modulo 2³².
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Header {
    /// The random number that the receiver chose for the link.
    pub token: u64,
    /// Where the bytes belong.
    pub offset: u32,
    /// How far the sender has read the stream that goes the other way.
    pub read: u32,
}

impl Header {
    pub const LEN: usize = 16;

    pub fn to_bytes(self) -> [u8; Header::LEN] {
        bytemuck::cast([self.token, u64::from(self.read) << 32 | u64::from(self.offset)].map(u64::to_le))
    }

    pub fn split(datagram: &[u8]) -> Option<(Header, &[u8])> {
        let (header, bytes) = datagram.split_first_chunk::<{ Header::LEN }>()?;
        let [token, positions] = bytemuck::cast::<_, [u64; 2]>(*header).map(u64::from_le);
        Some((Header { token, offset: positions as u32, read: (positions >> 32) as u32 }, bytes))
    }
}

/// A header's positions in full. The side channel needs them so, since it may lag the fabric by gigabytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Tally {
    pub offset: u64,
    pub read: u64,
}

impl Tally {
    fn to_bytes(self) -> [u8; 16] {
        bytemuck::cast([self.offset, self.read].map(u64::to_le))
    }

    fn split(bytes: &[u8]) -> Option<(Tally, &[u8])> {
        let (tally, rest) = bytes.split_first_chunk::<16>()?;
        let [offset, read] = bytemuck::cast::<_, [u64; 2]>(*tally).map(u64::from_le);
        Some((Tally { offset, read }, rest))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Hello<'a> {
    /// The number of the card that was dialled.
    pub card: u8,
    pub token: u64,
    pub provider: &'a [u8],
    /// Of the sender's endpoints, by lane.
    pub names: [&'a [u8]; 2],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Record<'a> {
    /// The dialler's first, and the answer to it.
    Hello(Hello<'a>),
    /// Answers a hello for which there are no descriptors.
    Refusal,
    /// The name of the sender's endpoint for regions.
    Regions(&'a [u8]),
    /// The doorbell. By lane, how far the provider has taken the stream.
    Bell([Tally; 2]),
    /// Asks for an echo, which shows that the peer is polling.
    Call,
    Echo,
    /// Bytes that the fabric may not deliver.
    Repeat(Tally, &'a [u8]),
    /// Asks for a repeat of both lanes.
    Missing,
}

impl<'a> Record<'a> {
    pub fn to_bytes(self) -> Vec<u8> {
        match self {
            Record::Hello(Hello { card, token, provider, names }) => {
                let mut bytes = [&[0][..], &MAGIC, &[card], &token.to_le_bytes()].concat();
                for field in [provider, names[0], names[1]] {
                    bytes.push(field.len() as u8);
                    bytes.extend(field);
                }
                bytes
            }
            Record::Refusal => vec![1],
            Record::Regions(name) => [&[2], name].concat(),
            Record::Bell([express, main]) => [&[3][..], &express.to_bytes(), &main.to_bytes()].concat(),
            Record::Call => vec![4],
            Record::Echo => vec![5],
            Record::Repeat(tally, bytes) => [&[6][..], &tally.to_bytes(), bytes].concat(),
            Record::Missing => vec![7],
        }
    }

    pub fn parse(bytes: &'a [u8]) -> io::Result<Record<'a>> {
        let record = match bytes {
            [0, hello @ ..] => parse_hello(hello).map(Record::Hello),
            [1] => Some(Record::Refusal),
            [2, name @ ..] if name.len() <= MAX_NAME => Some(Record::Regions(name)),
            [3, tallies @ ..] => parse_tallies(tallies).map(Record::Bell),
            [4] => Some(Record::Call),
            [5] => Some(Record::Echo),
            [6, repeat @ ..] => Tally::split(repeat).map(|(tally, bytes)| Record::Repeat(tally, bytes)),
            [7] => Some(Record::Missing),
            _ => None,
        };
        record.ok_or_else(|| invalid("it is not the `ofi` driver of this version of Stratos"))
    }
}

fn parse_tallies(bytes: &[u8]) -> Option<[Tally; 2]> {
    let (express, bytes) = Tally::split(bytes)?;
    let (main, bytes) = Tally::split(bytes)?;
    bytes.is_empty().then_some([express, main])
}

fn parse_hello(bytes: &[u8]) -> Option<Hello<'_>> {
    let (&card, bytes) = bytes.strip_prefix(&MAGIC)?.split_first()?;
    let (&token, mut bytes) = bytes.split_first_chunk()?;
    let mut field = || {
        let len = *bytes.split_off_first()?;
        bytes.split_off(..len.into())
    };
    let hello = Hello { card, token: u64::from_le_bytes(token), provider: field()?, names: [field()?, field()?] };
    bytes.is_empty().then_some(hello)
}
