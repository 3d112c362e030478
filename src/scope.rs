//! Non-blocking calls on borrowed buffers.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use parking_lot::Mutex;
use smallvec::SmallVec;

use crate::data::Held;
use crate::protocol::{RequestId, Sink};
use crate::sender::Started;
use crate::shared::Shared;
use crate::{
    Borrowed, Collective, DataMut, Error, Flow, Message, Peer, PeerFilter, Request, Result, Sender, Session, TagFilter,
};

/// Starts requests on buffers that are borrowed until the scope ends: see [`Session::scope`].
pub struct Scope<'scope, 'env: 'scope> {
    loans: &'scope Loans,
    /// Invariant, as in `std::thread::Scope`, so that neither lifetime can be shortened to let a local be lent.
    lifetimes: PhantomData<(&'scope mut &'scope (), &'env mut &'env ())>,
}

/// The requests that a scope has started. It lives where the program cannot forget it.
struct Loans {
    shared: Arc<Shared>,
    requests: Mutex<SmallVec<[RequestId; 16]>>,
}

impl Session {
    /// Runs `body`, which may start requests on borrowed buffers, and then waits for those that it did not.
    ///
    /// The first error among the requests that were dropped is the scope's; one that is kept tells its own. If `body`
    /// fails or panics, they are all cancelled first.
    ///
    /// ```
    /// # use stratos::{Qos, Session};
    /// # let session = Session::builder().drivers("shm").build()?;
    /// # let (halo, neighbour) = (session.flow(0, Qos::fifo())?, session.peer(0)?);
    /// let (edge, mut ghost) = ([1.0; 100], [0.0; 100]);
    /// session.scope(|scope| {
    ///     scope.irecv(&halo, neighbour, 0, &mut ghost)?;
    ///     scope.isend(&halo, neighbour, 0, &edge)?;
    ///     Ok(())
    /// })?;
    /// assert_eq!(ghost, edge);
    /// # Ok::<(), stratos::Error>(())
    /// ```
    pub fn scope<'env, R>(&self, body: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> Result<R>) -> Result<R> {
        let loans = Loans { shared: self.shared.clone(), requests: Mutex::default() };
        let value = body(&Scope { loans: &loans, lifetimes: PhantomData })?;
        loans.finish().map(|()| value)
    }
}

impl Loans {
    fn check(&self, flow: &Flow) -> Result<()> {
        let ours = Arc::ptr_eq(&flow.shared, &self.shared);
        if ours { Ok(()) } else { Err(Error::invalid("the flow and the scope belong to different sessions")) }
    }

    fn add<B>(&self, started: Started, buffer: Held<B>) -> Request<B> {
        if let Started::Pending(id) = started {
            let mut requests = self.requests.lock();
            // Forgets those that have been waited for, so that a long scope does not grow.
            if requests.len() == requests.capacity() {
                let engine = self.shared.lock();
                requests.retain(|&mut id| engine.core.requests.exists(id));
                let unfinished = requests.len();
                requests.reserve(unfinished);
            }
            requests.push(id);
        }
        Request::scoped(&self.shared, started, buffer)
    }

    fn finish(&self) -> Result<()> {
        let (mut requests, mut result) = (self.requests.lock(), Ok(()));
        let mut engine = self.shared.lock();
        for &id in requests.iter() {
            self.shared.wait_for(&mut engine, id);
        }
        for outcome in requests.drain(..).filter_map(|id| engine.core.requests.let_go(id)) {
            result = result.and(outcome.result.map(drop));
        }
        result
    }
}

impl Drop for Loans {
    fn drop(&mut self) {
        let requests = self.requests.get_mut();
        if !requests.is_empty() && !self.shared.is_inherited() {
            let mut engine = self.shared.lock();
            self.shared.recall(&mut engine, requests);
            requests.iter().for_each(|&id| drop(engine.core.requests.let_go(id)));
        }
    }
}

impl<'scope> Scope<'scope, '_> {
    /// As [`Flow::isend`], on a flow or a [`Sender`]. The request may be dropped: the scope then waits for it.
    pub fn isend<'a, B: Borrowed + 'scope>(
        &'scope self,
        flow: impl Into<Sender<'a>>,
        to: Peer,
        tag: u64,
        buffer: B,
    ) -> Result<Request<B>> {
        let sender = flow.into();
        self.loans.check(sender.flow)?;
        let buffer = Held::new(buffer);
        // SAFETY: the bytes are borrowed for 'scope, and the loans outlast any request that is not done.
        Ok(self.loans.add(unsafe { sender.isend_layout(to, tag, buffer.layout()) }?, buffer))
    }

    /// As [`Flow::irecv`]. The request may be dropped: the scope then waits for it.
    pub fn irecv<B: Borrowed + DataMut + 'scope>(
        &'scope self,
        flow: &Flow,
        from: impl Into<PeerFilter>,
        tag: impl Into<TagFilter>,
        buffer: B,
    ) -> Result<Request<B>> {
        self.loans.check(flow)?;
        let mut buffer = Held::new(buffer);
        // SAFETY: as in `isend`; the request gives the borrow back only once it is done.
        let id = unsafe { flow.irecv_layout(from.into(), tag.into(), buffer.layout_mut(), Sink::Buffer) }?;
        Ok(self.loans.add(Started::Pending(id), buffer))
    }

    /// As [`Collective::start`]. The request may be dropped: the scope then waits for it.
    pub fn start<B: Borrowed + 'scope>(&'scope self, collective: Collective<'_, B>) -> Result<Request<B>> {
        self.loans.check(collective.group().flow())?;
        // SAFETY: as in `irecv`.
        let (id, buffer) = unsafe { collective.lend() }?;
        Ok(self.loans.add(Started::Pending(id), buffer))
    }

    /// As [`Message::irecv`].
    pub fn irecv_claimed<B: Borrowed + DataMut + 'scope>(
        &'scope self,
        mut message: Message,
        buffer: B,
    ) -> Result<Request<B>> {
        self.loans.check(&message.flow)?;
        let mut buffer = Held::new(buffer);
        // SAFETY: as in `irecv`.
        let id = unsafe { message.irecv_layout(buffer.layout_mut()) }?;
        Ok(self.loans.add(Started::Pending(id), buffer))
    }
}

impl fmt::Debug for Scope<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope").finish_non_exhaustive()
    }
}
