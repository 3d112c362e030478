//! Collectives on raw pointers.

use std::fmt;
use std::sync::Arc;

use super::{Buffer, Operation, Request};
use crate::collective::{self, Plan, Schedule, Short, algorithms};
use crate::protocol::RequestId;
use crate::{Error, Flow, Group, Result};

/// A buffer with one block for each member of a group.
///
/// All the members of a collective use the same kind, also those at which the buffer does not count.
#[derive(Clone)]
pub struct Blocks {
    blocks: collective::Blocks,
    is_loose: bool,
}

impl Blocks {
    /// Blocks that have one length at all the members: the first, and the distance in bytes from each to the next.
    pub fn even(first: Buffer, stride: isize) -> Blocks {
        Blocks { blocks: collective::Blocks::Even(first.0, stride), is_loose: false }
    }

    /// Any blocks, in the order of the members.
    pub fn listed(blocks: impl IntoIterator<Item = Buffer>) -> Blocks {
        let blocks = collective::Blocks::Listed(blocks.into_iter().map(|block| block.0).collect());
        Blocks { blocks, is_loose: false }
    }

    /// Lets a gather or a scatter of listed blocks receive into more room than it fills. Other collectives ignore it.
    #[must_use]
    pub fn loose(self) -> Blocks {
        Blocks { is_loose: self.blocks.even_len().is_none(), ..self }
    }
}

/// This member's part in a collective, planned but not started. [`Group`] gives the rules, and what each one does.
///
/// Where an argument is an `Option`, `None` means *in place*: that data lies in the other buffer. Buffers do not overlap
/// otherwise.
#[must_use]
pub struct Collective<'g> {
    group: &'g Group,
    work: Work<'g>,
}

enum Work<'g> {
    Planned(Schedule),
    Short(Short<'g>),
}

impl Work<'_> {
    fn into_schedule(self) -> Schedule {
        match self {
            Work::Planned(schedule) => schedule,
            Work::Short(short) => short.plan(),
        }
    }
}

#[inline(always)]
fn plan<'g>(
    group: &'g Group,
    operation: Option<Operation>,
    write: impl FnOnce(&mut Plan<'_>),
) -> Result<Collective<'g>> {
    let mut plan = Plan::new(group, operation);
    write(&mut plan);
    Ok(Collective { group, work: Work::Planned(plan.finish()?) })
}

/// Checks that a reduction's input is whole elements, and as long as is `expected` of it.
#[inline]
fn check_input(operation: &Operation, len: usize, expected: usize) -> Result<()> {
    if len != expected {
        return Err(Error::invalid(format!("a reduction's input has {len} bytes where it should have {expected}")));
    }
    operation.check_whole(len)
}

fn check_rooted(group: &Group, root: usize, own: &Option<Buffer>, all: Option<&Blocks>) -> Result<()> {
    group.check_member(root)?;
    match (own, all) {
        (_, Some(all)) if group.index() == root => all.blocks.check(group.size()),
        (None, _) if group.index() != root => Err(Error::invalid("only the root's data can be in place")),
        _ => Ok(()),
    }
}

impl<'g> Collective<'g> {
    /// See [`Group::barrier`].
    pub fn barrier(group: &'g Group) -> Result<Self> {
        plan(group, None, algorithms::barrier)
    }

    /// See [`Group::broadcast`]. The root's buffer is only read.
    pub fn broadcast(group: &'g Group, root: usize, data: Buffer) -> Result<Self> {
        group.check_member(root)?;
        plan(group, None, |plan| algorithms::broadcast(plan, root, data.0))
    }

    /// See [`Group::reduce`]. `output` counts only at the root.
    pub fn reduce(
        group: &'g Group,
        root: usize,
        input: Option<Buffer>,
        output: Buffer,
        operation: Operation,
    ) -> Result<Self> {
        check_rooted(group, root, &input, None)?;
        let len = input.as_ref().unwrap_or(&output).len();
        check_input(&operation, len, if group.index() == root { output.len() } else { len })?;
        plan(group, Some(operation), |plan| algorithms::reduce(plan, root, input.map(|input| input.0), output.0))
    }

    /// See [`Group::allreduce`].
    #[inline(always)]
    pub fn allreduce(group: &'g Group, input: Option<Buffer>, output: Buffer, operation: Operation) -> Result<Self> {
        check_input(&operation, input.as_ref().unwrap_or(&output).len(), output.len())?;
        if let Some(rows) = Short::rows(input.as_ref().map(|input| &input.0), &output.0, &operation) {
            return Ok(Collective { group, work: Work::Short(Short::new(group, rows, operation)?) });
        }
        plan(group, Some(operation), |plan| algorithms::allreduce(plan, input.map(|input| input.0), output.0))
    }

    /// See [`Group::scan`].
    pub fn scan(group: &'g Group, input: Option<Buffer>, output: Buffer, operation: Operation) -> Result<Self> {
        check_input(&operation, input.as_ref().unwrap_or(&output).len(), output.len())?;
        plan(group, Some(operation), |plan| algorithms::scan(plan, input.map(|input| input.0), output.0, true))
    }

    /// See [`Group::exclusive_scan`].
    pub fn exclusive_scan(
        group: &'g Group,
        input: Option<Buffer>,
        output: Buffer,
        operation: Operation,
    ) -> Result<Self> {
        check_input(&operation, input.as_ref().unwrap_or(&output).len(), output.len())?;
        plan(group, Some(operation), |plan| algorithms::scan(plan, input.map(|input| input.0), output.0, false))
    }

