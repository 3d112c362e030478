//! The steps that one member takes in a collective, and their planning.

use std::mem::MaybeUninit;
use std::ops::Range;

use smallvec::SmallVec;

use super::{Group, Operation};
use crate::data::Layout;
use crate::protocol::{Core, FlowId, Way};
use crate::{Error, Peer, Result};

/// Steps are taken in order. A transfer only starts there, and goes on until the next `Wait` or the end.
pub(super) enum Step {
    Transfer(Transfer),
    Wait,
    /// `to` is at least as long.
    Copy {
        from: Layout,
        to: Layout,
    },
    Combine {
        lower: Row,
        into: Row,
    },
}

pub(super) struct Transfer {
    pub way: Way,
    pub member: u32,
    pub peer: Peer,
    pub tag: u64,
    pub layout: Layout,
}

/// Bytes in a row.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Row {
    pub start: *mut u8,
    pub len: usize,
}

// SAFETY: it is an address; every use of the memory behind it is `unsafe`.
unsafe impl Send for Row {}
// SAFETY: as above.
unsafe impl Sync for Row {}

impl Row {
    pub fn of(layout: &Layout) -> Option<Row> {
        layout.contiguous().map(|start| Row { start, len: layout.len() })
    }

    pub fn part(self, bytes: Range<usize>) -> Row {
        assert!(bytes.end <= self.len);
        Row { start: self.start.wrapping_add(bytes.start), len: bytes.len() }
    }
}

impl From<Row> for Layout {
    fn from(row: Row) -> Layout {
        Layout::row(row.start, row.len)
    }
}

pub(crate) struct Schedule {
    pub(super) steps: Vec<Step>,
    pub(super) operation: Option<Operation>,
    /// This member's index, and how many there are.
    pub(super) member: usize,
    pub(super) members: usize,
    /// A receive or a copy may be given fewer bytes than it has room for. None of them is passed on.
    pub(super) is_loose: bool,
    pub is_aside: bool,
    /// Memory that steps point into. Its type gives it the alignment of any C scalar.
    scratch: SmallVec<[Vec<MaybeUninit<u128>>; 2]>,
}

impl Schedule {
    pub(super) fn scratch_len(&self) -> usize {
        self.scratch.iter().map(|memory| memory.capacity() * size_of::<u128>()).sum()
    }

    /// Gives the collective its place in the flow's order.
    pub fn number(&mut self, core: &mut Core, flow: FlowId) {
        for step in &mut self.steps {
            if let Step::Transfer(transfer) = step
                && core.knows(transfer.peer)
            {
                transfer.tag = core.number_message(flow, transfer.peer.index, self.is_aside, transfer.way);
            }
        }
    }
}

/// A schedule in the making. It keeps its first error for the end, so that algorithms need not pass errors on.
pub(crate) struct Plan<'a> {
    group: &'a Group,
    pub size: usize,
    pub me: usize,
    schedule: Schedule,
    error: Option<Error>,
    /// Transfers since the last wait.
    transfers: usize,
}

impl<'a> Plan<'a> {
    #[inline]
    pub fn new(group: &'a Group, operation: Option<Operation>) -> Plan<'a> {
        let (size, me) = (group.size(), group.index());
        let schedule = Schedule {
            steps: Vec::with_capacity(8),
            operation,
            member: me,
            members: size,
            is_loose: false,
            is_aside: false,
            scratch: SmallVec::new(),
        };
        Plan { group, size, me, schedule, error: None, transfers: 0 }
    }

    #[inline(always)]
    pub fn finish(self) -> Result<Schedule> {
        self.error.map_or(Ok(self.schedule), Err)
    }

    pub fn loosely(&mut self, is_loose: bool) -> &mut Self {
        self.schedule.is_loose = is_loose;
        self
    }

    #[cold]
    fn fail(&mut self, error: Error) {
        self.error.get_or_insert(error);
    }

    pub(super) fn operation(&self) -> &Operation {
        self.schedule.operation.as_ref().expect("a reduction has an operation")
    }

    /// The member `distance` places after this one, round the group.
    pub(super) fn after(&self, distance: usize) -> usize {
        (self.me + distance) % self.size
    }

    pub(super) fn before(&self, distance: usize) -> usize {
        self.after(self.size - distance)
    }

    /// The messages between two members pair up in the order planned. A round plans its sends first, so that a caller
    /// that spins on a receive has nothing left to say.
    #[inline]
    pub(crate) fn send(&mut self, member: usize, from: impl Into<Layout>) {
        self.transfer(Way::Out, member, from.into());
    }

    #[inline]
    pub(crate) fn receive(&mut self, member: usize, into: impl Into<Layout>) {
        self.transfer(Way::In, member, into.into());
    }

    #[inline(always)]
    fn transfer(&mut self, way: Way, member: usize, layout: Layout) {
        match self.group.peer(member) {
            Ok(peer) => {
                let transfer = Transfer { way, member: member as u32, peer, tag: 0, layout };
                self.schedule.steps.push(Step::Transfer(transfer));
                self.transfers += 1;
            }
            Err(error) => self.fail(error),
        }
    }

    pub(super) fn wait(&mut self) {
        if std::mem::take(&mut self.transfers) > 0 {
            self.schedule.steps.push(Step::Wait);
        }
    }

    #[inline(always)]
    pub(super) fn copy(&mut self, from: impl Into<Layout>, to: impl Into<Layout>) {
        let (from, to) = (from.into(), to.into());
        if from.len() == to.len() || (self.schedule.is_loose && from.len() < to.len()) {
            return self.copy_to_front(from, to);
        }
        let (from, to) = (from.len(), to.len());
        self.fail(Error::invalid(format!("this member's own block has {from} bytes, but its place has {to}")));
    }

    #[inline(always)]
    pub(super) fn copy_to_front(&mut self, from: impl Into<Layout>, to: Layout) {
        let from = from.into();
        if from.len() > 0 && (from.contiguous().is_none() || from.contiguous() != to.contiguous()) {
            self.schedule.steps.push(Step::Copy { from, to });
        }
    }

    pub(super) fn combine(&mut self, lower: Row, into: Row) {
        assert_eq!(lower.len, into.len);
        if lower.len > 0 {
            self.schedule.steps.push(Step::Combine { lower, into });
        }
    }

    /// Memory that lasts as long as the schedule. It must be written before it is read.
    pub(super) fn scratch(&mut self, len: usize) -> Row {
        let mut memory = Vec::<MaybeUninit<u128>>::new();
        if let Err(error) = memory.try_reserve_exact(len.div_ceil(size_of::<u128>())) {
            self.fail(Error::system(format!("allocate {len} bytes for a collective"), error));
        }
        let start = memory.as_mut_ptr().cast();
        self.schedule.scratch.push(memory);
        Row { start, len }
    }
}
