//! Calls on many requests: for any, for all, or for some of them.

use stratos::raw;

use super::single::deliver_empty;
use super::{Effort, Report, Request, State, needs_no_object, succeed};
use crate::lifetime;
use crate::prelude::*;
use crate::status::{Status, StatusOut};

type Requests<'a> = Array<'a, Handle<Request>>;

/// What sets a wait, a test and a look at the status apart.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Call {
    Wait,
    Test,
    GetStatus,
}

struct List<'a> {
    call: Call,
    places: &'a [Cell<Handle<Request>>],
    states: Vec<State>,
    /// So many at the front have been completed by this call, and have their statuses.
    succeeded: usize,
}

impl<'a> List<'a> {
    fn new(call: Call, count: c_int, requests: Requests<'a>) -> Result<List<'a>> {
        let places = requests.cells(count.count()?)?;
        let mut states = Vec::with_capacity(places.len());
        for place in places {
            states.push(State::of(place.get())?);
        }
        if call != Call::Wait {
            lifetime::session()?.progress();
        }
        Ok(List { call, places, states, succeeded: 0 })
    }

    fn active(&self) -> impl Iterator<Item = (usize, &State)> {
        self.states.iter().enumerate().filter(|(_, state)| !state.is_idle())
    }

    /// The active ones that are over now.
    fn over(&self) -> impl Iterator<Item = Result<usize>> {
        self.active()
            .filter_map(|(index, state)| state.advance(Effort::Look).map(|over| over.then_some(index)).transpose())
    }

    /// Waits until one of the active ones is over, if there are any, and gives that.
    fn wait_for_one(&self) -> Result<Option<usize>> {
        loop {
            let (mut indices, mut parts) = (Vec::new(), Vec::new());
            for (index, state) in self.active() {
                let Some(part) = state.pending() else { return Ok(Some(index)) };
                indices.push(index);
                parts.push(part);
            }
            let Some(first) = raw::wait_any(lifetime::session()?, &parts) else { return Ok(None) };
            if self.states[indices[first]].advance(Effort::Look)? {
                return Ok(Some(indices[first]));
            }
        }
    }

    fn finish(&self, index: usize) -> Report {
        let state = &self.states[index];
        if self.call == Call::GetStatus { state.report() } else { state.complete(&self.places[index]) }
    }

    /// Finishes these, which are over. If any has failed, all their statuses get their errors.
    fn finish_all(&self, indices: impl ExactSizeIterator<Item = usize>, statuses: &[Cell<Status>]) -> Result<()> {
        let (count, mut failures) = (indices.len(), Vec::new());
        for (place, index) in indices.enumerate().skip(self.succeeded) {
            if self.states[index].is_idle() {
                deliver_empty(statuses.get(place));
            } else if let Err(error) = self.finish(index).deliver(statuses.get(place)) {
                failures.push((place, index, error));
            }
        }
        let Some((_, index, first)) = failures.first() else { return Ok(()) };
        let codes = (0..count).map(|place| (place, MPI_SUCCESS));
        for (place, error) in codes.chain(failures.iter().map(|(place, _, error)| (*place, error.code()))) {
            statuses.get(place).inspect(|status| status.update(|old| Status { error, ..old }));
        }
        Err(first.clone().in_status(*index))
    }
}

fn room<'a>(statuses: Array<'a, Status>, count: usize) -> Result<&'a [Cell<Status>]> {
    statuses.cells(if statuses.address() == MPI_STATUSES_IGNORE { 0 } else { count })
}

fn any(list: List, index: &Cell<c_int>, flag: &Cell<c_int>, status: StatusOut) -> Result<()> {
    let found = if list.call == Call::Wait { list.wait_for_one()? } else { list.over().next().transpose()? };
    let are_all_idle = list.active().next().is_none();
    index.set(c_int::or_undefined(found));
    flag.set((found.is_some() || are_all_idle).into());
    if are_all_idle {
        deliver_empty(status);
    }
    found.map_or(Ok(()), |found| list.finish(found).deliver(status))
}

