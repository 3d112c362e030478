//! Hearing of peers that join, leave and fail.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::data::Held;
use crate::engine::Engine;
use crate::protocol::{RequestId, SubscriptionId};
use crate::shared::Shared;
use crate::{Peer, Request, Result};

/// A change in the peers to which a session has links.
///
/// A peer joins once, and then leaves or fails once. By then all that will ever come from it has come, and can still be
/// received. A peer that was dialled and could not be reached fails without having joined.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// A link to the peer has opened, whichever end dialled.
    #[non_exhaustive]
    Joined {
        /// Which peer.
        peer: Peer,
    },
    /// The peer has closed its session.
    #[non_exhaustive]
    Left {
        /// Which peer.
        peer: Peer,
    },
    /// The peer could not be reached, went without closing its session, or broke the protocol.
    #[non_exhaustive]
    Failed {
        /// Which peer.
        peer: Peer,
        /// What happened, for people to read.
        cause: Arc<str>,
    },
}

impl Event {
    /// The peer that it is about.
    pub fn peer(&self) -> Peer {
        let (Event::Joined { peer } | Event::Left { peer } | Event::Failed { peer, .. }) = self;
        *peer
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Event::Joined { peer } => write!(f, "{peer} has joined"),
            Event::Left { peer } => write!(f, "{peer} has left"),
            Event::Failed { peer, cause } => write!(f, "{peer} has failed: {cause}"),
        }
    }
}

/// A subscription to a session's [`Event`]s, from [`Session::events`](crate::Session::events).
///
/// ```
/// use stratos::{Event, Session};
///
/// let master = Session::builder().drivers("shm").build()?;
/// let events = master.events();
///
/// let worker = Session::builder().drivers("shm").key(master.key().clone()).build()?;
/// worker.connect(master.address())?;
/// worker.close()?;
///
/// let joined = events.wait()?;
/// assert!(matches!(events.wait()?, Event::Left { peer, .. } if peer == joined.peer()));
/// # Ok::<(), stratos::Error>(())
/// ```
///
/// It keeps each event until that is taken, so drop a subscription that you no longer read. Once the session has closed
/// and no event is left, its calls fail with [`Error::Closed`](crate::Error::Closed).
pub struct Events {
    pub(crate) shared: Arc<Shared>,
    id: SubscriptionId,
}

impl Events {
    pub(crate) fn new(shared: &Arc<Shared>) -> Events {
        Events { shared: shared.clone(), id: shared.lock().core.subscribe() }
    }

    /// Waits for the next event.
    pub fn wait(&self) -> Result<Event> {
        self.wait_timeout(Duration::MAX).map(|event| event.expect("a wait with no limit ends in success"))
    }

    /// As [`wait`](Events::wait), but gives `None` after `limit`.
    pub fn wait_timeout(&self, limit: Duration) -> Result<Option<Event>> {
        let mut engine = self.shared.lock();
        self.shared.wait(&mut engine, Some(limit), |engine| self.has_answer(engine));
        engine.core.take_event(self.id)
    }

    /// The next event, if there is one after some progress.
    pub fn test(&self) -> Result<Option<Event>> {
        let mut engine = self.shared.lock();
        self.shared.test(&mut engine, |engine| self.has_answer(engine));
        engine.core.take_event(self.id)
    }

    /// A request that is over as soon as an event is waiting. It takes none: call [`test`](Events::test) for that.
    ///
    /// It lets one wait cover both events and messages, in [`wait_any`](crate::wait_any), a
    /// [`CompletionQueue`](crate::CompletionQueue), a callback or a task. Its buffer is an empty one of the type that
    /// the other requests have. It is cancelled if the subscription is dropped.
    pub fn ready<B: Default + Send + 'static>(&self) -> Request<B> {
        Request::receiving(&self.shared, self.watch(), Held::new(B::default()))
    }

    pub(crate) fn watch(&self) -> RequestId {
        self.shared.lock().core.watch_events(self.id)
    }

    fn has_answer(&self, engine: &Engine) -> bool {
        engine.core.has_event(self.id) != Ok(false)
    }
}

impl Drop for Events {
    fn drop(&mut self) {
        if !self.shared.is_inherited() {
            self.shared.lock().core.unsubscribe(self.id);
        }
    }
}

impl fmt::Debug for Events {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Events").finish_non_exhaustive()
    }
}
