//! A ring of frames with one producer and one consumer, who do not trust each other.
//!
//! A record starts on a cache line with one word: the number of its lap, and the lengths of its head and payload. The
//! consumer polls that word and no index, so a short frame and the news of it cross between cores in one line. The
//! consumer's index goes back to the producer only now and then, and is read only when the ring seems full.
//!
//! A long payload takes several records, so that the consumer copies one part out while the producer copies the next in.

use std::io;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::copy::{Stores, copy_out, prepare_to_write};
use super::mapping::Mapping;
use super::sync::AtomicU64;
use crate::system::invalid;
use crate::{Frame, Reader, ShortHead, Writer};

const LINE: usize = 64;
const WORD: usize = 8;

/// The consumer returns room once this fraction of the ring is free. Trades cache lines crossed against room unused.
const RETURNS_PER_LAP: u64 = 8;

/// A record holds at most this fraction of the ring of a payload. Trades the wait for the first part against the cost of
/// each.
const PARTS_PER_LAP: usize = 16;

/// A short record's writer asks for the line this far on, where the reader is not polling. The fence after each record
/// would otherwise wait for its line to come back from the reader's cache.
const WRITE_AHEAD: u64 = 4 * LINE as u64;

/// The first word of a record. Its payload's length counts all that is left of the frame's, in this record and the next.
///
/// A record with no head goes on with a payload. With no payload either, it means "go on at the start of the ring".
#[derive(Clone, Copy)]
struct Header(u64);

impl Header {
    const LAP_MASK: u64 = (1 << 24) - 1;

    #[inline]
    fn new(lap: u64, head: usize, payload: usize) -> Header {
        Header(lap | (head as u64) << 24 | (payload as u64) << 40)
    }

    #[inline]
    fn lap(self) -> u64 {
        self.0 & Self::LAP_MASK
    }

    #[inline]
    fn head(self) -> usize {
        usize::from((self.0 >> 24) as u16)
    }

    #[inline]
    fn payload(self) -> usize {
        (self.0 >> 40) as usize
    }

    /// Payloads start on a line of their own, which makes long copies faster.
    #[inline]
    fn payload_offset(self) -> usize {
        whole_lines(WORD + self.head())
    }
}

#[inline]
fn whole_lines(len: usize) -> usize {
    (len + LINE - 1) & !(LINE - 1)
}

/// A ring's memory. A *position* counts the bytes that have ever passed through it.
#[derive(Clone)]
pub(crate) struct Ring {
    data: NonNull<u8>,
    size: u64,
    shift: u32,
    longest_part: usize,
    consumed: NonNull<AtomicU64>,
    _mapping: Arc<Mapping>,
}

// SAFETY: the pointers lead into the mapping, which the ring keeps alive; a shared ring reads only atomics.
unsafe impl Send for Ring {}
// SAFETY: as above.
unsafe impl Sync for Ring {}

impl Ring {
    /// The bytes of mapping that a ring of `size` takes. The consumer's index has two lines, which processors fetch
    /// as a pair, to itself.
    pub const fn footprint(size: usize) -> usize {
        2 * LINE + size
    }

    /// The ring of `size` bytes, a power of two, whose footprint starts at `offset`.
    pub fn new(mapping: &Arc<Mapping>, offset: usize, size: usize) -> Ring {
        assert!(size.is_power_of_two() && size >= LINE && offset.is_multiple_of(LINE));
        Ring {
            consumed: mapping.at(offset, WORD).cast(),
            data: mapping.at(offset + 2 * LINE, size),
            size: size as u64,
            shift: size.trailing_zeros(),
            longest_part: LINE.max(size / PARTS_PER_LAP),
            _mapping: mapping.clone(),
        }
    }

    /// Counted from 1, so that fresh memory holds no record.
    #[inline]
    fn lap(&self, position: u64) -> u64 {
        ((position >> self.shift) + 1) & Header::LAP_MASK
    }

