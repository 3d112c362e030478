//! A session's settings, and its making.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fmt, io};

use stratos_drivers::Driver;
use stratos_pioman::Server;
use stratos_strategies::{Policy, PolicyId};

use crate::engine::Engine;
use crate::key::random_bytes;
use crate::launch::{Job, Launcher};
use crate::protocol::handshake::Identity;
use crate::protocol::{Clock, Core, Limits, SELF};
use crate::setup::{Given, Settings, start_drivers};
use crate::shared::Shared;
use crate::sim::World;
use crate::{Address, Error, Key, ProgressThread, Result, Session, Survey};

type Rules = stratos_strategies::Strategy;

const CLOSE_TIMEOUT: Duration = Duration::from_secs(30);

/// How a session schedules its messages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Strategy {
    /// Each flow gets the QoS that it asks for.
    #[default]
    Stratos,
    /// One queue, and every QoS is ignored. It is the baseline to measure against.
    Aggregate,
}

/// Makes a [`Session`]. Settings are checked when it is made.
#[derive(Default)]
#[must_use]
pub struct Builder {
    strategy: Strategy,
    policies: Vec<Box<dyn Policy>>,
    weights: Vec<(String, f64)>,
    strict_order: Option<Vec<String>>,
    floor: Option<f64>,
    limits: Limits,
    close_timeout: Option<Duration>,
    given: Given,
}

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

impl Builder {
    /// Chooses the strategy.
    pub fn strategy(self, strategy: Strategy) -> Builder {
        Builder { strategy, ..self }
    }

    /// Adds a policy of your own, which flows then choose with [`Qos::policy`](crate::Qos::policy). There can be 12.
    ///
    /// Give the sessions at both ends the same policies in the same order.
    pub fn policy(mut self, policy: impl Policy) -> Builder {
        self.policies.push(Box::new(policy));
        self
    }

    /// Fixes the weight of a policy's turns, from 1/65536 to 65536.
    ///
    /// By default a policy weighs 16 while its next message is urgent, 1/16 while that is below normal, and else 1.
    pub fn policy_weight(mut self, policy: &str, weight: f64) -> Builder {
        self.weights.push((policy.into(), weight));
        self
    }

