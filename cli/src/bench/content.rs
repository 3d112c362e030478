//! What messages hold, and the check that it arrived.

use anyhow::{Result, bail};

/// Names the bytes of a message. Those of another round, flow or sender differ, as do the same ones at another offset.
#[derive(Clone, Copy)]
pub struct Content {
    pub round: u64,
    pub flow: usize,
    pub sender: usize,
}

impl Content {
    /// The message's 8-byte words. The factors are odd, so that a step in any one term shows in the very first byte.
    fn words(self) -> impl FnMut() -> [u8; 8] {
        let mut word = (self.round.wrapping_mul(0xd6e8_feb8_6659_fd93))
            .wrapping_add((2 * self.flow + self.sender) as u64 * 0x0000_01b3_7c4a_85e7);
        move || {
            word = word.wrapping_add(0x9e37_79b9_7f4a_7c15);
            word.to_le_bytes()
        }
    }

    pub fn fill(self, buffer: &mut [u8]) {
        let (mut next, (words, rest)) = (self.words(), buffer.as_chunks_mut());
        words.fill_with(&mut next);
        rest.copy_from_slice(&next()[..rest.len()]);
    }

    pub fn check(self, buffer: &[u8]) -> Result<()> {
        let (mut next, (words, rest)) = (self.words(), buffer.as_chunks::<8>());
        let wrong = words.iter().position(|word| *word != next());
        if let Some(word) = wrong.or_else(|| (!next().starts_with(rest)).then_some(words.len())) {
            let (Content { flow, sender, .. }, len, offset) = (self, buffer.len(), 8 * word);
            bail!("a message of {len} bytes from rank {sender} on flow {flow} has wrong data from offset {offset}");
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use ntest::timeout;

    use super::*;

    const SENT: Content = Content { round: 7, flow: 2, sender: 0 };

    fn message(len: usize) -> Vec<u8> {
        let mut buffer = vec![0; len];
        SENT.fill(&mut buffer);
        buffer
    }

    #[test]
    #[timeout(60_000)]
    fn any_wrong_byte_is_caught() {
        for len in 0..=20 {
            SENT.check(&message(len)).unwrap();
            for offset in 0..len {
                let mut damaged = message(len);
                damaged[offset] ^= 1;
                assert!(SENT.check(&damaged).is_err(), "byte {offset} of {len}");
            }
        }
    }

    #[test]
    #[timeout(60_000)]
    fn stale_misrouted_and_shifted_data_are_caught() {
        for expected in [Content { round: 8, ..SENT }, Content { flow: 3, ..SENT }, Content { sender: 1, ..SENT }] {
            assert!(expected.check(&message(1)).is_err());
        }
        assert!(SENT.check(&message(8192)[4096..]).is_err());
    }
}