    #[inline]
    fn until_end(&self, position: u64) -> u64 {
        self.size - (position & (self.size - 1))
    }

    /// How much of a payload the record holds.
    #[inline]
    fn part_len(&self, header: Header) -> usize {
        header.payload().min(self.longest_part)
    }

    #[inline]
    fn record_len(&self, header: Header) -> u64 {
        (header.payload_offset() + whole_lines(self.part_len(header))) as u64
    }

    #[inline]
    fn record(&self, position: u64) -> *mut u8 {
        self.data.as_ptr().wrapping_add((position & (self.size - LINE as u64)) as usize)
    }

    #[inline]
    fn word(&self, position: u64) -> &AtomicU64 {
        // SAFETY: `record` gives the start of a line inside the ring.
        unsafe { AtomicU64::from_ptr(self.record(position).cast()) }
    }

    /// The position up to which the consumer has returned room. It is the peer's word, so it is never an address.
    #[inline]
    pub fn consumed(&self) -> &AtomicU64 {
        // SAFETY: `new` checked that the word is inside the mapping and aligned.
        unsafe { self.consumed.as_ref() }
    }

    #[inline]
    fn header(&self, position: u64) -> Option<Header> {
        // Pairs with the release in `Producer::publish`.
        let header = Header(self.word(position).load(Ordering::Acquire));
        (header.lap() == self.lap(position)).then_some(header)
    }

    /// Whether a consumer at `position` has a record to read.
    #[inline]
    pub fn has_record(&self, position: u64) -> bool {
        self.header(position).is_some()
    }
}

/// The writing end. A record may take up to a quarter of the ring.
pub(crate) struct Producer {
    ring: Ring,
    position: u64,
    consumed: u64,
    reserved: Option<Header>,
    /// What is left of a payload for which the ring has had no room.
    owed: usize,
    /// From this position on, every line starts with the header of a record of the lap before, or with zeros.
    clean_from: u64,
    stores: Stores,
}

impl Producer {
    pub fn new(ring: Ring) -> Producer {
        Producer { ring, position: 0, consumed: 0, reserved: None, owed: 0, clean_from: 0, stores: Stores::default() }
    }

