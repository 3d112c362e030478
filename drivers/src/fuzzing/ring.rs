//! Both ends of a lane in shared memory, whose peer writes what it likes there, at any moment.
//!
//! The sanitizer does not watch a mapping. So writes are checked by guard bytes round the rings, and reads against a
//! plain reading of the format.

use std::io::ErrorKind;
use std::ops::Range;
use std::sync::Arc;

use super::input::Input;
use crate::shm::lanes::Watch;
use crate::shm::mapping::Mapping;
use crate::shm::ring::Ring;
use crate::{Reader, Receiver, Sender};

/// Small, so that laps are short.
const SIZE: usize = 2048;
const LINE: usize = 64;
const PART: usize = SIZE / 16;
const GUARD: [u8; SIZE] = [0xa5; SIZE];

/// Where the two rings' footprints start, and where their records do.
const INCOMING: usize = GUARD.len();
const OUTGOING: usize = INCOMING + Ring::footprint(SIZE) + GUARD.len();
const LEN: usize = OUTGOING + Ring::footprint(SIZE) + GUARD.len();
const RECORDS: usize = Ring::footprint(0);

struct Rig {
    mapping: Arc<Mapping>,
    sender: Box<dyn Sender>,
    receiver: Box<dyn Receiver>,
    /// Where the receiver should be.
    position: usize,
    /// How much of the payload that it is reading is in later records.
    owed: usize,
    /// The payload of a frame that the sender has begun.
    unfinished: Option<&'static [u8]>,
    frames_read: usize,
}

/// Where in the mapping a record has its head and its part of a payload, and how much of that payload was left.
struct Record {
    head: Range<usize>,
    part: Range<usize>,
    left: usize,
}

/// Gives the number of frames that were read.
pub fn ring(data: &[u8]) -> usize {
    let mapping = Arc::new(Mapping::create(LEN).expect("there is memory to share").0);
    let rings = |offset| [0, 1].map(|_| Ring::new(&mapping, offset, SIZE));
    let watch = Arc::new(Watch::new(rings(INCOMING), rings(OUTGOING)));
    let crate::Link { senders: [sender, _], receivers: [receiver, _], .. } = watch.link(None);
    let mut rig = Rig { mapping, sender, receiver, position: 0, owed: 0, unfinished: None, frames_read: 0 };
    let input = &mut Input(data);
    let guards = [INCOMING, OUTGOING, LEN].map(|end| end - GUARD.len());
    guards.iter().for_each(|&offset| rig.write(offset, &GUARD));
    while !input.is_empty() {
        match input.below(8) {
            0 | 1 => rig.scribble(input),
            2 | 3 => rig.send(input),
            4 => rig.peek(input),
            5 => _ = watch.report(),
            _ if rig.receive(input) => {}
            _ => break,
        }
    }
    assert!(guards.iter().all(|&offset| rig.read(offset..offset + GUARD.len()) == GUARD), "a write left its ring");
    rig.frames_read
}

fn bytes_of(mut reader: Reader<'_>) -> Vec<u8> {
    let mut bytes = vec![0; reader.len()];
    reader.copy_to(&mut bytes);
    bytes
}

impl Rig {
    fn write(&self, offset: usize, bytes: &[u8]) {
        // SAFETY: `at` checks the bounds, and no other thread uses the mapping.
        unsafe { self.mapping.at(offset, bytes.len()).as_ptr().copy_from(bytes.as_ptr(), bytes.len()) };
    }

    fn read(&self, range: Range<usize>) -> Vec<u8> {
        // SAFETY: as above.
        unsafe { std::slice::from_raw_parts(self.mapping.at(range.start, range.len()).as_ptr(), range.len()) }.to_vec()
    }

    /// Writes as the peer: a header at or near the receiver's position, the room returned, or anything anywhere.
    fn scribble(&self, input: &mut Input<'_>) {
        match input.below(6) {
            0 => {
                let offset = input.pick(&[INCOMING, OUTGOING]) + input.below(256) * 8;
                self.write(offset, input.bytes(RECORDS));
            }
            1 => {
                let plausible = input.below(256) as u64 * LINE as u64;
                let consumed = if input.one_in(4) { input.instead_of(plausible) } else { plausible };
                self.write(OUTGOING, &consumed.to_le_bytes());
            }
            _ => {
                let position = self.position + input.pick(&[0, 0, 0, LINE, SIZE - self.position % SIZE]);
                let (head, payload) = (input.below(130), input.pick(&[0, 0, 1, 64, 300]));
                let (head, payload) = if self.owed > 0 && !input.one_in(8) { (0, self.owed) } else { (head, payload) };
                let mut fields = [position / SIZE + 1, head, payload].map(|n| n as u64);
                if let Some(field) = fields.get_mut(input.below(24)) {
                    *field = input.instead_of(*field);
                }
                let header = fields[0] & 0xff_ffff | (fields[1] & 0xffff) << 24 | fields[2] << 40;
                self.write(INCOMING + RECORDS + position % SIZE, &header.to_le_bytes());
            }
        }
    }

