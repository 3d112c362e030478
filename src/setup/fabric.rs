//! Which of libfabric's devices a session uses. Nothing here loads the library or asks the system.

use super::values::items;

/// What the choice depends on, of a device.
#[derive(Clone, Copy, Debug)]
pub(super) struct Offer<'a> {
    pub provider: &'a str,
    pub name: &'a str,
    pub is_hardware: bool,
}

/// What the settings ask of the devices.
#[derive(Clone, Copy)]
pub(super) struct Demand<'a> {
    /// The driver was asked for, so any provider will do.
    pub is_forced: bool,
    /// The value of `FI_PROVIDER`, by which libfabric has already sifted its offers.
    pub provider: &'a str,
    /// The cards to keep to, if the provider has any of them.
    pub names: &'a [String],
    /// The session listens on loopback alone.
    pub is_confined: bool,
    pub most: usize,
}

impl Offer<'_> {
    fn is_loopback(&self) -> bool {
        self.name == "lo"
    }

    /// These reach no other host, and `shm` leaves files behind when it is killed.
    fn must_be_named(&self) -> bool {
        matches!(self.provider, "shm" | "sm2")
    }
}

/// The indices of the devices to use, best first, given libfabric's offers in its own order of preference.
///
/// `nearest_first` orders cards by their names.
pub(super) fn choose(
    offers: &[Offer<'_>],
    demand: Demand<'_>,
    nearest_first: impl FnOnce(&[&str]) -> Vec<usize>,
) -> Vec<usize> {
    let is_named = |offer: &Offer<'_>| items(demand.provider).any(|name| name.eq_ignore_ascii_case(offer.provider));
    let may_serve = |offer: &Offer<'_>| match demand.is_forced {
        true => !offer.must_be_named() || is_named(offer),
        false => offer.is_hardware,
    };
    let mut chosen: Vec<_> = offers.iter().enumerate().filter(|(_, offer)| may_serve(offer)).collect();
    if demand.is_confined {
        prefer(&mut chosen, |offer| offer.is_hardware || offer.is_loopback() || offer.must_be_named());
    }
    let Some(&(_, best)) = chosen.first() else { return Vec::new() };
    chosen.retain(|(_, offer)| offer.provider == best.provider);
    let place = |offer: &Offer<'_>| demand.names.iter().position(|name| name == offer.name);
    prefer(&mut chosen, |offer| place(offer).is_some());
    prefer(&mut chosen, |offer| !offer.is_loopback());
    chosen.sort_by_key(|(_, offer)| place(offer));
    let cards: Vec<_> = chosen.iter().map(|(_, offer)| offer.name).collect();
    nearest_first(&cards).into_iter().take(demand.most).map(|place| chosen[place].0).collect()
}

/// Why [`choose`] has given nothing. libfabric was `built_with` these providers, whether or not they have a device.
pub(super) fn why_none(demand: Demand<'_>, built_with: &[String]) -> String {
    // The others are layers over these, or hooks.
    let cores =
        built_with.iter().map(String::as_str).filter(|name| !name.starts_with("ofi_") && !name.starts_with("off_"));
    let cores = distinct(cores).join(", ");
    let problem = match (demand.is_forced, demand.provider) {
        (false, _) => "libfabric has no usable device on this host's fabric card".into(),
        (true, "") => "libfabric has no usable device that reaches other hosts".into(),
        (true, name) => format!("libfabric has no usable device for FI_PROVIDER={name:?}"),
    };
    format!("{problem}; its providers are {}", if cores.is_empty() { "unknown" } else { &cores })
}

/// The first of each, in order.
pub(super) fn distinct<'a>(names: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut seen = rustc_hash::FxHashSet::default();
    names.filter(|name| seen.insert(*name)).collect()
}

/// Keeps those that are `wanted`, if there are any.
fn prefer(chosen: &mut Vec<(usize, &Offer<'_>)>, wanted: impl Fn(&Offer<'_>) -> bool) {
    if chosen.iter().any(|(_, offer)| wanted(offer)) {
        chosen.retain(|(_, offer)| wanted(offer));
    }
}
