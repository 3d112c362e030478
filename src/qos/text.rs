//! A QoS as text: the keys of a settings file's sections, and of MPI's info objects.

use super::{Copying, Priority, Qos, Reactivity};
use crate::setup::{named, rate};
use crate::{Error, Result};

const BUILT_IN: [&str; 4] = ["fifo", "priority", "latency", "rate"];

impl Qos {
    /// In the order in which they are applied.
    pub(crate) const KEYS: [&str; 7] = ["priority", "policy", "weight", "rate_cap", "reactivity", "copying", "rail"];

    /// Sets one part from text, in any letter case, as a settings file or an MPI info key does.
    ///
    /// | Key | Values |
    /// |---|---|
    /// | `policy` | A policy's name |
    /// | `priority` | `low`, `normal`, `high` or a number. It also replaces any built-in policy with `priority`. |
    /// | `weight` | 1 to 65535, or `none` |
    /// | `rate_cap` | A rate such as `100MB/s` or `1gbit`, or `none` |
    /// | `reactivity` | `low`, `normal` or `high` |
    /// | `copying` | `auto`, `copy` or `zero_copy` |
    /// | `rail` | A rail's name, or `none` |
    ///
    /// ```
    /// use stratos::{Priority, Qos};
    ///
    /// let qos = Qos::fifo().with_setting("priority", "Low")?.with_setting("rate_cap", "1gbit")?;
    /// assert_eq!(qos, Qos::priority(Priority::LOW).with_rate_cap(125_000_000));
    /// # Ok::<(), stratos::Error>(())
    /// ```
    pub fn with_setting(self, key: &str, value: &str) -> Result<Qos> {
        let known = || Error::invalid(format!("unknown QoS key {key:?}; the known ones are {}", Qos::KEYS.join(", ")));
        let key = named(key, Qos::KEYS.map(|key| (key, key))).map_err(|_| known())?;
        self.read(key, value.trim()).map_err(|wanted| Error::invalid(format!("{key} is {value:?}, not {wanted}")))
    }

    /// Takes one of [`KEYS`](Qos::KEYS). An error says what is wanted.
    pub(crate) fn read(mut self, key: &str, text: &str) -> Result<Qos, String> {
        let is_none = text.eq_ignore_ascii_case("none");
        match key {
            "priority" => {
                let levels = [("low", Priority::LOW), ("normal", Priority::NORMAL), ("high", Priority::HIGH)];
                let level = text.parse().map(Priority).or_else(|_| named(text, levels));
                self.priority = level.map_err(|_| "low, normal, high or a whole number")?;
                // The others would ignore it.
                if BUILT_IN.iter().any(|policy| self.policy.eq_ignore_ascii_case(policy)) {
                    self.policy = "priority".into();
                }
            }
            "policy" => self.policy = text.to_owned().into(),
            "weight" => {
                self.weight = text.parse().ok().filter(|&weight| weight > 0);
                (is_none || self.weight.is_some()).then_some(()).ok_or("none or a number from 1 to 65535")?;
            }
            "rate_cap" => {
                self.rate_cap = rate(text).filter(|&rate| rate > 0);
                (is_none || self.rate_cap.is_some()).then_some(()).ok_or("none or a rate such as 100MB/s or 1gbit")?;
            }
            "reactivity" => {
                let grades = [("low", Reactivity::Low), ("normal", Reactivity::Normal), ("high", Reactivity::High)];
                self.reactivity = named(text, grades)?;
            }
            "copying" => {
                let hints = [("auto", Copying::Auto), ("copy", Copying::Copy), ("zero_copy", Copying::ZeroCopy)];
                self.copying = named(text, hints)?;
            }
            "rail" => self.rail = (!is_none).then(|| text.to_owned().into()),
            _ => unreachable!("{key} is not a key"),
        }
        Ok(self)
    }

    /// What it asks of the scheduler, in a few words.
    pub(crate) fn summary(&self) -> String {
        let mut words = self.policy.to_lowercase();
        if words == "priority" || !BUILT_IN.contains(&words.as_str()) {
            words += &format!(" {}", self.priority.0);
        }
        words.extend(self.weight.map(|weight| format!(", weight {weight}")));
        words.extend(self.rate_cap.map(|rate| format!(", cap {rate} B/s")));
        words
    }
}
