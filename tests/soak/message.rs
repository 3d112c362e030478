//! What the members send.
//!
//! A message's tag is its number in its stream. Its bytes are its kind, a checksum and a body; a short message has
//! only as much of these as fits.

use std::hash::Hasher;

use rustc_hash::FxHasher;

const HEADER: usize = 8;

const DATA: u8 = 0;
const RECEIPT: u8 = 1;

/// Only the sends of these numbers are ever cancelled, so the others show a gap even if no receipt follows.
pub fn may_be_cancelled(number: u64) -> bool {
    number % 4 == 3
}

/// Ends a burst of data, and says what its sender knows of it.
#[derive(Debug, Default, PartialEq)]
pub struct Receipt {
    /// The numbers of the sends that ended as cancelled.
    pub cancelled: Vec<u64>,
    /// The total length of the others.
    pub bytes: u64,
}

pub enum Content {
    Data,
    /// Nothing follows the `last` of a round.
    Receipt {
        receipt: Receipt,
        last: bool,
    },
}

fn header(kind: u8, flow: u32, number: u64, body: &[u8]) -> [u8; HEADER] {
    let mut checksum = FxHasher::with_seed(kind.into());
    checksum.write_u32(flow);
    checksum.write_u64(number);
    checksum.write(body);
    (checksum.finish() << 8 | u64::from(kind)).to_le_bytes()
}

/// A message of `len` bytes, whose body is the start of `noise`.
pub fn data(flow: u32, number: u64, len: usize, noise: &[u8]) -> Vec<u8> {
    let body = &noise[..len.saturating_sub(HEADER)];
    [&header(DATA, flow, number, body)[..len.min(HEADER)], body].concat()
}

pub fn receipt(flow: u32, number: u64, receipt: &Receipt, last: bool) -> Vec<u8> {
    let words = [&[last.into(), receipt.bytes], &receipt.cancelled[..]].concat();
    let body = bytemuck::cast_slice(&words);
    [&header(RECEIPT, flow, number, body)[..], body].concat()
}

/// Gives `None` if the checksum is wrong.
pub fn open(flow: u32, number: u64, bytes: &[u8]) -> Option<Content> {
    let (start, body) = bytes.split_at(bytes.len().min(HEADER));
    let kind = start.first().copied().unwrap_or(DATA);
    if !header(kind, flow, number, body).starts_with(start) {
        return None;
    }
    match kind {
        DATA => Some(Content::Data),
        RECEIPT => {
            let words: Vec<u64> = bytemuck::pod_collect_to_vec(body);
            let (&[last, bytes], cancelled) = words.split_first_chunk()?;
            Some(Content::Receipt { receipt: Receipt { cancelled: cancelled.to_vec(), bytes }, last: last != 0 })
        }
        _ => None,
    }
}
