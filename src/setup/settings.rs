//! The settings that the environment can give too, read and checked.

use std::ffi::OsString;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::variable::{Setting, Source, choose, items, variable};
use crate::protocol::MAX_LINKS;
use crate::{Error, Key, ProgressThread, Result};

/// In order of preference.
pub(super) const DRIVERS: [&str; 3] = ["shm", "ofi", "tcp"];

/// Trades the bandwidth of further cards against the descriptors and memory that each link takes.
const RAILS: usize = 2;

const PEER_TIMEOUT: Duration = Duration::from_secs(30);

/// What the builder has been told.
#[derive(Default)]
pub(crate) struct Given {
    pub drivers: Option<String>,
    pub listen: Option<SocketAddr>,
    pub rails: Option<usize>,
    pub peer_timeout: Option<Duration>,
    pub thread: Option<ProgressThread>,
    pub key: Option<Key>,
}

pub(crate) struct Settings {
    /// If there are none, the session chooses.
    pub drivers: Setting<Vec<&'static str>>,
    /// libfabric's own setting, which it reads for itself.
    pub provider: Setting<Option<String>>,
    /// If there are none, all are used.
    pub interfaces: Setting<Vec<String>>,
    pub listen: Setting<SocketAddr>,
    pub rails: Setting<usize>,
    pub peer_timeout: Setting<Duration>,
    pub thread: Setting<ProgressThread>,
    /// With the file that it was read from, if any.
    pub key: Setting<Option<(Key, Option<PathBuf>)>>,
    /// The values that were refused. Their settings have their defaults.
    pub mistakes: Vec<Error>,
}

impl Given {
    /// The most links to one peer, whatever the environment says.
    pub fn rails(&self) -> Result<usize> {
        self.rails.map_or(Ok(RAILS), |count| rails(Some(count), format!("the number of rails is {count}")))
    }
}

impl Settings {
    pub fn read(given: &Given) -> Settings {
        let drivers =
            choose(given.drivers.as_ref().map(|list| drivers(list, "the drivers")), "STRATOS_DRIVERS", |list| {
                drivers(list, "STRATOS_DRIVERS")
            });
        let provider = choose(None, "FI_PROVIDER", |name| Ok(Some(name.into())));
        let interfaces = choose(None, "STRATOS_INTERFACES", |list| Ok(items(list).map(Into::into).collect()));
        let listen = given.listen.map(|address| (Ok(address), Source::Builder));
        let rails = choose(given.rails.map(|_| given.rails()), "STRATOS_MAX_RAILS", |text| {
            rails(text.parse().ok(), format!("STRATOS_MAX_RAILS is {text:?}"))
        });
        let limit = given
            .peer_timeout
            .map(|limit| timeout(Some(limit.as_secs_f64()), format!("the peer timeout is {limit:?}")));
        let limit = choose(limit, "STRATOS_PEER_TIMEOUT", |text| {
            timeout(text.trim_end_matches(['s', ' ']).parse().ok(), format!("STRATOS_PEER_TIMEOUT is {text:?}"))
        });
        let thread = given.thread.map(|thread| thread.check("the progress thread's setting"));
        let thread = choose(thread, "STRATOS_PROGRESS", |text| ProgressThread::parse(text, "STRATOS_PROGRESS"));
        let key = given.key.clone().map(|key| (Ok(Some((key, None))), Source::Builder));
        let key = key.or_else(|| Some((key_in(variable("STRATOS_KEY_FILE")?), Source::Variable("STRATOS_KEY_FILE"))));

        let mut mistakes = Vec::new();
        Settings {
            drivers: settle(drivers, Vec::new(), &mut mistakes),
            provider: settle(provider, None, &mut mistakes),
            interfaces: settle(interfaces, Vec::new(), &mut mistakes),
            listen: settle(listen, (Ipv4Addr::UNSPECIFIED, 0).into(), &mut mistakes),
            rails: settle(rails, RAILS, &mut mistakes),
            peer_timeout: settle(limit, PEER_TIMEOUT, &mut mistakes),
            thread: settle(thread, ProgressThread::Auto, &mut mistakes),
            key: settle(key, None, &mut mistakes),
            mistakes,
        }
    }

    pub(super) fn allows(&self, driver: &str) -> bool {
        self.drivers.value.is_empty() || self.drivers.value.contains(&driver)
    }
}

fn settle<T>(chosen: Option<(Result<T>, Source)>, default: T, mistakes: &mut Vec<Error>) -> Setting<T> {
    match chosen {
        Some((Ok(value), source)) => Setting { value, source },
        Some((Err(mistake), _)) => {
            mistakes.push(mistake);
            Setting { value: default, source: Source::Mistake }
        }
        None => Setting { value: default, source: Source::Default },
    }
}

fn drivers(list: &str, source: &str) -> Result<Vec<&'static str>> {
    let names: Vec<_> = items(list).map(str::to_lowercase).collect();
    if let Some(unknown) = names.iter().find(|name| !DRIVERS.contains(&name.as_str())) {
        let known = DRIVERS.join(", ");
        return Err(Error::invalid(format!("unknown driver {unknown:?} in {source}; the known ones are {known}")));
    }
    Ok(DRIVERS.into_iter().filter(|driver| names.iter().any(|name| name == driver)).collect())
}

fn rails(count: Option<usize>, shown: String) -> Result<usize> {
    let count = count.filter(|count| (1..=MAX_LINKS).contains(count));
    count.ok_or_else(|| Error::invalid(format!("{shown}, not from 1 to {MAX_LINKS}")))
}

fn timeout(seconds: Option<f64>, shown: String) -> Result<Duration> {
    let seconds = seconds.filter(|seconds| (2.0..=86_400.0).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or_else(|| Error::invalid(format!("{shown}, not from 2 to 86400 seconds")))
}

fn key_in(path: OsString) -> Result<Option<(Key, Option<PathBuf>)>> {
    // The usual error shows the path, which would here be the secret.
    if Key::parse(path.as_encoded_bytes()).is_ok() && !Path::new(&path).exists() {
        return Err(Error::invalid("STRATOS_KEY_FILE holds a key; give it the path of a file that holds the key"));
    }
    Ok(Some((Key::load(&path)?, Some(path.into()))))
}