    /// See [`Group::reduce_scatter`]. `counts` has the number of elements that each member gets.
    ///
    /// In place, `output` holds the whole input, and the result goes to its front.
    pub fn reduce_scatter(
        group: &'g Group,
        input: Option<Buffer>,
        output: Buffer,
        counts: impl IntoIterator<Item = usize>,
        operation: Operation,
    ) -> Result<Self> {
        let mut cuts = vec![0_usize];
        for count in counts.into_iter().take(group.size() + 1) {
            cuts.push(cuts[cuts.len() - 1].saturating_add(count.saturating_mul(operation.element())));
        }
        if cuts.len() != group.size() + 1 {
            return Err(Error::invalid(format!("a group of {} needs as many counts", group.size())));
        }
        check_input(&operation, input.as_ref().unwrap_or(&output).len(), cuts[group.size()])?;
        let input = input.map(|input| input.0);
        plan(group, Some(operation), |plan| algorithms::reduce_scatter(plan, input, output.0, &cuts))
    }

    /// See [`Group::gather`]. `all` counts only at the root.
    pub fn gather(group: &'g Group, root: usize, own: Option<Buffer>, all: Blocks) -> Result<Self> {
        check_rooted(group, root, &own, Some(&all))?;
        plan(group, None, |plan| algorithms::gather(plan.loosely(all.is_loose), root, own.map(|own| own.0), all.blocks))
    }

    /// See [`Group::scatter`]. `all` counts only at the root.
    pub fn scatter(group: &'g Group, root: usize, all: Blocks, own: Option<Buffer>) -> Result<Self> {
        check_rooted(group, root, &own, Some(&all))?;
        plan(group, None, |plan| {
            algorithms::scatter(plan.loosely(all.is_loose), root, all.blocks, own.map(|own| own.0))
        })
    }

    /// See [`Group::allgather`].
    pub fn allgather(group: &'g Group, own: Option<Buffer>, all: Blocks) -> Result<Self> {
        all.blocks.check(group.size())?;
        plan(group, None, |plan| algorithms::allgather(plan, own.map(|own| own.0), all.blocks))
    }

    /// See [`Group::alltoall`]. If it is in place at one member, it is at all.
    pub fn alltoall(group: &'g Group, from: Option<Blocks>, to: Blocks) -> Result<Self> {
        from.iter().chain([&to]).try_for_each(|blocks| blocks.blocks.check(group.size()))?;
        plan(group, None, |plan| algorithms::alltoall(plan, from.map(|from| from.blocks), to.blocks))
    }

    /// Sends to some members and receives from some, all at once, as neighbours in a mesh do.
    ///
    /// A member may be named more than once, and so may this one: messages then pair up in the order given.
    pub fn exchange(
        group: &'g Group,
        sends: impl IntoIterator<Item = (usize, Buffer)>,
        receives: impl IntoIterator<Item = (usize, Buffer)>,
    ) -> Result<Self> {
        plan(group, None, |plan| {
            sends.into_iter().for_each(|(member, buffer)| plan.send(member, buffer.0));
            receives.into_iter().for_each(|(member, buffer)| plan.receive(member, buffer.0));
        })
    }

    /// Puts it in the flow's second order, as all its members must. Those there need not be ordered against the others.
    pub fn aside(mut self) -> Self {
        match &mut self.work {
            Work::Planned(schedule) => schedule.is_aside = true,
            Work::Short(short) => short.is_aside = true,
        }
        self
    }

    /// Runs it to its end.
    ///
    /// # Safety
    /// See the [module](super). The buffers hold elements that the operation accepts.
    #[inline]
    pub unsafe fn run(self) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            match self.work {
                Work::Planned(schedule) => collective::run(self.group.flow(), schedule),
                Work::Short(short) => short.run(),
            }
        }
    }

    /// Starts it. It goes on in the background.
    ///
    /// # Safety
    /// As for [`run`](Collective::run).
    pub unsafe fn start(self) -> Result<Request> {
        let flow = self.group.flow();
        // SAFETY: the caller's promise.
        unsafe { self.lend() }.map(|id| Request::new(flow, id))
    }

    /// # Safety
    /// As for [`run`](Collective::run).
    pub(crate) unsafe fn lend(self) -> Result<RequestId> {
        // It is declared first, so that it is dropped without the lock.
        let (flow, mut schedule) = (self.group.flow(), Arc::new(self.work.into_schedule()));
        let mut engine = flow.shared.lock();
        Arc::get_mut(&mut schedule).expect("it is new").number(&mut engine.core, flow.id);
        // SAFETY: the caller's promise.
        unsafe { collective::start(&mut engine, flow.id, &schedule) }
    }

    /// Keeps it, to be started any number of times. It takes its place in the flow's order now, and not at each start.
    pub fn persist(self) -> Persistent {
        let (flow, mut schedule) = (self.group.flow().clone(), self.work.into_schedule());
        schedule.number(&mut flow.shared.lock().core, flow.id);
        Persistent { flow, schedule: Arc::new(schedule) }
    }
}

/// A collective that has been planned once, for the same buffers each time: see [`Collective::persist`].
pub struct Persistent {
    flow: Flow,
    schedule: Arc<Schedule>,
}

impl Persistent {
    /// Starts it again. It may be dropped meanwhile.
    ///
    /// # Safety
    /// As for [`Collective::run`], and the request of the last start is over.
    pub unsafe fn start(&self) -> Result<Request> {
        // SAFETY: the caller's promise.
        let id = unsafe { collective::start(&mut self.flow.shared.lock(), self.flow.id, &self.schedule) }?;
        Ok(Request::new(&self.flow, id))
    }
}

impl fmt::Debug for Blocks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Blocks").field("even_len", &self.blocks.even_len()).finish_non_exhaustive()
    }
}

impl fmt::Debug for Collective<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Collective").field("group", self.group).finish_non_exhaustive()
    }
}

impl fmt::Debug for Persistent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Persistent").field("flow", &self.flow).finish_non_exhaustive()
    }
}
