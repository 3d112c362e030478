//! A session's settings, read and checked.

use std::ffi::OsStr;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use tracing::level_filters::LevelFilter;

use super::file::File;
use super::overrides::Overrides;
use super::sources::{Entry, Given, NAMES, Setting, Source, variable, variable_of};
use super::values::{Parsed, count, fraction, items, named, size, switch, time};
use crate::observe::trace::Format;
use crate::protocol::{Limits, MAX_LINKS};
use crate::{Error, Key, ProgressThread, Result, Strategy};

/// In order of preference.
pub(super) const DRIVERS: [&str; 3] = ["shm", "ofi", "tcp"];

/// Trades the bandwidth of further cards against the descriptors and memory that each link takes.
const RAILS: usize = 2;

const TIMEOUT: Duration = Duration::from_secs(30);

/// Trades how far back a trace goes against its memory, about 64 bytes for each event, and the size of its file.
const TRACE_LIMIT: usize = 100_000;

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
    pub close_timeout: Setting<Duration>,
    pub thread: Setting<ProgressThread>,
    /// With the file that it was read from, if any.
    pub key: Setting<Option<(Key, Option<PathBuf>)>>,
    pub strategy: Setting<Strategy>,
    /// Policies and their weights. Of two for one policy, the later counts.
    pub weights: Vec<Setting<Vec<(String, f64)>>>,
    pub strict_order: Setting<Option<Vec<String>>>,
    pub floor: Setting<Option<f64>>,
    pub unexpected_limit: Setting<usize>,
    pub envelope_limit: Setting<usize>,
    pub allocation_limit: Setting<usize>,
    pub counters: bool,
    pub stats: Setting<bool>,
    pub trace: Setting<Option<(PathBuf, Format)>>,
    pub trace_limit: Setting<usize>,
    pub log: Setting<LevelFilter>,
    pub overrides: Overrides,
    /// The values that were refused. Their settings have their defaults.
    pub mistakes: Vec<Error>,
}

struct Reader {
    /// Of two with one name, the later counts.
    entries: Vec<Entry>,
    mistakes: Vec<Error>,
}

impl Settings {
    /// Those of the builder, over those of the variables, over those of the file.
    pub fn read(given: Given) -> Settings {
        let mut file = variable_of("config").map_or_else(File::default, |path| File::read(path.value.as_ref()));
        file.entries.extend(NAMES.into_iter().filter_map(variable_of));
        file.entries.extend(variable("provider", "FI_PROVIDER".into()));
        Settings::over(file, given)
    }

    /// Those of the builder alone, for a session that is not on this host's network.
    pub fn only(given: Given) -> Settings {
        Settings::over(File::default(), given)
    }

    fn over(File { mut entries, overrides, mistakes }: File, given: Given) -> Settings {
        entries.extend(given.entries);
        let (mut reader, usual) = (Reader { entries, mistakes }, Limits::default());
        let list = |text: &str| Vec::from_iter(items(text).map(String::from));
        let strategies = [("stratos", Strategy::Stratos), ("aggregate", Strategy::Aggregate)];
        Settings {
            drivers: reader.get("drivers", Vec::new(), drivers),
            provider: reader.get("provider", None, |name| Ok(Some(name.into()))),
            interfaces: reader.get("interfaces", Vec::new(), |text| Ok(list(text))),
            listen: reader.get("listen", (Ipv4Addr::UNSPECIFIED, 0).into(), |text| {
                text.parse().map_err(|_| "an IP address and a port, such as 10.0.0.1:7000".into())
            }),
            rails: reader.get("max_rails", RAILS, |text| count(text, 1..=MAX_LINKS)),
            peer_timeout: reader.get("peer_timeout", TIMEOUT, |text| {
                let limit = time(text).filter(|limit| (2.0..=86_400.0).contains(&limit.as_secs_f64()));
                limit.ok_or_else(|| "from 2 to 86400 seconds".into())
            }),
            close_timeout: reader
                .get("close_timeout", TIMEOUT, |text| time(text).ok_or_else(|| "a time such as 30s or 5min".into())),
            thread: reader.get("progress", ProgressThread::Auto, ProgressThread::parse),
            key: match given.key {
                Some(key) => Setting { name: "key_file", value: Some((key, None)), source: Source::Builder },
                None => reader.settle("key_file", None, key_in),
            },
            strategy: reader.get("strategy", Strategy::Stratos, |text| named(text, strategies)),
            weights: reader.get_all("policy_weight", |text| items(text).map(weight).collect()),
            strict_order: reader.get("strict_order", None, |text| {
                Ok(Some(list(text)).filter(|names| !names.is_empty() && !text.eq_ignore_ascii_case("none")))
            }),
            floor: reader.get("floor", None, |text| {
                let share = fraction(text).filter(|share| (0.0..=0.5).contains(share));
                share.map(Some).ok_or_else(|| "from 0 to 0.5".into())
            }),
            unexpected_limit: reader.get("unexpected_limit", usual.bytes, size),
            envelope_limit: reader.get("envelope_limit", usual.envelopes, |text| count(text, 0..=usize::MAX)),
            allocation_limit: reader.get("allocation_limit", usual.allocation, size),
            counters: given.counters,
            stats: reader.get("stats", false, switch),
            trace: reader.settle("trace", None, |entry| {
                let format = entry.parse(|text| trace_format(text.as_ref()))?;
                Ok(format.map(|format| (entry.value.clone().into(), format)))
            }),
            trace_limit: reader.get("trace_limit", TRACE_LIMIT, |text| count(text, 1..=100_000_000)),
            log: reader.get("log", LevelFilter::OFF, level),
            overrides,
            mistakes: reader.mistakes,
        }
    }

