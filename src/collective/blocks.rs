//! A buffer that has one block for each member.

use std::ops::Range;

use crate::data::Layout;
use crate::{Error, Result};

#[derive(Clone)]
pub(crate) enum Blocks {
    /// The first, and the distance from each to the next. All the members know that their blocks have one length.
    Even(Layout, isize),
    Listed(Vec<Layout>),
}

impl Blocks {
    /// Blocks of `len` bytes, end to end.
    pub fn in_a_row(start: *mut u8, len: usize) -> Blocks {
        Blocks::Even(Layout::row(start, len), len as isize)
    }

    pub fn check(&self, members: usize) -> Result<()> {
        let total: u128 = match self {
            Blocks::Even(first, _) => first.len() as u128 * members as u128,
            Blocks::Listed(list) if list.len() == members => list.iter().map(|block| block.len() as u128).sum(),
            Blocks::Listed(list) => {
                return Err(Error::invalid(format!("there are {} blocks for a group of {members}", list.len())));
            }
        };
        if total > isize::MAX as u128 {
            return Err(Error::invalid(format!("blocks of {total} bytes in all are too many for one collective")));
        }
        Ok(())
    }

    /// The length that all the blocks are known to have.
    pub fn even_len(&self) -> Option<usize> {
        if let Blocks::Even(first, _) = self { Some(first.len()) } else { None }
    }

    pub fn get(&self, member: usize) -> Layout {
        self.span(member..member + 1)
    }

    /// The blocks of these members, as one message.
    pub fn span(&self, members: Range<usize>) -> Layout {
        let mut span = Layout::default();
        match *self {
            Blocks::Even(ref first, stride) => {
                let distance = |member: usize| stride.wrapping_mul(member as isize);
                match first.contiguous() {
                    Some(start) => {
                        let start = start.wrapping_offset(distance(members.start));
                        span.push_strided(start, first.len(), stride, members.len());
                    }
                    None => members.for_each(|member| span.append(first, distance(member))),
                }
            }
            Blocks::Listed(ref list) => list[members].iter().for_each(|block| span.append(block, 0)),
        }
        span
    }
}