fn all(list: List, flag: &Cell<c_int>, statuses: Array<Status>) -> Result<()> {
    let effort = if list.call == Call::Wait { Effort::Wait } else { Effort::Look };
    flag.set(0);
    for state in &list.states {
        if !state.advance(effort)? {
            return Ok(());
        }
    }
    flag.set(1);
    list.finish_all(0..list.states.len(), room(statuses, list.states.len())?)
}

fn some(list: List, count: &Cell<c_int>, indices: Array<c_int>, statuses: Array<Status>) -> Result<()> {
    if list.call == Call::Wait {
        list.wait_for_one()?;
        // The wait may have found one that was over already, with the messages of others unread.
        lifetime::session()?.progress();
    }
    let over = list.over().collect::<Result<Vec<_>>>()?;
    count.set(c_int::or_undefined(list.active().next().map(|_| over.len())));
    indices.write(over.len() as isize, over.iter().map(|&index| index as c_int))?;
    list.finish_all(over.iter().copied(), room(statuses, over.len())?)
}

pub fn waitany(count: c_int, requests: Requests, index: &Cell<c_int>, status: StatusOut) -> Result<()> {
    // A loop that drains requests which are over would otherwise look at all of them each time.
    if let Some((place, first)) =
        requests.cells(count.count()?)?.iter().zip(0..).find(|(place, _)| !place.get().is_null())
    {
        let state = State::of(place.get())?;
        if !state.is_idle() && state.advance(Effort::Look)? {
            index.set(first);
            return state.complete(place).deliver(status);
        }
    }
    any(List::new(Call::Wait, count, requests)?, index, &Cell::new(0), status)
}

pub fn testany(
    count: c_int,
    requests: Requests,
    index: &Cell<c_int>,
    flag: &Cell<c_int>,
    status: StatusOut,
) -> Result<()> {
    any(List::new(Call::Test, count, requests)?, index, flag, status)
}

pub fn request_get_status_any(
    count: c_int,
    requests: Requests,
    index: &Cell<c_int>,
    flag: &Cell<c_int>,
    status: StatusOut,
) -> Result<()> {
    any(List::new(Call::GetStatus, count, requests)?, index, flag, status)
}

pub fn waitall(count: c_int, requests: Requests, statuses: Array<Status>) -> Result<()> {
    let places = requests.cells(count.count()?)?;
    let room = room(statuses, places.len())?;
    // A bad handle must be found before any request is waited for.
    let simple = if places.iter().all(|place| needs_no_object(place.get())) { places } else { &[] };
    let succeeded = simple.iter().zip(0..).take_while(|&(place, index)| succeed(place, room.get(index))).count();
    if succeeded == places.len() {
        return Ok(());
    }
    all(List { succeeded, ..List::new(Call::Wait, count, requests)? }, &Cell::new(0), statuses)
}

pub fn testall(count: c_int, requests: Requests, flag: &Cell<c_int>, statuses: Array<Status>) -> Result<()> {
    all(List::new(Call::Test, count, requests)?, flag, statuses)
}

pub fn request_get_status_all(
    count: c_int,
    requests: Requests,
    flag: &Cell<c_int>,
    statuses: Array<Status>,
) -> Result<()> {
    all(List::new(Call::GetStatus, count, requests)?, flag, statuses)
}

pub fn waitsome(
    count: c_int,
    requests: Requests,
    over: &Cell<c_int>,
    indices: Array<c_int>,
    statuses: Array<Status>,
) -> Result<()> {
    some(List::new(Call::Wait, count, requests)?, over, indices, statuses)
}

pub fn testsome(
    count: c_int,
    requests: Requests,
    over: &Cell<c_int>,
    indices: Array<c_int>,
    statuses: Array<Status>,
) -> Result<()> {
    some(List::new(Call::Test, count, requests)?, over, indices, statuses)
}

pub fn request_get_status_some(
    count: c_int,
    requests: Requests,
    over: &Cell<c_int>,
    indices: Array<c_int>,
    statuses: Array<Status>,
) -> Result<()> {
    some(List::new(Call::GetStatus, count, requests)?, over, indices, statuses)
}