    /// Makes room for a frame's first record, or gives the consumer's index that has to change first.
    #[inline]
    pub fn reserve(&mut self, head: usize, payload: usize) -> Result<Writer<'_>, u64> {
        let header = Header::new(0, head, payload);
        assert!(head > 0 && header.head() == head && header.payload() == payload && self.owed == 0);
        self.reserved = Some(self.claim(header)?);
        // SAFETY: the record lies between the position and the ring's end, in room that the consumer has returned.
        Ok(unsafe { Writer::from_raw(self.ring.record(self.position).add(WORD), head) })
    }

    #[inline]
    fn claim(&mut self, header: Header) -> Result<Header, u64> {
        let len = self.ring.record_len(header);
        assert!(len <= self.ring.size / 4);
        if len > self.ring.until_end(self.position) || !self.fits(len) {
            self.make_room(len)?;
        }
        self.clear_next(len);
        Ok(header)
    }

    /// Writes a record of one line, or gives the consumer's index that has to change first.
    ///
    /// Its stores follow each other at once, so the consumer's polling cannot take the line back half written.
    #[inline]
    pub fn inject(&mut self, head: &ShortHead, len: usize) -> Result<(), u64> {
        assert!((1..=head.len()).contains(&len));
        if !self.fits(LINE as u64) {
            self.make_room(LINE as u64)?;
        }
        self.clear_next(LINE as u64);
        // SAFETY: a line never crosses the ring's end, and this one is in room that the consumer has returned.
        unsafe { self.ring.record(self.position).add(WORD).cast::<ShortHead>().write(*head) };
        self.publish(Header::new(0, len, 0), LINE as u64);
        prepare_to_write(self.ring.record(self.position + WRITE_AHEAD));
        Ok(())
    }

    /// Writes a record whose head is in two parts, or gives the consumer's index that has to change first.
    ///
    /// The first line comes last, for the same reason. Those after it get the stores that a payload does.
    pub fn inject_parts(&mut self, front: &[u8], rest: &[u8]) -> Result<(), u64> {
        let room = (LINE - WORD).checked_sub(front.len()).expect("the first part fits the first line");
        let (near, far) = rest.split_at(rest.len().min(room));
        let _ = self.reserve(front.len() + rest.len(), 0)?;
        let record = self.ring.record(self.position);
        // SAFETY: `reserve` has made room for the word and both parts. If `far` has any bytes, they start a line.
        let mut writer = unsafe {
            self.stores.copy_in(far.as_ptr(), record.wrapping_add(LINE), far.len());
            Writer::from_raw(record.add(WORD), front.len() + near.len())
        };
        writer.put_bytes(front);
        writer.put_bytes(near);
        self.commit(&[])
    }

    #[inline]
    fn fits(&self, len: u64) -> bool {
        (self.position + len).wrapping_sub(self.consumed) <= self.ring.size
    }

    #[cold]
    fn make_room(&mut self, len: u64) -> Result<(), u64> {
        let until_end = self.ring.until_end(self.position);
        let skip = if len > until_end { until_end } else { 0 };
        // Pairs with the release in `Consumer::release`.
        self.consumed = self.ring.consumed().load(Ordering::Acquire);
        if !self.fits(skip + len) {
            return Err(self.consumed);
        }
        if skip > 0 {
            self.clear_next(skip);
            self.publish(Header(0), skip);
        }
        Ok(())
    }

    /// Shows the reserved frame to the consumer, with its payload.
    ///
    /// If the ring fills up part way, gives the consumer's index that has to change. Then call it again in the same way.
    #[inline]
    pub fn commit(&mut self, payload: &[u8]) -> Result<(), u64> {
        if let Some(header) = self.reserved.take() {
            assert_eq!(payload.len(), header.payload());
            self.write_part(header, payload);
        }
        while self.owed > 0 {
            let header = self.claim(Header::new(0, 0, self.owed))?;
            self.write_part(header, payload);
        }
        Ok(())
    }

    /// Completes a record that has been claimed.
    #[inline]
    fn write_part(&mut self, header: Header, payload: &[u8]) {
        let (part, rest) = payload[payload.len() - header.payload()..].split_at(self.ring.part_len(header));
        if !part.is_empty() {
            let start = self.ring.record(self.position).wrapping_add(header.payload_offset());
            // SAFETY: `claim` made room for this many bytes at this offset, which starts a line.
            unsafe { self.stores.copy_in(part.as_ptr(), start, part.len()) };
        }
        self.owed = rest.len();
        self.publish(header, self.ring.record_len(header));
    }

    /// Sees to it that the line after a record of `len` bytes does not look like the next record, as old payload may.
    ///
    /// That line may be in the other core's cache. So this comes before the record's first store, lest the consumer's
    /// polling take the record's line back in between, and is skipped while all records are of one line.
    #[inline]
    fn clear_next(&mut self, len: u64) {
        let next = self.position + len;
        if next < self.clean_from {
            // A record that is still unread has the lap before, so it is never taken for stale.
            let stale = Header(self.ring.word(next).load(Ordering::Relaxed));
            if stale.lap() == self.ring.lap(next) {
                self.ring.word(next).store(!stale.0, Ordering::Relaxed);
            }
        }
        if len > LINE as u64 {
            self.clean_from = next + self.ring.size;
        }
    }

    #[inline]
    fn publish(&mut self, header: Header, len: u64) {
        self.ring.word(self.position).store(header.0 | self.ring.lap(self.position), Ordering::Release);
        self.position += len;
    }
}

/// The reading end.
pub(crate) struct Consumer {
    ring: Ring,
    /// Of the next record.
    position: u64,
    released: u64,
    /// What is left of the last record's part of a payload, as an offset in the ring and a length.
    part: (usize, usize),
    /// How much of that payload is in later records.
    owed: usize,
    /// The length of the record last peeked at, which the producer could change in the ring.
    peeked: u64,
}

