//! Sessions on a simulated network, in virtual time: for exact tests of QoS, and of policies of your own.
//!
//! These are ordinary sessions, to be used from one thread. Whenever one of them waits, all of them make progress and
//! time moves on. Only the network takes time.
//!
//! ```
//! use stratos::sim::{Cluster, Model};
//! use stratos::{Priority, Qos};
//!
//! let cluster = Cluster::new(2, Model::default())?;
//! let (sender, receiver) = (cluster.session(0), cluster.session(1));
//! let bulk = receiver.flow(1, Qos::fifo())?.irecv_vec::<u8>(receiver.peer(0)?, 0)?;
//! sender.flow(1, Qos::fifo())?.isend(sender.peer(1)?, 0, vec![0_u8; 10_000_000])?;
//! sender.flow(2, Qos::priority(Priority::HIGH))?.send(sender.peer(1)?, 0, "stop")?;
//!
//! receiver.flow(2, Qos::fifo())?.recv_vec::<u8>(receiver.peer(0)?, 0)?;
//! assert!(cluster.now().as_micros() < 100);
//! bulk.wait()?;
//! assert_eq!(cluster.now().as_millis(), 10);
//! # Ok::<(), stratos::Error>(())
//! ```

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use stratos_drivers::Driver;
use stratos_drivers::sim::Network;
pub use stratos_drivers::sim::{Model, Transit};
use stratos_pioman::{Look, Polled};

use crate::builder::Parts;
use crate::engine::{self, Engine, Guard};
use crate::launch::Job;
use crate::protocol::Time;
use crate::shared::{Shared, run_callbacks};
use crate::{Address, Builder, Key, ProgressThread, Result, Session};

/// The ranks of one job on a simulated network. Dropping it kills them all.
///
/// A wait that nothing could ever end panics, rather than hang.
pub struct Cluster {
    world: Arc<World>,
    sessions: Vec<Session>,
}

/// What a simulated session needs in order to wait.
pub(crate) struct World {
    network: Network,
    ranks: Vec<Rank>,
}

struct Rank {
    address: Address,
    shared: OnceLock<Weak<Shared>>,
    paused: AtomicBool,
}

impl Cluster {
    /// `ranks` sessions with default settings.
    pub fn new(ranks: u32, model: Model) -> Result<Cluster> {
        Cluster::with_settings(ranks, model, |_| Session::builder())
    }

    /// `ranks` sessions, each with the settings given for its rank. Those that concern drivers or threads are ignored.
    pub fn with_settings(ranks: u32, model: Model, mut settings: impl FnMut(usize) -> Builder) -> Result<Cluster> {
        let network = Network::new(model);
        let nodes: Vec<Vec<Box<dyn Driver>>> = (0..ranks).map(|_| vec![Box::new(network.add_node()) as _]).collect();
        let rank = |(rank, drivers): (u128, &Vec<_>)| {
            let address = Address::new(rank.to_be_bytes(), drivers);
            Rank { address, shared: OnceLock::new(), paused: AtomicBool::new(false) }
        };
        let world = Arc::new(World { network, ranks: (0..).zip(&nodes).map(rank).collect() });
        let mut cluster = Cluster { world: world.clone(), sessions: Vec::new() };
        for (rank, drivers) in nodes.into_iter().enumerate() {
            let (mut builder, network) = (settings(rank), world.network.clone());
            let parts = Parts {
                drivers,
                address: world.address_of(rank),
                job: Job::new(rank as u32, ranks, [0; 12]),
                key: Key::from_bytes([0; 32]),
                clock: Box::new(move || network.now()),
                world: Some(world.clone()),
                thread: ProgressThread::Off,
            };
            let rules = builder.rules()?;
            let session = builder.assemble(rules, parts)?;
            world.ranks[rank].shared.get_or_init(|| Arc::downgrade(&session.shared));
            cluster.sessions.push(session);
        }
        Ok(cluster)
    }

    /// A rank's session. Like the other methods that take a rank, it panics if there is no such rank.
    pub fn session(&self, rank: usize) -> &Session {
        &self.sessions[rank]
    }

    /// The virtual time since the cluster was made.
    pub fn now(&self) -> Duration {
        Duration::from_nanos(self.world.network.now())
    }

