//! The lines of a survey that are about the host.

use rustix::thread::{CpuSet, sched_getaffinity};
use stratos_drivers::tcp::{Cards, Interface};
use stratos_drivers::{describe_error, ofi};
use stratos_pioman::{count_processors, cpus_near};

use super::Row;
use crate::setup::drivers::{Start, offer};
use crate::setup::settings::DRIVERS;
use crate::setup::{copies, fabric};

fn row<const N: usize>(cells: [&str; N]) -> Row {
    cells.map(Into::into).into()
}

pub(super) fn joined(items: impl IntoIterator<Item = impl ToString>) -> String {
    Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(", ")
}

/// As in `0-3,8`.
fn ranges(cpus: &[usize]) -> String {
    let show = |run: &[usize]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => joined(run),
    };
    Vec::from_iter(cpus.chunk_by(|cpu, next| cpu + 1 == *next).map(show)).join(",")
}

pub(super) fn drivers(start: &Start) -> Vec<Row> {
    let how = |name| match name {
        "shm" => copies::obstacle().map_or("large messages are copied straight between processes".into(), |why| {
            format!("large messages go through the ring, since {why}")
        }),
        "ofi" => format!("on the provider {}", joined(&start.provider)),
        _ => format!("listens at {}", joined(start.network.iter().flat_map(|network| network.addresses()))),
    };
    let rows = DRIVERS.into_iter().zip(&start.outcomes).map(|(name, outcome)| match outcome {
        Ok(Ok(_)) => row([name, "used", &how(name)]),
        Ok(Err(why)) => row([name, "not used", why]),
        Err(error) => row([name, "failed", &error.to_string()]),
    });
    rows.collect()
}

pub(super) fn rails(start: &Start) -> Vec<Row> {
    let (none, mut rows) = (Cards::default(), Vec::new());
    let cards = start.network.as_ref().map_or(&none, |network| &network.cards);
    for driver in start.outcomes.iter().flatten().flatten() {
        for rail in driver.rails() {
            let place = match (driver.name(), rail.as_str()) {
                ("shm", _) | (_, "lo" | "shm") => "within this host".into(),
                _ => place_of(&rail, cards),
            };
            rows.push(row([driver.name(), &rail, &place]));
        }
        if driver.name() == "tcp" {
            let mut left_out = fabric::distinct(cards.left_out().iter().map(Interface::name));
            left_out.retain(|name| *name != "lo" && !cards.names().iter().any(|used| used == name));
            let why = format!("not used: {} leaves it out", start.interfaces);
            rows.extend(left_out.iter().map(|name| row(["tcp", name, &why])));
        }
    }
    rows
}

fn place_of(rail: &str, cards: &Cards) -> String {
    let interfaces: Vec<_> = cards.used().iter().filter(|interface| interface.name() == rail).collect();
    let subnets = joined(interfaces.iter().map(|interface| format!("{}/{}", interface.ip, interface.prefix)));
    let is_down = interfaces.iter().any(|interface| !interface.is_up);
    let near = cpus_near(rail).map_or("place unknown".into(), |cpus| format!("near CPUs {}", ranges(&cpus)));
    let facts = [subnets.as_str(), if is_down { "down" } else { "" }, &near];
    Vec::from_iter(facts.into_iter().filter(|fact| !fact.is_empty())).join("; ")
}

pub(super) fn libfabric() -> Vec<Row> {
    let mut rows = match ofi::version() {
        Ok((major, minor)) => vec![row(["version", &format!("{major}.{minor}")])],
        Err(error) => return vec![row(["unavailable", &describe_error(&error)])],
    };
    match ofi::devices() {
        Ok(devices) => {
            let offers: Vec<_> = devices.iter().map(offer).collect();
            for provider in fabric::distinct(offers.iter().map(|offer| offer.provider)) {
                let its = || offers.iter().filter(|offer| offer.provider == provider);
                let kind = if its().any(|offer| offer.is_hardware) { "hardware" } else { "software" };
                let names = joined(its().map(|offer| offer.name));
                rows.push(row(["provider", provider, kind, &names]));
            }
            rows.extend(offers.is_empty().then(|| row(["provider", "none"])));
        }
        Err(error) => rows.push(row(["provider", &format!("none: {}", describe_error(&error))])),
    }
    rows
}

pub(super) fn topology() -> Vec<Row> {
    let machine = match count_processors() {
        Ok([packages, cores, cpus]) => format!("packages {packages}, cores {cores}, CPUs {cpus}, by hwloc"),
        Err(why) => format!("unknown, so cards keep their listed order: {why}"),
    };
    let allowed =
        sched_getaffinity(None).map(|set| Vec::from_iter((0..CpuSet::MAX_CPU).filter(|&cpu| set.is_set(cpu))));
    let allowed = allowed.map_or_else(|error| format!("unknown: {error}"), |cpus| ranges(&cpus));
    vec![row(["machine", &machine]), row(["CPUs allowed", &allowed])]
}