impl Consumer {
    pub fn new(ring: Ring) -> Consumer {
        Consumer { ring, position: 0, released: 0, part: (0, 0), owed: 0, peeked: 0 }
    }

    #[inline]
    pub fn position(&self) -> u64 {
        self.position
    }

    /// Steps to the next record, if there is one, and gives what `frame` needs to read it if it starts a frame.
    #[inline]
    pub fn advance(&mut self) -> io::Result<Option<Record>> {
        let Some(mut header) = self.ring.header(self.position) else { return Ok(None) };
        if header.head() == 0 && header.payload() == 0 {
            self.position += self.ring.until_end(self.position);
            let Some(first) = self.ring.header(self.position) else { return Ok(None) };
            header = first;
        }
        let len = self.ring.record_len(header);
        let is_due =
            if self.owed == 0 { header.head() > 0 } else { (header.head(), header.payload()) == (0, self.owed) };
        if !is_due || len > self.ring.until_end(self.position) {
            return Err(invalid("a record is out of place, or does not fit its ring"));
        }
        let offset = (self.position & (self.ring.size - 1)) as usize;
        self.part = (offset + header.payload_offset(), self.ring.part_len(header));
        self.owed = header.payload() - self.part.1;
        self.position += len;
        Ok(Some(Record { offset, header }))
    }

    /// The head of the next record, if one has come. It is empty unless the record is a frame with no payload.
    #[inline]
    pub fn peek(&mut self) -> Option<Reader<'_>> {
        let header = self.ring.header(self.position)?;
        let len = header.payload_offset() as u64;
        let plain = header.payload() | self.owed == 0 && len <= self.ring.until_end(self.position);
        self.peeked = len;
        let head = self.ring.record(self.position).wrapping_add(WORD);
        // SAFETY: a plain record ends inside the ring.
        Some(unsafe { Reader::from_raw(head, if plain { header.head() } else { 0 }) })
    }

    /// Steps over the record whose head `peek` has just given.
    #[inline]
    pub fn skip(&mut self) {
        self.position += self.peeked;
    }

    /// The frame of a record that this consumer's `advance` gave.
    #[inline]
    pub fn frame(&self, record: Record) -> Frame<'_> {
        Frame { head: self.bytes(record.offset + WORD, record.header.head()), payload: record.header.payload() }
    }

    #[inline]
    fn bytes(&self, offset: usize, len: usize) -> Reader<'_> {
        assert!((offset + len) as u64 <= self.ring.size);
        // SAFETY: just checked.
        unsafe { Reader::from_raw(self.ring.data.as_ptr().add(offset), len) }
    }

    /// Reads on in the last frame's payload, up to the end of a part. Gives how many bytes that is.
    pub fn read_payload(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.part.1 == 0 && self.owed > 0 {
            self.advance()?;
        }
        let (offset, left) = self.part;
        let count = into.len().min(left);
        assert!((offset + left) as u64 <= self.ring.size);
        // SAFETY: just checked.
        unsafe { copy_out(self.ring.data.as_ptr().add(offset), into.as_mut_ptr(), count) };
        self.part = (offset + count, left - count);
        Ok(count)
    }

    /// Returns the room of the records read so far, if there is enough to be worth it. Says whether it did.
    #[inline]
    pub fn release(&mut self) -> bool {
        let due = self.position - self.released >= self.ring.size / RETURNS_PER_LAP && self.part.1 == 0;
        if due {
            self.released = self.position;
            self.ring.consumed().store(self.position, Ordering::Release);
        }
        due
    }
}

/// Where a checked record lies.
pub(crate) struct Record {
    offset: usize,
    header: Header,
}

#[cfg(all(test, loom))]
#[path = "models/ring.rs"]
mod models;
#[cfg(test)]
#[path = "ring_tests.rs"]
mod tests;
