//! One endpoint.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::shared::Shared;
use crate::{Address, Builder, Error, Events, Flow, Key, Peer, Qos, Result, engine};

/// One endpoint, which sends to and receives from its peers on [`Flow`]s.
///
/// Clones are cheap and are the same session; any thread may use one. A wait, a test or
/// [`progress`](Session::progress) advances all of a session's transfers, and between calls its
/// [progress thread](crate::ProgressThread) does.
///
/// It closes by [`close`](Session::close), or when its last clone, flow, request and subscription have been dropped.
///
/// A child made by `fork` cannot use its parent's sessions. There, dropping and closing do nothing, and other calls panic.
#[derive(Clone)]
pub struct Session {
    pub(crate) shared: Arc<Shared>,
}

impl Session {
    /// This rank's session of the job that the launcher started, with default settings. With no launcher it is rank 0
    /// of 1.
    ///
    /// It waits for the other ranks to make theirs. A job can make several, if all its ranks do so in the same order.
    pub fn from_env() -> Result<Session> {
        Session::builder().build_from_env()
    }

    /// For a session with other settings, or one that stands alone.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// This session's rank in its job, from 0.
    pub fn rank(&self) -> usize {
        self.shared.job.rank as usize
    }

    /// The number of ranks in the job.
    pub fn size(&self) -> usize {
        self.shared.job.size as usize
    }

    /// Which program this rank runs, from 0, in a job that was started with several. It is `None` with no launcher, or
    /// with one that does not say.
    pub fn app_number(&self) -> Option<usize> {
        self.shared.job.app_number()
    }

    /// Ends this process with the status `code`, and has the launcher end all the other ranks.
    ///
    /// Rust's stdout and C's streams are flushed first. Nothing else runs, as the other threads may be anywhere: no
    /// destructor, and no `atexit` handler. A status keeps only its low byte, so a non-zero `code` whose low byte is 0
    /// becomes 1.
    pub fn abort(&self, code: i32) -> ! {
        self.shared.job.abort(code)
    }

    /// The peer of a rank, which may be this session's own. Its link opens at the first send or receive that names it.
    pub fn peer(&self, rank: usize) -> Result<Peer> {
        self.shared.peer(rank)
    }

    /// The address at which this session listens, for others to [`connect`](Session::connect) to.
    pub fn address(&self) -> &Address {
        &self.shared.address
    }

    /// The key that those others must be [built with](Builder::key).
    pub fn key(&self) -> &Key {
        &self.shared.key
    }

    /// Opens a link to the session at `address`.
    ///
    /// That session needs no call to accept: it learns of this one from its [`events`](Session::events), or from a
    /// receive from [`Any`](crate::Any). A failure lists what was tried.
    pub fn connect(&self, address: &Address) -> Result<Peer> {
        self.connect_timeout(address, Duration::MAX).map(|peer| peer.expect("a wait with no limit ends in success"))
    }

    /// As [`connect`](Session::connect), but gives `None` if there is no answer in time. The attempt then goes on.
    pub fn connect_timeout(&self, address: &Address, limit: Duration) -> Result<Option<Peer>> {
        let mut engine = self.shared.lock();
        engine.core.check_open(None)?;
        let peer = engine.peer_at(address, None);
        engine.reach(peer.index);
        let state = |engine: &engine::Engine| engine.core.check_peer(peer).map(|()| engine.is_linked(peer.index));
        self.shared.wait(&mut engine, Some(limit), |engine| state(engine) != Ok(false));
        match state(&engine) {
            // It answered, and what it sent before it left is there to be received.
            Err(Error::PeerLeft { .. }) => Ok(Some(peer)),
            state => state.map(|linked| linked.then_some(peer)),
        }
    }

    /// The other sessions to which a link is open now.
    pub fn peers(&self) -> Vec<Peer> {
        self.shared.lock().linked_peers()
    }

    /// Subscribes to the peers that join, leave and fail from now on. Those that are linked already count as joining now.
    pub fn events(&self) -> Events {
        Events::new(&self.shared)
    }

    /// The name of the driver that carries the link to `peer`, such as `"shm"`, if one is open.
    pub fn driver(&self, peer: Peer) -> Option<&'static str> {
        let engine = self.shared.lock();
        engine.driver_to(engine.core.peer_id(peer).ok()?)
    }

    /// Opens the flow of this label with a QoS. The peer needs no word of it, and may give the flow another.
    ///
    /// If the flow is open already, this is another handle to it and its QoS is replaced. The QoS holds until the
    /// flow's last handle has been dropped and its last request has finished.
    pub fn flow(&self, label: u32, qos: Qos) -> Result<Flow> {
        let mut engine = self.shared.lock();
        let id = engine.core.open_flow(label, &qos)?;
        engine::flush_control(&mut engine);
        Ok(Flow { shared: self.shared.clone(), id, label })
    }

    /// Does what can be done without blocking, up to about one slice, and runs the callbacks that are due. Gives
    /// whether there was anything to do.
    pub fn progress(&self) -> bool {
        self.shared.progress(&mut self.shared.lock(), |_| false)
    }

    /// Closes the session, for all its clones.
    ///
    /// Receives that have no message yet fail with [`Error::Closed`], and messages not yet received are dropped.
    /// Collectives under way are given up. Sends
    /// that have been started are delivered, and then each peer sees that this one has left. A large message has to be
    /// received for that, so closing waits, up to the [time limit](Builder::close_timeout). It waits beyond
    /// that only for a peer that has been stopped in the middle of a copy to or from this process's memory, for a
    /// reduction's operation that another thread is in (unless it is called from one), and as long again for a callback
    /// that the progress thread is running.
    ///
    /// Then it prints the [stats](Builder::stats) and writes the [trace](Builder::trace), if those are on. For that it
    /// waits while other ranks write theirs, and gives up if one holds the file for 30 s without writing.
    pub fn close(&self) -> Result<()> {
        if self.shared.is_inherited() {
            return Ok(());
        }
        self.shared.job.note_closed();
        self.shared.close()
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").field("rank", &self.rank()).field("size", &self.size()).finish_non_exhaustive()
    }
}
