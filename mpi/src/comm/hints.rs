//! The info keys that give a communicator its QoS.

use stratos::{Priority, Qos, Reactivity};

use crate::errors::handler::report;
use crate::info::Info;
use crate::lifetime;
use crate::prelude::*;

const POLICY: &str = "stratos_policy";
const PRIORITY: &str = "stratos_priority";
const WEIGHT: &str = "stratos_weight";
const RATE_CAP: &str = "stratos_rate_cap";
const REACTIVITY: &str = "stratos_reactivity";
const RAIL: &str = "stratos_rail";
const KEYS: [&str; 6] = [POLICY, PRIORITY, WEIGHT, RATE_CAP, REACTIVITY, RAIL];

/// A value, and the text that it is read back as.
#[derive(Clone)]
struct Hint<T>(T, String);

#[derive(Clone)]
pub struct Hints {
    policy: Hint<&'static str>,
    priority: Hint<Priority>,
    weight: Hint<Option<u16>>,
    rate_cap: Hint<Option<u64>>,
    reactivity: Hint<Reactivity>,
    rail: Hint<Option<String>>,
}

impl Default for Hints {
    fn default() -> Hints {
        Hints {
            policy: Hint("fifo", "fifo".into()),
            priority: Hint(Priority::NORMAL, "normal".into()),
            weight: Hint(None, "none".into()),
            rate_cap: Hint(None, "none".into()),
            reactivity: Hint(Reactivity::Normal, "normal".into()),
            rail: Hint(None, "none".into()),
        }
    }
}

impl<T> Hint<T> {
    /// Takes the key's value, and gives whether there is one.
    fn read(&mut self, info: &Info, key: &str, wanted: &str, parse: impl Fn(&str) -> Option<T>) -> Result<bool> {
        let Some(text) = info.text(key) else { return Ok(false) };
        let Some(value) = parse(&text) else { fail!(MPI_ERR_INFO_VALUE, "{key} must be {wanted}, and not {text:?}") };
        *self = Hint(value, text);
        Ok(true)
    }
}

/// The value whose name this is, in any letter case.
fn named<T>(text: &str, values: impl IntoIterator<Item = (&'static str, T)>) -> Option<T> {
    values.into_iter().find(|(name, _)| text.eq_ignore_ascii_case(name)).map(|(_, value)| value)
}

/// Bytes per second, from such texts as `2500000`, `100MB/s`, `64 KiB` and `1gbit`.
fn rate(text: &str) -> Option<u64> {
    let text = text.strip_suffix("/s").unwrap_or(text);
    // `Gb` is a gigabit, but whoever writes `gb` is not minding the case.
    let says_bits = text.ends_with('b') && text.contains(char::is_uppercase);
    let lower = text.to_lowercase();
    let bits = ["bit", "bits"].into_iter().find_map(|unit| lower.strip_suffix(unit)).or(text.strip_suffix("bps"));
    match bits.or(says_bits.then_some(text)) {
        Some(bits) => parse_size::parse_size(bits.trim_end()).ok().map(|bits| bits / 8),
        None => parse_size::parse_size(text.strip_suffix("ps").unwrap_or(text)).ok(),
    }
}

/// `none`, or a value other than 0.
fn optional<T: Default + PartialEq>(text: &str, number: Option<T>) -> Option<Option<T>> {
    named(text, [("none", None)]).or_else(|| number.filter(|number| *number != T::default()).map(Some))
}

/// `none`, or one of the rails. Two cards' names may differ only in case, so an exact match comes first.
fn rail(text: &str, rails: &[String]) -> Option<Option<String>> {
    let exact = rails.iter().find(|rail| *rail == text);
    let found = exact.or_else(|| rails.iter().find(|rail| rail.eq_ignore_ascii_case(text)));
    optional(text, found.cloned())
}

impl Hints {
    /// These hints, changed by those of the info object.
    pub fn with(&self, info: &Info) -> Result<Hints> {
        let mut new = self.clone();
        let has_policy = new.policy.read(info, POLICY, "fifo, priority, latency or rate", |text| {
            named(text, ["fifo", "priority", "latency", "rate"].map(|name| (name, name)))
        })?;
        let has_priority = new.priority.read(info, PRIORITY, "low, normal, high or a whole number", |text| {
            let levels = [("low", Priority::LOW), ("normal", Priority::NORMAL), ("high", Priority::HIGH)];
            named(text, levels).or(text.parse().ok().map(Priority))
        })?;
        new.weight.read(info, WEIGHT, "none or a number from 1 to 65535", |text| optional(text, text.parse().ok()))?;
        new.rate_cap
            .read(info, RATE_CAP, "none or a rate such as 100MB/s or 1gbit", |text| optional(text, rate(text)))?;
        new.reactivity.read(info, REACTIVITY, "low, normal or high", |text| {
            named(text, [("low", Reactivity::Low), ("normal", Reactivity::Normal), ("high", Reactivity::High)])
        })?;
        let rails = lifetime::session()?.rails();
        new.rail.read(info, RAIL, &format!("none or one of {rails:?}"), |text| rail(text, &rails))?;
        // FIFO would ignore it.
        if has_priority && !has_policy && new.policy.0 == "fifo" {
            new.policy = Hint("priority", "priority".into());
        }
        // The standard has unknown keys ignored, but this one is surely a slip.
        for key in
            info.keys().iter().filter(|key| key.to_lowercase().contains("stratos") && !KEYS.contains(&key.as_str()))
        {
            report(&format!("the info key {key:?} is ignored; the known ones are {}", KEYS.join(", ")));
        }
        Ok(new)
    }

    pub fn qos(&self) -> Qos {
        let qos = Qos::policy(self.policy.0).with_priority(self.priority.0).with_reactivity(self.reactivity.0);
        let qos = self.weight.0.into_iter().fold(qos, Qos::with_weight);
        let qos = self.rail.0.clone().into_iter().fold(qos, Qos::with_rail);
        self.rate_cap.0.into_iter().fold(qos, Qos::with_rate_cap)
    }

    pub fn to_info(&self) -> Info {
        let texts =
            [&self.policy.1, &self.priority.1, &self.weight.1, &self.rate_cap.1, &self.reactivity.1, &self.rail.1];
        KEYS.into_iter().zip(texts.map(String::as_str)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::{rail, rate};

    #[test]
    #[ntest::timeout(10_000)]
    fn a_rail_is_found_in_any_case_and_by_its_exact_name_first() {
        let rails = ["ib0", "IB0", "enP1s0"].map(String::from);
        for (text, found) in [("ib0", "ib0"), ("IB0", "IB0"), ("ENP1S0", "enP1s0")] {
            assert_eq!(rail(text, &rails), Some(Some(found.into())));
        }
        assert_eq!((rail("None", &rails), rail("ib", &rails), rail("", &rails)), (Some(None), None, None));
    }

    #[test]
    #[ntest::timeout(10_000)]
    fn rates_are_read_as_people_write_them() {
        for text in
            ["125000000", "125e6", "125M", "125 MB/s", "125mb/s", "125MBps", "1gbit", "1 Gbit/s", "1Gb/s", "1Gbps"]
        {
            assert_eq!(rate(text), Some(125_000_000), "{text}");
        }
        assert_eq!(rate("64 KiB/s"), Some(65_536));
        for text in ["", "fast", "-1", "1 MB/h", "1,5 GB", "1e30"] {
            assert_eq!(rate(text), None, "{text}");
        }
    }
}
