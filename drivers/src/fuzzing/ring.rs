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
    frames_read: usize,
}

/// Gives the number of frames that were read.
pub fn ring(data: &[u8]) -> usize {
    let mapping = Arc::new(Mapping::create(LEN).expect("there is memory to share").0);
    let rings = |offset| [0, 1].map(|_| Ring::new(&mapping, offset, SIZE));
    let watch = Arc::new(Watch::new(rings(INCOMING), rings(OUTGOING)));
    let crate::Link { senders: [sender, _], receivers: [receiver, _], .. } = watch.link(None);
    let (mut rig, input) = (Rig { mapping, sender, receiver, position: 0, frames_read: 0 }, &mut Input(data));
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
                let mut fields =
                    [position / SIZE + 1, input.below(130), input.pick(&[0, 0, 1, 64, 300])].map(|n| n as u64);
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
        if input.one_in(2) {
            self.sender.inject(&[3; 56], head.len().min(56));
        } else if let Some(mut writer) = self.sender.reserve(head.len(), payload.len()) {
            writer.put_bytes(head);
            self.scribble(input);
            assert!(self.sender.commit(payload).expect("a ring takes what it has made room for"));
        }
    }

    /// Where in the mapping the record at the position has its head and its payload, by its header alone.
    fn record(&self) -> Option<[Range<usize>; 2]> {
        let start = INCOMING + RECORDS + self.position % SIZE;
        let header: u64 = bytemuck::pod_read_unaligned(&self.read(start..start + 8));
        let [lap, head, payload] = [header & 0xff_ffff, header >> 24 & 0xffff, header >> 40].map(|n| n as usize);
        let second = (start + 8 + head).next_multiple_of(LINE);
        (lap == self.position / SIZE + 1).then_some([start + 8..start + 8 + head, second..second + payload])
    }

    /// Steps over a record, unless it is wrong.
    fn pass(&mut self, [head, payload]: &[Range<usize>; 2]) -> bool {
        let right = !head.is_empty() && payload.end <= INCOMING + RECORDS + SIZE;
        self.position += if right { (payload.end + 8 - head.start).next_multiple_of(LINE) } else { 0 };
        right
    }

    /// Gives false if the lane has ended.
    fn receive(&mut self, input: &mut Input<'_>) -> bool {
        if self.record().is_some_and(|[head, _]| head.is_empty()) {
            self.position = (self.position + 1).next_multiple_of(SIZE);
        }
        let found = self.receiver.head().map(|frame| frame.map(|frame| (bytes_of(frame.head), frame.payload)));
        let found = found.map_err(|error| error.kind());
        let Some(record) = self.record() else {
            assert_eq!(found, Ok(None));
            return true;
        };
        if !self.pass(&record) {
            assert_eq!(found, Err(ErrorKind::InvalidData));
            return false;
        }
        let [head, mut payload] = record;
        assert_eq!(found, Ok(Some((self.read(head), payload.len()))));
        while !payload.is_empty() {
            self.scribble(input);
            let mut part = vec![0; payload.len().min(input.pick(&[SIZE, 1, 63, 128]))];
            assert_eq!(self.receiver.payload(&mut part).ok(), Some(part.len()));
            assert_eq!(part, self.read(payload.start..payload.start + part.len()));
            payload.start += part.len();
        }
        self.frames_read += 1;
        true
    }

    fn peek(&mut self, input: &mut Input<'_>) {
        let found = self.receiver.peek().map(bytes_of);
        match self.record() {
            None => assert_eq!(found, None),
            Some(record) if record[1].is_empty() && self.pass(&record) => {
                assert_eq!(found, Some(self.read(record[0].clone())));
                self.write(record[0].start - 8, &input.array::<8>());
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
