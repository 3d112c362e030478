//! A collective with its buffers, and the ways to set it going.

use std::fmt;

use super::{Group, Op, Operation};
use crate::data::Held;
use crate::protocol::RequestId;
use crate::sender::Started;
use crate::{Failed, Owned, Request, Result, raw};

/// This member's part in a collective, with its buffers `B`. Nothing happens until it is [run](Collective::run),
/// [started](Collective::start), or [started in a scope](crate::Scope::start).
#[must_use = "a collective does nothing until `run` or `start` is called"]
pub struct Collective<'g, B> {
    group: &'g Group,
    buffers: B,
    arguments: Arguments<'g>,
    plan: Planner<'g, B>,
}

/// It is called only once the buffers are where they will stay.
type Planner<'g, B> = fn(&'g Group, &mut B, Arguments<'g>) -> Result<raw::Collective<'g>>;

#[derive(Default)]
pub(super) struct Arguments<'g> {
    pub root: usize,
    operation: Option<Operation>,
    /// The elements in each block of the first and of the second buffer, unless they are even.
    pub counts: [Option<&'g [usize]>; 2],
}

impl Arguments<'_> {
    pub fn reducing<T>(op: Op<T>) -> Self {
        Arguments { operation: Some(op.into()), ..Arguments::default() }
    }

    pub fn with_root(self, root: usize) -> Self {
        Arguments { root, ..self }
    }

    pub fn operation(self) -> Operation {
        self.operation.expect("a reduction has an operation")
    }
}

impl<'g, B> Collective<'g, B> {
    #[inline]
    pub(super) fn new(group: &'g Group, buffers: B, arguments: Arguments<'g>, plan: Planner<'g, B>) -> Self {
        Collective { group, buffers, arguments, plan }
    }

    /// Runs it to its end. The buffers may be borrowed; if they are not, [`start`](Collective::start) gives them back.
    #[inline]
    pub fn run(mut self) -> Result<()> {
        // SAFETY: the buffers are held for the whole call, and an `Op` accepts any bits.
        unsafe { (self.plan)(self.group, &mut self.buffers, self.arguments)?.run() }
    }

    /// Starts it, on buffers that the request gives back. It goes on in the background, also if the request is dropped.
    pub fn start(self) -> Result<Request<B>, Failed<B>>
    where
        B: Owned,
    {
        let shared = &self.group.flow().shared;
        // SAFETY: the request owns the buffers, whose bytes stay put, and hands them on if it is dropped early.
        unsafe { self.lend() }.map(|(id, buffers)| Request::sending(shared, Started::Pending(id), buffers))
    }

    pub(super) fn with_counts(mut self, counts: [Option<&'g [usize]>; 2]) -> Self {
        self.arguments.counts = counts;
        self
    }

    pub(crate) fn group(&self) -> &'g Group {
        self.group
    }

    /// # Safety
    /// The buffers' bytes stay put when they are moved, and the caller keeps them until the request is done.
    pub(crate) unsafe fn lend(self) -> Result<(RequestId, Held<B>), Failed<B>> {
        let mut buffers = Held::new(self.buffers);
        // SAFETY: the caller's promise.
        match (self.plan)(self.group, buffers.get_mut(), self.arguments).and_then(|plan| unsafe { plan.lend() }) {
            Ok(id) => Ok((id, buffers)),
            Err(error) => Err(Failed { error, buffer: buffers.into_inner() }),
        }
    }
}

impl<B> fmt::Debug for Collective<'_, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Collective").field("group", self.group).finish_non_exhaustive()
    }
}
