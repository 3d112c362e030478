//! A fuzzer's bytes, read as a series of choices. The library's fuzz targets include this file too.

/// Gives zeros once it has run out, so every input is a valid one.
pub struct Input<'a>(pub &'a [u8]);

impl<'a> Input<'a> {
    /// Whether all has been read.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Any number below `count`, which is from 1 to 256.
    pub fn below(&mut self, count: usize) -> usize {
        usize::from(self.array::<1>()[0]) % count
    }

    /// True at one time in `count`.
    pub fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == count - 1
    }

    /// One of `choices`.
    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// The next bytes, as they are.
    pub fn array<const N: usize>(&mut self) -> [u8; N] {
        let (mut array, bytes) = ([0; N], self.take(N));
        array[..bytes.len()].copy_from_slice(bytes);
        array
    }

    /// A run of up to `most` bytes, as they are. `most` is below 256.
    pub fn bytes(&mut self, most: usize) -> &'a [u8] {
        let len = self.below(most + 1);
        self.take(len)
    }

    /// A number that is close to the right one, or at the edge of some type, or any.
    pub fn instead_of(&mut self, right: u64) -> u64 {
        match self.below(8) {
            0 => right.wrapping_add(1),
            1 => right.wrapping_sub(1),
            2 => 0,
            3 => u64::MAX - self.below(256) as u64,
            4 => right ^ 1 << self.below(64),
            5 => self.below(256) as u64,
            6 => (1 << self.below(64)) - 1,
            _ => u64::from_le_bytes(self.array()),
        }
    }

    fn take(&mut self, most: usize) -> &'a [u8] {
        self.0.split_off(..most.min(self.0.len())).expect("there are that many")
    }
}