    fn send(&mut self, input: &mut Input<'_>) {
        let (head, payload) = (&[1; 120][input.below(120)..], &[2; 384][..input.pick(&[0, 1, 64, 100, 384])]);
        if let Some(payload) = self.unfinished {
            self.commit(payload);
        } else if input.one_in(2) {
            self.sender.inject(&[3; 56], head.len().min(56));
        } else if let Some(mut writer) = self.sender.reserve(head.len(), payload.len()) {
            writer.put_bytes(head);
            self.scribble(input);
            self.commit(payload);
        }
    }

    fn commit(&mut self, payload: &'static [u8]) {
        let is_done = self.sender.commit(payload).expect("a commit to a ring never fails");
        assert!(is_done || payload.len() > PART, "a ring takes what it has made room for");
        self.unfinished = (!is_done).then_some(payload);
    }

    /// The record at the position, by its header alone.
    fn record(&self) -> Option<Record> {
        let start = INCOMING + RECORDS + self.position % SIZE;
        let header: u64 = bytemuck::pod_read_unaligned(&self.read(start..start + 8));
        let [lap, head, left] = [header & 0xff_ffff, header >> 24 & 0xffff, header >> 40].map(|n| n as usize);
        let second = (start + 8 + head).next_multiple_of(LINE);
        let record = Record { head: start + 8..start + 8 + head, part: second..second + left.min(PART), left };
        (lap == self.position / SIZE + 1).then_some(record)
    }

    /// Steps over a record, unless it is wrong.
    fn pass(&mut self, Record { head, part, left }: &Record) -> bool {
        let is_due = if self.owed == 0 { !head.is_empty() } else { head.is_empty() && *left == self.owed };
        let right = is_due && part.end <= INCOMING + RECORDS + SIZE;
        if right {
            self.position += (part.end + 8 - head.start).next_multiple_of(LINE);
            self.owed = left - part.len();
        }
        right
    }

    /// Reads a record, which starts a frame or goes on with one. Gives false if the lane has ended.
    fn receive(&mut self, input: &mut Input<'_>) -> bool {
        if self.record().is_some_and(|record| record.head.is_empty() && record.left == 0) {
            self.position = (self.position + 1).next_multiple_of(SIZE);
        }
        let (starts, mut byte) = (self.owed == 0, [0]);
        let found = match starts {
            true => self.receiver.head().map(|frame| frame.map(|frame| (bytes_of(frame.head), frame.payload))),
            false => self.receiver.payload(&mut byte).map(|count| (count > 0).then(|| (byte.to_vec(), self.owed))),
        };
        let found = found.map_err(|error| error.kind());
        let Some(record) = self.record() else {
            assert_eq!(found, Ok(None));
            return true;
        };
        if !self.pass(&record) {
            assert_eq!(found, Err(ErrorKind::InvalidData));
            return false;
        }
        let Record { head, mut part, left } = record;
        let first = if starts { head } else { part.next().map(|at| at..at + 1).expect("a part is not empty") };
        assert_eq!(found, Ok(Some((self.read(first), left))));
        while !part.is_empty() {
            self.scribble(input);
            let mut bytes = vec![0; (part.len() + self.owed).min(input.pick(&[SIZE, 1, 63, 128]))];
            let count = bytes.len().min(part.len());
            assert_eq!(self.receiver.payload(&mut bytes).ok(), Some(count));
            assert_eq!(bytes[..count], self.read(part.start..part.start + count));
            part.start += count;
        }
        self.frames_read += usize::from(self.owed == 0);
        true
    }

    fn peek(&mut self, input: &mut Input<'_>) {
        let found = self.receiver.peek().map(bytes_of);
        match self.record() {
            None => assert_eq!(found, None),
            Some(record) if record.left == 0 && self.pass(&record) => {
                assert_eq!(found, Some(self.read(record.head.clone())));
                self.write(record.head.start - 8, &input.array::<8>());
                self.receiver.skip();
            }
            Some(_) => assert_eq!(found, Some(Vec::new())),
        }
    }
}

#[test]
#[ntest::timeout(60_000)]
fn random_contents_do_a_ring_no_harm() {
    assert!(super::run_seeded(ring) > 400);
}
