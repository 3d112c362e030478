//! A session's settings, and its making.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{env, fmt, io};

use stratos_drivers::Driver;
use stratos_drivers::shm::Shm;
use stratos_drivers::tcp::{Cards, Tcp};
use stratos_pioman::Server;
use stratos_strategies::{Policy, PolicyId};

use crate::engine::Engine;
use crate::key::random_bytes;
use crate::launch::{Job, Launcher};
use crate::protocol::handshake::Identity;
use crate::protocol::{Clock, Core, Limits, SELF};
use crate::shared::Shared;
use crate::sim::World;
use crate::{Address, Error, Key, ProgressThread, Result, Session};

type Rules = stratos_strategies::Strategy;

/// In order of preference.
const DRIVERS: [&str; 2] = ["shm", "tcp"];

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
    drivers: Option<String>,
    listen: Option<SocketAddr>,
    key: Option<Key>,
    close_timeout: Option<Duration>,
    peer_timeout: Option<Duration>,
    progress_thread: Option<ProgressThread>,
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

    /// Restricts the drivers to a list such as `"shm,tcp"`. It overrides the variable `STRATOS_DRIVERS`.
    pub fn drivers(self, names: &str) -> Builder {
        Builder { drivers: Some(names.into()), ..self }
    }

    /// Sets where the `tcp` driver listens. The default is a free port on every IPv4 interface, or on the first
    /// that the host has of those which the variable `STRATOS_INTERFACES` lists.
    pub fn listen(self, address: SocketAddr) -> Builder {
        Builder { listen: Some(address), ..self }
    }

    /// Sets the key that peers must have. The default is the one in the file that the variable `STRATOS_KEY_FILE`
    /// names, or else the job's under a launcher, or else a new one.
    pub fn key(self, key: Key) -> Builder {
        Builder { key: Some(key), ..self }
    }

    /// Sets how long closing waits for unfinished transfers. The default is 30 s.
    pub fn close_timeout(self, limit: Duration) -> Builder {
        Builder { close_timeout: Some(limit), ..self }
    }

    /// Sets the time within which a peer fails once its host has fallen silent, from 2 s to a day. The default is 30 s.
    /// It overrides the variable `STRATOS_PEER_TIMEOUT`, which is in seconds.
    ///
    /// It is the host's kernel that answers, so a peer that is busy or stopped does not fail.
    pub fn peer_timeout(self, limit: Duration) -> Builder {
        Builder { peer_timeout: Some(limit), ..self }
    }

    /// Places the progress thread, or turns it off. It overrides the variable `STRATOS_PROGRESS`.
    pub fn progress_thread(self, thread: ProgressThread) -> Builder {
        Builder { progress_thread: Some(thread), ..self }
    }

    /// Makes a session that stands alone, as rank 0 of 1, whatever started the process.
    pub fn build(self) -> Result<Session> {
        self.build_in(None)
    }

    /// Makes this rank's session of the launcher's job: see [`Session::from_env`].
    pub fn build_from_env(self) -> Result<Session> {
        self.build_in(Launcher::get()?)
    }

    fn build_in(mut self, launcher: Option<&'static Launcher>) -> Result<Session> {
        let thread = self
            .progress_thread
            .map_or_else(ProgressThread::from_env, |thread| thread.check("the progress thread's setting"))?;
        if self.key.is_none() {
            self.key = Key::from_env()?;
        }
        let (rules, drivers) = (self.rules()?, self.start_drivers()?);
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
        let key = self.key.unwrap_or(key);
        let descriptors = drivers.iter().filter_map(|driver| driver.descriptor()).map(|fd| fd.try_clone_to_owned());
        let descriptors = descriptors.collect::<io::Result<_>>();
        let core = Core::new(rules, self.limits, clock, u32::from_ne_bytes(random_bytes()?));
        let engine =
            Engine::new(core, drivers, Identity { id: address.id, job: job.id, rank: job.rank }, key.clone(), job.size);
        let this = engine.core.peer_handle(SELF);
        let server = descriptors.and_then(|descriptors| Server::new(engine, descriptors));
        let server = Arc::new(server.map_err(|error| Error::io("make a session", error))?);
        let thread = thread.start(&server)?.into();
        let close_timeout = self.close_timeout.unwrap_or(Duration::from_secs(30));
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

    fn start_drivers(&self) -> Result<Vec<Box<dyn Driver>>> {
        let variable = env::var_os("STRATOS_DRIVERS").unwrap_or_default().to_string_lossy().into_owned();
        let (list, source) = self.drivers.as_ref().map_or((&variable, "STRATOS_DRIVERS"), |list| (list, "the drivers"));
        let names: Vec<_> =
            list.split(',').map(|name| name.trim().to_lowercase()).filter(|name| !name.is_empty()).collect();
        if let Some(unknown) = names.iter().find(|name| !DRIVERS.contains(&name.as_str())) {
            let known = DRIVERS.join(", ");
            return Err(Error::invalid(format!("unknown driver {unknown:?} in {source}; the known ones are {known}")));
        }
        let (listen, patience) =
            (self.listen.unwrap_or((Ipv4Addr::UNSPECIFIED, 0).into()), peer_timeout(self.peer_timeout)?);
        let cards = cards()?;
        let wanted = DRIVERS.into_iter().filter(|&driver| names.is_empty() || names.iter().any(|name| name == driver));
        let start = |name| match name {
            "shm" => Shm::new().map(|shm| Box::new(shm) as _).map_err(|error| Error::io("start shm", error)),
            _ => Tcp::on(cards.clone(), listen, patience)
                .map(|tcp| Box::new(tcp) as _)
                .map_err(|e| Error::io(format!("listen at {listen}"), e)),
        };
        wanted.map(start).collect()
    }
}

fn peer_timeout(setting: Option<Duration>) -> Result<Duration> {
    let variable = env::var_os("STRATOS_PEER_TIMEOUT").unwrap_or_default().to_string_lossy().trim().to_owned();
    let (seconds, shown) = match setting {
        Some(limit) => (Some(limit.as_secs_f64()), format!("the peer timeout is {limit:?}")),
        None if variable.is_empty() => return Ok(Duration::from_secs(30)),
        None => (variable.trim_end_matches(['s', ' ']).parse().ok(), format!("STRATOS_PEER_TIMEOUT is {variable:?}")),
    };
    let seconds = seconds.filter(|seconds| (2.0..=86_400.0).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or_else(|| Error::invalid(format!("{shown}, not from 2 to 86400 seconds")))
}

/// The list lets one setting serve hosts whose cards have different names.
fn cards() -> Result<Cards> {
    let list = env::var_os("STRATOS_INTERFACES").unwrap_or_default().to_string_lossy().into_owned();
    let wanted: Vec<_> = list.split(',').map(str::trim).filter(|name| !name.is_empty()).map(String::from).collect();
    let cards = Cards::of_this_host().map_err(|error| Error::io("list the interfaces", error))?;
    let cards = if wanted.is_empty() { cards } else { cards.keep_to(&wanted) };
    if cards.advertised(Ipv4Addr::UNSPECIFIED.into()).is_empty() {
        let names: Vec<_> = cards.left_out().iter().filter(|each| each.ip.is_ipv4()).map(|each| &each.label).collect();
        let problem = format!("STRATOS_INTERFACES lists {wanted:?}, but those with an IPv4 address are {names:?}");
        return Err(Error::invalid(problem));
    }
    Ok(cards)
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
            .field("drivers", &self.drivers)
            .finish_non_exhaustive()
    }
}