    /// Fails with the first mistake.
    pub fn check(&self) -> Result<()> {
        self.mistakes.first().cloned().map_or(Ok(()), Err)
    }

    pub fn limits(&self) -> Limits {
        Limits {
            bytes: self.unexpected_limit.value.min(isize::MAX as usize),
            envelopes: self.envelope_limit.value.min(i32::MAX as usize),
            allocation: self.allocation_limit.value,
        }
    }

    pub(super) fn allows(&self, driver: &str) -> bool {
        self.drivers.value.is_empty() || self.drivers.value.contains(&driver)
    }
}

impl Reader {
    fn get<T>(&mut self, name: &'static str, default: T, parse: impl FnOnce(&str) -> Parsed<T>) -> Setting<T> {
        self.settle(name, default, |entry| entry.parse(parse))
    }

    fn settle<T>(&mut self, name: &'static str, default: T, read: impl FnOnce(&Entry) -> Result<T>) -> Setting<T> {
        let Some(entry) = self.entries.iter().rfind(|entry| entry.name == name) else {
            return Setting { name, value: default, source: Source::Default };
        };
        read(entry).map(|value| entry.with(value)).unwrap_or_else(|mistake| {
            self.mistakes.push(mistake);
            Setting { name, value: default, source: Source::Mistake }
        })
    }

    /// For a setting whose sources add up.
    fn get_all<T>(&mut self, name: &str, parse: impl Fn(&str) -> Parsed<T>) -> Vec<Setting<T>> {
        let entries = self.entries.iter().filter(|entry| entry.name == name);
        let read = entries.map(|entry| entry.parse(&parse).map(|value| entry.with(value)));
        read.filter_map(|read| read.map_err(|mistake| self.mistakes.push(mistake)).ok()).collect()
    }
}

fn drivers(list: &str) -> Parsed<Vec<&'static str>> {
    let names: Vec<_> = items(list).map(str::to_lowercase).collect();
    if let Some(unknown) = names.iter().find(|name| !DRIVERS.contains(&name.as_str())) {
        return Err(format!("a list out of {}: unknown driver {unknown:?}", DRIVERS.join(", ")));
    }
    Ok(DRIVERS.into_iter().filter(|driver| names.iter().any(|name| name == driver)).collect())
}

fn weight(pair: &str) -> Parsed<(String, f64)> {
    let (policy, weight) = pair.rsplit_once('=').ok_or("a list such as rate=4,fifo=1/2")?;
    let weight = fraction(weight).filter(|weight| (1.0 / 65536.0..=65536.0).contains(weight));
    Ok((policy.trim().into(), weight.ok_or_else(|| format!("a weight from 1/65536 to 65536 for {policy:?}"))?))
}

fn trace_format(path: &Path) -> Parsed<Option<Format>> {
    if path.as_os_str().eq_ignore_ascii_case("off") {
        return Ok(None);
    }
    let ending = path.extension().and_then(OsStr::to_str).unwrap_or_default();
    let format = named(ending, [("json", Format::Chrome), ("paje", Format::Paje)]);
    format.map(Some).map_err(|_| "off, or a file that ends in .json for Perfetto or in .paje for ViTE".into())
}

fn level(text: &str) -> Parsed<LevelFilter> {
    let [off, error, warn] = [("off", LevelFilter::OFF), ("error", LevelFilter::ERROR), ("warn", LevelFilter::WARN)];
    let more = [("info", LevelFilter::INFO), ("debug", LevelFilter::DEBUG), ("trace", LevelFilter::TRACE)];
    named(text, [off, error, warn, more[0], more[1], more[2]])
}

fn key_in(entry: &Entry) -> Result<Option<(Key, Option<PathBuf>)>> {
    let path = Path::new(&entry.value);
    // The usual error shows the path, which would here be the secret.
    if Key::parse(entry.value.as_encoded_bytes()).is_ok() && !path.exists() {
        let problem = format!("{} holds a key; give it the path of a file that holds the key", entry.subject());
        return Err(Error::invalid(problem));
    }
    let key = Key::load(path).map_err(|error| match &entry.source {
        Source::File(place) => Error::invalid(format!("{place}: {error}")),
        _ => error,
    });
    Ok(Some((key?, Some(path.into()))))
}
