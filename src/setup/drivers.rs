//! Which drivers a session starts, and why not the others.

use std::net::SocketAddr;

use stratos_drivers::Driver;
use stratos_drivers::ofi::{self, Device, Ofi};
use stratos_drivers::shm::Shm;
use stratos_drivers::tcp::Tcp;
use stratos_pioman::nearest_first;

use super::fabric::{self, Demand, Offer};
use super::network::Network;
use super::settings::DRIVERS;
use super::{Settings, Source};
use crate::observe::log;
use crate::{Error, Result};

/// What has become of a driver: it runs, or the session goes on without it for this reason, or there is no session.
pub(super) type Outcome = Result<Result<Box<dyn Driver>, String>>;

pub(super) struct Start {
    /// In the order of [`DRIVERS`].
    pub outcomes: [Outcome; 3],
    /// `None` if no driver needs it, or if it could not be read.
    pub network: Option<Network>,
    /// The provider that `ofi` was given.
    pub provider: Option<String>,
    /// A list of interfaces names nothing here.
    pub mistake: Option<Error>,
    /// What that list is called.
    pub interfaces: String,
}

/// The drivers of a session, in order of preference.
pub(super) fn start_drivers(settings: &Settings) -> Result<Vec<Box<dyn Driver>>> {
    let Start { outcomes, mistake, .. } = Start::new(settings);
    for (driver, outcome) in DRIVERS.into_iter().zip(&outcomes) {
        if let Ok(Err(why)) = outcome {
            log::event!(debug, "the driver {driver} is not used: {why}");
        }
    }
    let drivers = outcomes.into_iter().filter_map(|outcome| outcome.map(Result::ok).transpose());
    drivers.collect::<Result<_>>().and_then(|drivers| mistake.map_or(Ok(drivers), Err))
}

pub(super) fn offer(device: &Device) -> Offer<'_> {
    Offer { provider: device.provider(), name: device.name(), is_hardware: device.is_hardware() }
}

impl Start {
    pub fn new(settings: &Settings) -> Start {
        let left_out = || {
            let source = &settings.drivers.source;
            Ok(Err(format!(
                "{} leaves it out",
                if *source == Source::Builder { "the builder's list".into() } else { source.to_string() }
            )))
        };
        let (outcomes, interfaces) = ([(); 3].map(|()| left_out()), settings.interfaces.subject());
        let mut start = Start { outcomes, network: None, provider: None, mistake: None, interfaces };
        if settings.allows("shm") {
            start.outcomes[0] = Shm::new().map(running).map_err(|error| Error::io("start shm", error));
        }
        if settings.allows("ofi") || settings.allows("tcp") {
            match Network::find(settings) {
                Ok(network) => start.start_between_hosts(settings, network),
                Err(error) => start.outcomes[if settings.allows("tcp") { 2 } else { 1 }] = Err(error),
            }
        }
        start
    }

    fn start_between_hosts(&mut self, settings: &Settings, network: Network) {
        let (list, listen, patience) = (&settings.interfaces.value, settings.listen.value, settings.peer_timeout.value);
        let mut devices = Vec::new();
        if settings.allows("ofi") {
            // A list that begins with `^` only leaves providers out.
            let names_a_provider = settings.provider.value.as_ref().is_some_and(|list| !list.starts_with('^'));
            let is_forced = !settings.drivers.value.is_empty() || names_a_provider;
            let started = find_devices(settings, &network, is_forced).and_then(|found| {
                self.provider = found.first().map(|device| device.provider().into());
                devices = found.iter().map(|device| device.name().to_owned()).collect();
                let port = if settings.allows("tcp") { 0 } else { listen.port() };
                let ofi = Ofi::new(found, SocketAddr::new(network.single_address(), port), patience);
                ofi.map_err(|error| stratos_drivers::describe_error(&error))
            });
            self.outcomes[1] = match started {
                Ok(ofi) => Ok(running(ofi)),
                Err(why) if is_forced => Err(refuse_ofi(settings, &why)),
                Err(why) => Ok(Err(why)),
            };
        }
        let names_a_device = devices.iter().any(|device| list.contains(device));
        if !list.is_empty() && !network.cards.is_restricted() && !names_a_device {
            self.mistake = Some(network.refuse(&self.interfaces, list, &devices));
        }
        if settings.allows("tcp") {
            self.outcomes[2] = match self.mistake {
                Some(_) => Ok(Err(format!("{} names no interface of this host", self.interfaces))),
                None => Tcp::on(network.cards.clone(), listen, patience)
                    .map(running)
                    .map_err(|error| Error::io(format!("listen at {listen}"), error)),
            };
        }
        self.network = Some(network);
    }
}

fn running(driver: impl Driver + 'static) -> Result<Box<dyn Driver>, String> {
    Ok(Box::new(driver))
}

/// Some devices, or why there are none. libfabric is loaded only if there is reason to expect one.
fn find_devices(settings: &Settings, network: &Network, is_forced: bool) -> Result<Vec<Device>, String> {
    let is_confined = network.single_address().is_loopback();
    if !is_forced && !ofi::has_hardware() {
        return Err("this host has no fabric card; STRATOS_DRIVERS=ofi or FI_PROVIDER forces it".into());
    } else if !is_forced && is_confined {
        return Err("the session keeps to loopback".into());
    }
    let devices = ofi::devices().map_err(|error| stratos_drivers::describe_error(&error))?;
    let offers: Vec<_> = devices.iter().map(offer).collect();
    let listened = Vec::from_iter(network.chosen_interface());
    let names = if settings.interfaces.value.is_empty() { &listened } else { &settings.interfaces.value };
    let provider = settings.provider.value.as_deref().unwrap_or_default();
    let demand = Demand { is_forced, provider, names, is_confined, most: settings.rails.value };
    let chosen = fabric::choose(&offers, demand, nearest_first);
    if chosen.is_empty() {
        return Err(fabric::why_none(demand, &ofi::providers().unwrap_or_default()));
    }
    let mut devices: Vec<_> = devices.into_iter().map(Some).collect();
    Ok(chosen.into_iter().filter_map(|index| devices[index].take()).collect())
}

fn refuse_ofi(settings: &Settings, why: &str) -> Error {
    let asker = if settings.drivers.value.is_empty() { &settings.provider.source } else { &settings.drivers.source };
    Error::system(format!("start ofi, which {asker} asks for"), why)
}
