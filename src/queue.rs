//! Completion queues.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use slab::Slab;
use stratos_pioman::{Grade, Waiter};

use crate::engine::{Engine, Guard};
use crate::protocol::{Notify, QueueId};
use crate::sender::Started;
use crate::shared::Shared;
use crate::{Completion, Error, Failed, Request, Session};

/// Holds requests, and gives them back in the order in which they end, at a cost that does not grow with their number.
///
/// Each comes back with the token of yours that it was added with. Dropping the queue drops its requests.
pub struct CompletionQueue<B, T = u64> {
    shared: Arc<Shared>,
    id: QueueId,
    pending: Slab<(T, Request<B>, Grade)>,
    /// How many of those have each grade. A wait has the highest.
    grades: [usize; 3],
}

impl<B, T> CompletionQueue<B, T> {
    /// An empty queue for requests of `session`.
    pub fn new(session: &Session) -> Self {
        let id = session.shared.lock().core.requests.add_queue();
        CompletionQueue { shared: session.shared.clone(), id, pending: Slab::new(), grades: [0; 3] }
    }

    /// Adds a request. One of another session is an error, and is given back.
    pub fn push(&mut self, token: T, request: Request<B>) -> Result<(), Failed<Request<B>>> {
        if !Arc::ptr_eq(&request.shared, &self.shared) {
            return Err(Failed { error: Error::invalid("the request belongs to another session"), buffer: request });
        }
        let (requests, number) = (&mut self.shared.lock().core.requests, self.pending.vacant_key());
        let grade = requests.grade(request.id());
        self.grades[grade as usize] += 1;
        match request.state {
            Started::Done(_) => requests.push_to_queue(self.id, number),
            Started::Pending(id) => drop(requests.set_notify(id, Notify::Queue(self.id, number))),
        }
        self.pending.insert((token, request, grade));
        Ok(())
    }

    /// The number of requests that it holds, over or not.
    pub fn len(&self) -> usize {
        self.pending.len()
    }

    /// Whether it holds none.
    pub fn is_empty(&self) -> bool {
        self.pending.is_empty()
    }

    /// The next request that is over, if there is one after some progress.
    pub fn test(&mut self) -> Option<(T, Completion<B>)> {
        self.next(|shared, engine, any| shared.test(engine, any))
    }

    /// Waits for the next request to be over. Gives `None` if the queue is empty.
    pub fn wait(&mut self) -> Option<(T, Completion<B>)> {
        let waiter = self.waiter();
        self.next(|shared, engine, any| shared.wait_as(engine, waiter, None, any))
    }

    /// As [`wait`](Self::wait), but also gives `None` after `limit`.
    pub fn wait_timeout(&mut self, limit: Duration) -> Option<(T, Completion<B>)> {
        let waiter = self.waiter();
        self.next(|shared, engine, any| shared.wait_as(engine, waiter, Some(limit), any))
    }

    /// Calls [`Request::cancel`] on the requests whose tokens `pick` picks. They still come out of the queue.
    pub fn cancel(&mut self, mut pick: impl FnMut(&T) -> bool) {
        self.pending
            .iter_mut()
            .filter(|(_, (token, ..))| pick(token))
            .for_each(|(_, (_, request, _))| request.cancel());
    }

    fn waiter(&self) -> Waiter {
        let grade = [Grade::High, Grade::Normal].into_iter().find(|&grade| self.grades[grade as usize] > 0);
        Waiter { grade: grade.unwrap_or(Grade::Low), deadline: None, key: Some(self.id as u64) }
    }

    fn next(
        &mut self,
        await_any: impl FnOnce(&Shared, &mut Guard<'_>, &dyn Fn(&mut Engine) -> bool) -> bool,
    ) -> Option<(T, Completion<B>)> {
        if self.is_empty() {
            return None;
        }
        let (mut engine, id) = (self.shared.lock(), self.id);
        await_any(&self.shared, &mut engine, &|engine| !engine.core.requests.queue(id).is_empty());
        let (token, request, grade) = self.pending.remove(engine.core.requests.queue(id).pop_front()?);
        drop(engine);
        self.grades[grade as usize] -= 1;
        Some((token, request.wait()))
    }
}

impl<B, T> Drop for CompletionQueue<B, T> {
    fn drop(&mut self) {
        if self.shared.is_inherited() {
            return;
        }
        let requests = &mut self.shared.lock().core.requests;
        for (_, (_, request, _)) in &self.pending {
            if let Started::Pending(id) = request.state {
                requests.set_notify(id, Notify::Caller);
            }
        }
        requests.remove_queue(self.id);
    }
}

impl<B, T> fmt::Debug for CompletionQueue<B, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CompletionQueue").field("len", &self.len()).finish_non_exhaustive()
    }
}
