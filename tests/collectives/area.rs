//! Buffers with guard bytes round them and in their gaps.

use stratos::raw::{Blocks, Buffer, Shape};

const GUARD: u8 = 0xa5;
const MARGIN: usize = 24;

/// In a scattered block each record of this many bytes has 5 that count: the first 3, and 2 from the fifth on.
const RECORD: usize = 8;
const COUNTING: [usize; 5] = [0, 1, 2, 4, 5];

/// How the blocks of an area lie.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Spread {
    EndToEnd,
    /// The last comes first, and they have gaps.
    Backwards,
    Scattered,
}

pub struct Area {
    memory: Vec<u8>,
    spread: Spread,
    /// The start and the length of each block.
    blocks: Vec<(usize, usize)>,
    expected: Vec<u8>,
}

impl Area {
    pub fn new(spread: Spread, lens: &[usize]) -> Area {
        let extent = |len: usize| match spread {
            Spread::EndToEnd => len,
            Spread::Backwards => len + 3,
            Spread::Scattered => len.div_ceil(COUNTING.len()) * RECORD,
        };
        let (total, mut used) = (lens.iter().map(|&len| extent(len)).sum::<usize>(), 0);
        let place = |&len: &usize| {
            used += extent(len);
            (MARGIN + if spread == Spread::Backwards { total - used } else { used - extent(len) }, len)
        };
        let memory = vec![GUARD; total + 2 * MARGIN];
        Area { expected: memory.clone(), memory, spread, blocks: lens.iter().map(place).collect() }
    }

    /// Has the front of a block hold these bytes, now and at the end.
    pub fn fill(&mut self, block: usize, bytes: &[u8]) {
        write(&mut self.memory, self.spread, self.blocks[block], bytes);
        self.expect(block, bytes);
    }

    /// Has the front of a block hold these bytes at the end.
    pub fn expect(&mut self, block: usize, bytes: &[u8]) {
        write(&mut self.expected, self.spread, self.blocks[block], bytes);
    }

    /// The first byte that is not as expected.
    pub fn fault(&self) -> Option<usize> {
        let differs = |(found, expected): (&u8, &u8)| found != expected;
        (self.memory != self.expected).then(|| self.memory.iter().zip(&self.expected).position(differs).unwrap())
    }

    /// Whether all the bytes outside the blocks are as they were.
    pub fn guards_hold(&self) -> bool {
        let mut memory = self.memory.clone();
        self.blocks.iter().for_each(|&block| write(&mut memory, self.spread, block, &vec![GUARD; block.1]));
        memory.iter().all(|&byte| byte == GUARD)
    }

    /// Has it hold other bytes, which must stay: the library has given it back.
    pub fn reuse(&mut self) {
        self.memory.fill(!GUARD);
        self.expected.fill(!GUARD);
    }

    /// Takes on the bytes and the expectations of an area like it, and stays where it is.
    pub fn imitate(&mut self, other: Area) {
        self.memory.copy_from_slice(&other.memory);
        self.expected = other.expected;
    }

    pub fn buffer(&mut self, block: usize) -> Buffer {
        let (offset, len) = self.blocks[block];
        let start = self.memory.as_mut_ptr().wrapping_add(offset);
        if self.spread != Spread::Scattered {
            return Buffer::new(start, len);
        }
        let (mut record, mut buffer, whole) = (Shape::row(3), Buffer::default(), len / COUNTING.len());
        record.push(4, &Shape::row(2), 0, 1).unwrap();
        buffer.push_shape(start, &record, RECORD as isize, whole).unwrap();
        for place in &COUNTING[..len % COUNTING.len()] {
            buffer.push(start.wrapping_add(whole * RECORD + place), 1, 0, 1).unwrap();
        }
        buffer
    }

    pub fn blocks(&mut self, even: bool) -> Blocks {
        if !even {
            return Blocks::listed((0..self.blocks.len()).map(|block| self.buffer(block)));
        }
        let stride = self.blocks.get(1).map_or(0, |second| second.0 as isize - self.blocks[0].0 as isize);
        Blocks::even(self.buffer(0), stride)
    }
}

fn write(memory: &mut [u8], spread: Spread, (start, len): (usize, usize), bytes: &[u8]) {
    assert!(bytes.len() <= len);
    if spread != Spread::Scattered {
        return memory[start..][..bytes.len()].copy_from_slice(bytes);
    }
    for (record, bytes) in memory[start..].chunks_mut(RECORD).zip(bytes.chunks(COUNTING.len())) {
        COUNTING.iter().zip(bytes).for_each(|(&place, &byte)| record[place] = byte);
    }
}
