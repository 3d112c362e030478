//! Putting a session together.

use std::io;
use std::sync::Arc;
use std::time::Instant;

use stratos_drivers::Driver;
use stratos_pioman::Server;
use stratos_strategies::{Policy, Strategy};

use super::Settings;
use super::drivers::start_drivers;
use super::sources::warn_of_unknown_variables;
use crate::engine::Engine;
use crate::key::random_bytes;
use crate::launch::{Job, Launcher};
use crate::observe::{Outputs, log};
use crate::protocol::handshake::Identity;
use crate::protocol::{Clock, Core, SELF};
use crate::shared::Shared;
use crate::sim::World;
use crate::{Address, Error, Key, ProgressThread, Result, Session};

/// What a session is made of, besides its settings.
pub(crate) struct Parts {
    pub drivers: Vec<Box<dyn Driver>>,
    pub address: Address,
    pub job: Job,
    pub key: Key,
    pub clock: Clock,
    pub world: Option<Arc<World>>,
    pub thread: ProgressThread,
}

impl Settings {
    /// Makes a session on this host's drivers, as a rank of the launcher's job if there is one.
    pub(crate) fn start(
        mut self,
        policies: Vec<Box<dyn Policy>>,
        launcher: Option<&'static Launcher>,
    ) -> Result<Session> {
        // The ranks of a job mostly have the same variables.
        if launcher.is_none_or(|launcher| launcher.rank == 0) {
            warn_of_unknown_variables();
        }
        let strategy = self.make_strategy(policies);
        self.check()?;
        log::show(self.log.value);
        let drivers = start_drivers(&self)?;
        self.check_overrides(&strategy, drivers.iter().map(Box::as_ref));
        self.check()?;
        // Before the ranks meet, so that none starts the trace afresh after another has written to it.
        let outputs = Outputs::prepare(&self)?;
        let address = Address::new(random_bytes()?, &drivers);
        let (job, key) = match launcher {
            Some(launcher) => launcher.join(&address)?,
            None => (Job::new(0, 1, random_bytes()?), Key::random()?),
        };
        let names = Vec::from_iter(drivers.iter().map(|driver| driver.name())).join(", ");
        log::event!(info, rank = job.rank, "the session starts in a job of {}, on {names}", job.size);
        let start = Instant::now();
        let clock = Box::new(move || start.elapsed().as_nanos() as u64);
        let parts = Parts { drivers, address, job, key, clock, world: None, thread: self.thread.value };
        self.assemble(strategy, outputs, parts)
    }

    /// Makes a session of parts that stand in for a host's.
    pub(crate) fn start_on(mut self, policies: Vec<Box<dyn Policy>>, parts: Parts) -> Result<Session> {
        let strategy = self.make_strategy(policies);
        self.check()?;
        let outputs = Outputs::prepare(&self)?;
        self.assemble(strategy, outputs, parts)
    }

    fn assemble(self, strategy: Strategy, outputs: Outputs, parts: Parts) -> Result<Session> {
        let Parts { drivers, address, job, key, clock, world, thread } = parts;
        let descriptors = drivers.iter().filter_map(|driver| driver.descriptor()).map(|fd| fd.try_clone_to_owned());
        let descriptors = descriptors.collect::<io::Result<_>>();
        let mut core = Core::new(strategy, self.limits(), clock, u32::from_ne_bytes(random_bytes()?));
        core.observer = Outputs::observer(&self, world.is_none().then(|| core.now()));
        core.overrides = self.overrides;
        let key = self.key.value.map_or(key, |(key, _)| key);
        let mut engine =
            Engine::new(core, drivers, Identity { id: address.id, job: job.id, rank: job.rank }, key.clone(), job.size);
        engine.set_max_links(self.rails.value);
        let this = engine.core.peer_handle(SELF);
        let server = descriptors.and_then(|descriptors| Server::new(engine, descriptors));
        let server = Arc::new(server.map_err(|error| Error::io("make a session", error))?);
        let thread = thread.start(&server)?.into();
        let (close_timeout, outputs) = (self.close_timeout.value, Some(outputs).into());
        let generation = stratos_drivers::fork_generation();
        let shared = Shared { server, thread, address, key, this, job, close_timeout, outputs, world, generation };
        Ok(Session { shared: Arc::new(shared) })
    }
}