    /// Runs the cluster until it has nothing left to do.
    pub fn run(&self) {
        while self.world.turn(None, None) {}
    }

    /// Runs the cluster for exactly this long.
    pub fn run_for(&self, span: Duration) {
        let end = self.world.deadline(Some(span));
        while self.world.turn(end, None) {}
    }

    /// Stops a rank from making progress while others wait, as if it were computing, or lets it again.
    pub fn set_paused(&self, rank: usize, paused: bool) {
        self.world.ranks[rank].paused.store(paused, Ordering::Relaxed);
    }

    /// Ends a rank's links with no goodbye, as if its process had died.
    pub fn kill(&self, rank: usize) {
        kill(&mut self.sessions[rank].shared.lock());
    }

    /// The bytes of unexpected messages that a rank holds.
    pub fn unexpected_bytes(&self, rank: usize) -> usize {
        self.sessions[rank].shared.lock().core.unexpected().0
    }

    /// The number of unexpected messages that a rank holds, with or without their bytes.
    pub fn unexpected_envelopes(&self, rank: usize) -> usize {
        self.sessions[rank].shared.lock().core.unexpected().1
    }

    /// What has been handed to the network since the last call.
    pub fn take_log(&self) -> Vec<Transit> {
        self.world.network.take_log()
    }
}

fn kill(engine: &mut Guard<'_>) {
    engine.abort();
    while !engine.finish_close() {
        engine::step(engine, Look::Quick);
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        (0..self.sessions.len()).for_each(|rank| self.kill(rank));
        // Callbacks may hold handles to their own sessions.
        self.sessions.iter().for_each(|session| drop(session.close()));
    }
}

impl fmt::Debug for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cluster").field("ranks", &self.sessions.len()).field("now", &self.now()).finish()
    }
}

/// One step of one session. Gives whether it did anything, and its next timer.
fn step(engine: &mut Guard<'_>) -> (bool, Option<Time>) {
    let moved = (engine::step(engine, Look::Quick) != Polled::Idle) | run_callbacks(engine);
    (moved || engine.has_work(), engine.next_timer())
}

impl World {
    pub fn address_of(&self, rank: usize) -> Address {
        self.ranks[rank].address.clone()
    }

    fn deadline(&self, limit: Option<Duration>) -> Option<Time> {
        self.network.now().checked_add(limit?.as_nanos().try_into().ok()?)
    }

    /// Steps every running session or, if none can move, moves time on. Gives false when there is nothing left to do
    /// before the deadline. A waiter that is paused, or being dropped, gives the `timer` of its own.
    fn turn(&self, deadline: Option<Time>, mut timer: Option<Time>) -> bool {
        let mut moved = false;
        for rank in self.ranks.iter().filter(|rank| !rank.paused.load(Ordering::Relaxed)) {
            if let Some(shared) = rank.shared.get().and_then(Weak::upgrade) {
                let (stepped, next) = step(&mut shared.lock());
                moved |= stepped;
                timer = timer.into_iter().chain(next).min();
            }
        }
        let next = timer.into_iter().chain(self.network.next_event()).min();
        match next.filter(|&next| deadline.is_none_or(|deadline| next <= deadline)) {
            _ if moved => {}
            Some(next) => self.network.advance_to(next),
            None => {
                deadline.inspect(|&deadline| self.network.advance_to(deadline));
                return false;
            }
        }
        true
    }

    #[cold]
    pub fn wait(
        &self,
        engine: &mut Guard<'_>,
        limit: Option<Duration>,
        done: &mut dyn FnMut(&mut Engine) -> bool,
    ) -> bool {
        let deadline = self.deadline(limit);
        loop {
            let (moved, timer) = step(engine);
            if done(engine) {
                return true;
            } else if moved || engine.unlocked(|| self.turn(deadline, timer)) {
                continue;
            } else if deadline.is_some() {
                return false;
            }
            // The wait may be what keeps a borrowed buffer alive, so the session lets go of all buffers first.
            kill(engine);
            assert!(std::thread::panicking(), "deadlock: nothing in the simulated cluster can end this wait");
        }
    }
}
