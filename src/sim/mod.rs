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

mod agenda;
mod world;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use stratos_drivers::sim::Network;
pub use stratos_drivers::sim::{Model, Transit};
use stratos_drivers::{Driver, Lane};

pub(crate) use self::world::World;
use crate::launch::Job;
use crate::setup::Parts;
use crate::{Address, Builder, Key, ProgressThread, Result, Session};

/// The ranks of one job on a simulated network. Dropping it kills them all.
///
/// A wait that nothing could ever end panics, rather than hang.
pub struct Cluster {
    world: Arc<World>,
    sessions: Vec<Session>,
}

/// Some of a link's lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[doc(hidden)]
pub enum Lanes {
    /// Every lane.
    All,
    /// The lane of the handshake, of control and of urgent small messages.
    Express,
    /// The lane of all else, and the copies between regions.
    Main,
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
        let addresses = (0_u128..).zip(&nodes).map(|(rank, drivers)| Address::new(rank.to_be_bytes(), drivers));
        let world = Arc::new(World::new(network, addresses));
        let mut cluster = Cluster { world: world.clone(), sessions: Vec::new() };
        for (rank, drivers) in nodes.into_iter().enumerate() {
            let (builder, network) = (settings(rank), world.network.clone());
            let parts = Parts {
                drivers,
                address: world.address_of(rank),
                job: Job::new(rank as u32, ranks, [0; 12]),
                key: Key::from_bytes([0; 32]),
                clock: Box::new(move || network.now()),
                world: Some(world.clone()),
                thread: ProgressThread::Off,
            };
            let session = builder.build_on(parts)?;
            world.seat(rank, &session.shared);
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

    /// Takes the least step that there is: one rank makes some progress or, if none can, time moves to the next event.
    ///
    /// If there is none within `limit`, it gives false, and that much time has passed. `Duration::MAX` is no limit, and
    /// lets none pass in vain.
    pub fn step(&self, limit: Duration) -> bool {
        self.world.step(self.world.deadline(Some(limit)))
    }

    /// Stops a rank from making progress while others wait, as if it were computing, or lets it again.
    pub fn set_paused(&self, rank: usize, paused: bool) {
        self.world.set_paused(rank, paused);
    }

    /// Has lanes hold what rank `from` sends to rank `to` from now on, or deliver it and go on. The link need not be
    /// open.
    ///
    /// What has left already still arrives. If `from` is killed, what is held is lost, and the lanes' end is held
    /// instead.
    #[doc(hidden)]
    pub fn set_stalled(&self, from: usize, to: usize, lanes: Lanes, stalled: bool) {
        assert!(from.max(to) < self.sessions.len(), "there is no rank {}", from.max(to));
        let lanes: &[Lane] = match lanes {
            Lanes::All => &Lane::BOTH,
            Lanes::Express => &[Lane::Express],
            Lanes::Main => &[Lane::Main],
        };
        lanes.iter().for_each(|&lane| self.world.network.set_stalled(from, to, lane, stalled));
    }

    /// Sets the speed of a rail's ports from now on, in bytes per second. It panics if there is no such rail.
    pub fn set_bandwidth(&self, rail: usize, bytes_per_second: u64) {
        self.world.network.set_bandwidth(rail, bytes_per_second);
    }

    /// Breaks the link between two ranks on one rail, if they have one. What is in flight on it is lost.
    pub fn cut(&self, ranks: [usize; 2], rail: usize) {
        self.world.network.cut(ranks, rail);
    }

    /// Starts what [`Session::close`] does, without waiting. It goes on as the cluster runs, with no time limit.
    #[doc(hidden)]
    pub fn start_close(&self, rank: usize) {
        self.world.start_close(rank, &mut self.sessions[rank].shared.lock());
    }

    /// Ends a rank's links with no goodbye, as if its process had died.
    pub fn kill(&self, rank: usize) {
        world::kill(&mut self.sessions[rank].shared.lock());
    }

    /// The bytes of unexpected messages that a rank holds.
    #[doc(hidden)]
    pub fn unexpected_bytes(&self, rank: usize) -> usize {
        world::inspect(&self.sessions[rank].shared, |core| core.unexpected()).0
    }

    /// The number of unexpected messages that a rank holds, with or without their bytes.
    #[doc(hidden)]
    pub fn unexpected_envelopes(&self, rank: usize) -> usize {
        world::inspect(&self.sessions[rank].shared, |core| core.unexpected()).1
    }

    /// Panics if a session's own records disagree with each other, which is a bug in Stratos. It looks at them all.
    #[doc(hidden)]
    pub fn check_invariants(&self) {
        for session in &self.sessions {
            world::inspect(&session.shared, |core| core.check_invariants());
        }
    }

    /// What has been handed to the network since the last call.
    pub fn take_log(&self) -> Vec<Transit> {
        self.world.network.take_log()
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
