//! Regions whose answers are scripted, and which remember what memory they have been lent.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use stratos_drivers::{Attempt, Direction, RegionCopy, RegionKey, Regions};

use super::cable::FILLING;

#[derive(Clone, Copy, PartialEq)]
pub enum Answer {
    Accept,
    /// Accept, but leave a copy for [`Card::finish`].
    Late,
    Again,
    Refuse,
    Fail,
}

#[derive(Default)]
pub struct Card {
    /// What the next calls get. Later ones are accepted.
    pub answers: VecDeque<Answer>,
    /// The address of each region.
    exposed: Vec<usize>,
    copies: Vec<RegionCopy>,
    finished: VecDeque<u64>,
    /// A copy has finished, and no poll has told of it.
    pub has_news: bool,
    /// The link has been asked to close, and has yet to.
    pub is_closing: bool,
}

impl Card {
    fn answer(&mut self) -> Answer {
        self.answers.pop_front().unwrap_or(Answer::Accept)
    }

    /// Finishes one of the copies that are under way, if there is any.
    pub fn finish(&mut self, choice: usize) {
        let Some(index) = choice.checked_rem(self.copies.len()) else { return };
        let RegionCopy { direction, local, len, token, .. } = self.copies.swap_remove(index);
        // SAFETY: the caller of `start` vouches for these bytes, which is what the sanitizer is there to check.
        unsafe {
            match direction {
                Direction::Pull => local.write_bytes(FILLING, len),
                Direction::Push => drop(std::hint::black_box(std::slice::from_raw_parts(local, len).to_vec())),
            }
        }
        self.finished.push_back(token);
        self.has_news = true;
    }

    /// Whether the peer or a copy could still touch any of these addresses.
    pub fn can_touch(&self, bytes: Range<usize>) -> bool {
        let copied = self.copies.iter().map(|copy| copy.local.addr());
        self.exposed.iter().copied().chain(copied).any(|start| bytes.contains(&start))
    }

    pub fn close(&mut self) -> bool {
        self.is_closing = self.answer() == Answer::Again;
        if !self.is_closing {
            *self = Card::default();
        }
        !self.is_closing
    }
}

pub struct CardRegions(pub Arc<Mutex<Card>>);

impl Regions for CardRegions {
    unsafe fn expose(&mut self, buffer: *mut u8, len: usize) -> Attempt<RegionKey> {
        let mut card = self.0.lock();
        match card.answer() {
            Answer::Again => Attempt::Again,
            Answer::Refuse | Answer::Fail => Attempt::Refused,
            Answer::Accept | Answer::Late => {
                // SAFETY: the caller vouches for the buffer, all of which the peer could read.
                std::hint::black_box(unsafe { std::slice::from_raw_parts(buffer, len) }.to_vec());
                card.exposed.push(buffer.addr());
                Attempt::Accepted([buffer.addr() as u64, 0])
            }
        }
    }

    fn revoke(&mut self, key: RegionKey) -> bool {
        let mut card = self.0.lock();
        let index = card.exposed.iter().position(|&start| start as u64 == key[0]).expect("it is exposed");
        let revokes = card.answer() != Answer::Again;
        if revokes {
            card.exposed.swap_remove(index);
        }
        revokes
    }

    unsafe fn start(&mut self, copy: RegionCopy) -> io::Result<Attempt<()>> {
        let mut card = self.0.lock();
        match card.answer() {
            Answer::Again => return Ok(Attempt::Again),
            Answer::Refuse => return Ok(Attempt::Refused),
            Answer::Fail => return Err(io::ErrorKind::BrokenPipe.into()),
            Answer::Late => card.copies.push(copy),
            Answer::Accept => {
                card.copies.insert(0, copy);
                card.finish(0);
            }
        }
        Ok(Attempt::Accepted(()))
    }

    fn finished(&mut self) -> Option<u64> {
        self.0.lock().finished.pop_front()
    }
}
