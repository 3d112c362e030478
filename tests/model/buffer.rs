//! Buffers in segments of several shapes, with gaps that must stay untouched.

use stratos::{Segments, Strided};

/// What a gap holds, and a buffer before it is received into.
pub const BLANK: u8 = 0xEE;

const GAP: usize = 3;

/// One type serves all shapes: a single block in a single segment is contiguous.
pub type Buffer = Segments<Strided<Vec<u8>>>;

#[derive(Clone, Copy, Debug, Default)]
pub enum Shape {
    #[default]
    Whole,
    /// This many segments, each a third of what is left. Short messages get some empty ones.
    Listed(usize),
    /// Blocks of this size, and then the remainder.
    Blocks(usize),
}

impl Shape {
    /// Each segment's block size and number of blocks.
    fn segments(self, len: usize) -> Vec<(usize, usize)> {
        match self {
            Shape::Whole => vec![(len, 1)],
            Shape::Blocks(block) => vec![(block, len / block), (len % block, 1)],
            Shape::Listed(1) => vec![(len, 1)],
            Shape::Listed(count) => [vec![(len / 3, 1)], Shape::Listed(count - 1).segments(len - len / 3)].concat(),
        }
    }

    pub fn scatter(self, mut bytes: &[u8]) -> Buffer {
        let segments = self.segments(bytes.len()).into_iter().map(|(block, count)| {
            let mut memory = vec![BLANK; GAP + count * (block + GAP)];
            for place in memory[GAP..].chunks_mut(block + GAP) {
                place[..block].copy_from_slice(bytes.split_off(..block).unwrap());
            }
            Strided::blocks(memory, GAP, block, block + GAP, count).unwrap()
        });
        Segments(segments.collect())
    }

    /// The `len` bytes of a buffer of this shape. It then overwrites them, which shows if they were still in use.
    pub fn gather(self, buffer: Buffer, len: usize) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(len);
        for (segment, (block, _)) in buffer.0.into_iter().zip(self.segments(len)) {
            let mut memory = segment.into_inner();
            assert_eq!(memory[..GAP], [BLANK; GAP], "the bytes before a segment were written");
            for place in memory[GAP..].chunks(block + GAP) {
                bytes.extend_from_slice(&place[..block]);
                assert_eq!(place[block..], [BLANK; GAP], "the bytes after a block were written");
            }
            memory.fill(!BLANK);
            std::hint::black_box(memory);
        }
        bytes
    }
}

/// The bytes of the message with this number. No part of it looks like another, or like another message.
pub fn content(number: usize, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(number as u64).fill(&mut bytes);
    bytes
}