    /// Replaces the turns with one strict order: urgent messages, then normal ones, then low ones, and within each the
    /// policies as listed. Those not listed come last.
    pub fn strict_order<'a>(self, policies: impl IntoIterator<Item = &'a str>) -> Builder {
        Builder { strict_order: Some(policies.into_iter().map(Into::into).collect()), ..self }
    }

    /// Sets the share of a policy's bytes that its lower levels keep together, from 0 to 0.5. The default is 1/32.
    pub fn floor(self, share: f64) -> Builder {
        Builder { floor: Some(share), ..self }
    }

    /// Caps the bytes held for messages that no receive has asked for yet. The default is 64 MiB.
    ///
    /// Each link may hold 80 KiB more of its own. Past the cap, messages wait at their senders for their receives.
    pub fn unexpected_limit(mut self, bytes: usize) -> Builder {
        self.limits.bytes = bytes.min(isize::MAX as usize);
        self
    }

    /// Caps the number of such messages, whatever their size. The default is 1,200,000.
    ///
    /// Each link may hold 512 more of its own. Past the cap, sends stay queued until earlier ones are received.
    pub fn envelope_limit(mut self, envelopes: usize) -> Builder {
        self.limits.envelopes = envelopes.min(i32::MAX as usize);
        self
    }

    /// Caps the length of a message for which [`recv_vec`](crate::Flow::recv_vec) allocates. The default is 1 GiB.
    pub fn allocation_limit(mut self, bytes: usize) -> Builder {
        self.limits.allocation = bytes;
        self
    }

    /// Chooses the drivers, by a list such as `"shm,ofi,tcp"`. It overrides the variable `STRATOS_DRIVERS`.
    ///
    /// The default is `shm` and `tcp`, and `ofi` if the host has a fabric card or the variable `FI_PROVIDER` is set.
    pub fn drivers(mut self, names: &str) -> Builder {
        self.given.drivers = Some(names.into());
        self
    }

    /// Sets where the session listens for other hosts. The default is a free port on every IPv4 interface.
    ///
    /// An unspecified address stands for the interfaces that the variable `STRATOS_INTERFACES` lists, if it is set. If
    /// both `tcp` and `ofi` run, the port is `tcp`'s, and `ofi` takes a free one.
    pub fn listen(mut self, address: SocketAddr) -> Builder {
        self.given.listen = Some(address);
        self
    }

    /// Sets the most links to one peer, each on a card of its own, from 1 to 4. The default is 2. It overrides the
    /// variable `STRATOS_MAX_RAILS`.
    pub fn max_rails(mut self, count: usize) -> Builder {
        self.given.rails = Some(count);
        self
    }

    /// Sets the key that peers must have. The default is the one in the file that the variable `STRATOS_KEY_FILE`
    /// names, or else the job's under a launcher, or else a new one.
    pub fn key(mut self, key: Key) -> Builder {
        self.given.key = Some(key);
        self
    }

    /// Sets how long closing waits for unfinished transfers. The default is 30 s.
    pub fn close_timeout(self, limit: Duration) -> Builder {
        Builder { close_timeout: Some(limit), ..self }
    }

    /// Sets the time within which a peer fails once its host has fallen silent, from 2 s to a day. The default is 30 s.
    /// It overrides the variable `STRATOS_PEER_TIMEOUT`, which is in seconds.
    ///
    /// It is the host's kernel that answers, so a peer that is busy or stopped does not fail.
    pub fn peer_timeout(mut self, limit: Duration) -> Builder {
        self.given.peer_timeout = Some(limit);
        self
    }

    /// Places the progress thread, or turns it off. It overrides the variable `STRATOS_PROGRESS`.
    pub fn progress(mut self, thread: ProgressThread) -> Builder {
        self.given.thread = Some(thread);
        self
    }

    /// Makes a session that stands alone, as rank 0 of 1, whatever started the process.
    pub fn build(self) -> Result<Session> {
        self.build_in(None)
    }

    /// Makes this rank's session of the launcher's job: see [`Session::from_env`].
    pub fn build_from_env(self) -> Result<Session> {
        self.build_in(Launcher::get()?)
    }

    /// Tells what [`build`](Builder::build) would use, and why it would not use the rest. No launcher is involved.
    ///
    /// It starts the drivers and stops them again, and it loads libfabric even if the session would not.
    pub fn survey(mut self) -> Survey {
        let (limits, usual) = (&self.limits, Limits::default());
        let mut others = vec![
            (
                "close timeout",
                format!("{:?}", self.close_timeout.unwrap_or(CLOSE_TIMEOUT)),
                self.close_timeout.is_some(),
            ),
            ("strategy", format!("{:?}", self.strategy).to_lowercase(), self.strategy != Strategy::default()),
            ("unexpected limit", format!("{} bytes", limits.bytes), limits.bytes != usual.bytes),
            ("envelope limit", limits.envelopes.to_string(), limits.envelopes != usual.envelopes),
            ("allocation limit", format!("{} bytes", limits.allocation), limits.allocation != usual.allocation),
        ];
        others.extend(self.policies.iter().map(|policy| ("policy", policy.name().into(), true)));
        others.extend(self.weights.iter().map(|(name, weight)| ("policy weight", format!("{name} {weight}"), true)));
        others.extend(self.strict_order.iter().map(|names| ("strict order", names.join(", "), true)));
        others.extend(self.floor.map(|floor| ("floor", floor.to_string(), true)));
        Survey::new(&Settings::read(&self.given), others, self.rules().err())
    }

    fn build_in(mut self, launcher: Option<&'static Launcher>) -> Result<Session> {
        let settings = Settings::read(&self.given);
        settings.mistakes.first().cloned().map_or(Ok(()), Err)?;
        let (rules, drivers, thread) = (self.rules()?, start_drivers(&settings)?, settings.thread.value);
        (self.given.rails, self.given.key) = (Some(settings.rails.value), settings.key.value.map(|(key, _)| key));
        let address = Address::new(random_bytes()?, &drivers);
        let (job, key) = match launcher {
            Some(launcher) => launcher.join(&address)?,
            None => (Job::new(0, 1, random_bytes()?), Key::random()?),
        };
        let start = Instant::now();
        let clock = Box::new(move || start.elapsed().as_nanos() as u64);
        self.assemble(rules, Parts { drivers, address, job, key, clock, world: None, thread })
    }

    pub(crate) fn assemble(self, rules: Rules, parts: Parts) -> Result<Session> {
        let Parts { drivers, address, job, key, clock, world, thread } = parts;
        let (rails, key) = (self.given.rails()?, self.given.key.unwrap_or(key));
        let descriptors = drivers.iter().filter_map(|driver| driver.descriptor()).map(|fd| fd.try_clone_to_owned());
        let descriptors = descriptors.collect::<io::Result<_>>();
        let core = Core::new(rules, self.limits, clock, u32::from_ne_bytes(random_bytes()?));
        let mut engine =
            Engine::new(core, drivers, Identity { id: address.id, job: job.id, rank: job.rank }, key.clone(), job.size);
        engine.set_max_links(rails);
        let this = engine.core.peer_handle(SELF);
        let server = descriptors.and_then(|descriptors| Server::new(engine, descriptors));
        let server = Arc::new(server.map_err(|error| Error::io("make a session", error))?);
        let thread = thread.start(&server)?.into();
        let close_timeout = self.close_timeout.unwrap_or(CLOSE_TIMEOUT);
        let generation = stratos_drivers::fork_generation();
        let shared = Shared { server, thread, address, key, this, job, close_timeout, world, generation };
        Ok(Session { shared: Arc::new(shared) })
    }

    pub(crate) fn rules(&mut self) -> Result<Rules> {
        let mut rules = if self.strategy == Strategy::Stratos { Rules::stratos() } else { Rules::aggregate() };
        for policy in self.policies.drain(..) {
            let problem =
                format!("cannot add the policy {:?}: its name is taken, or there are 12 already", policy.name());
            rules.add_policy(policy).ok_or_else(|| Error::invalid(problem))?;
        }
        for (name, weight) in &self.weights {
            if !(1.0 / 65536.0..=65536.0).contains(weight) {
                return Err(Error::invalid(format!("the weight of {name:?} is {weight}, not from 1/65536 to 65536")));
            }
            rules.set_weight(find_policy(&rules, name)?, *weight);
        }
        if let Some(names) = &self.strict_order {
            rules.set_strict_order(names.iter().map(|name| find_policy(&rules, name)).collect::<Result<_>>()?);
        }
        match self.floor {
            Some(floor @ 0.0..=0.5) => rules.set_floor(floor),
            Some(floor) => return Err(Error::invalid(format!("the floor is {floor}, not from 0 to 0.5"))),
            None => {}
        }
        Ok(rules)
    }
}

pub(crate) fn find_policy(rules: &Rules, name: &str) -> Result<PolicyId> {
    rules.find_policy(name).ok_or_else(|| {
        let known = rules.policy_names().collect::<Vec<_>>().join(", ");
        Error::invalid(format!("unknown policy {name:?}; the known ones are {known}"))
    })
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder")
            .field("strategy", &self.strategy)
            .field("drivers", &self.given.drivers)
            .finish_non_exhaustive()
    }
}
