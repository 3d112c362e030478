//! The info keys that give a communicator its QoS.

use stratos::Qos;

use crate::errors::handler::report;
use crate::info::Info;
use crate::lifetime;
use crate::prelude::*;

/// What comes before each of [`Qos::with_setting`]'s keys.
const PREFIX: &str = "stratos_";

/// Each key with its default. A priority chooses its policy, so a policy that is given comes after it.
const KEYS: [(&str, &str); 7] = [
    ("stratos_priority", "normal"),
    ("stratos_policy", "fifo"),
    ("stratos_weight", "none"),
    ("stratos_rate_cap", "none"),
    ("stratos_reactivity", "normal"),
    ("stratos_copying", "auto"),
    ("stratos_rail", "none"),
];
const PRIORITY: usize = 0;
const POLICY: usize = 1;
const RAIL: usize = 6;

#[derive(Clone)]
pub struct Hints {
    pub qos: Qos,
    /// By key: the text that it is read back as.
    texts: [String; KEYS.len()],
}

impl Default for Hints {
    fn default() -> Hints {
        Hints { qos: Qos::fifo(), texts: KEYS.map(|(_, default)| default.into()) }
    }
}

/// Refuses a name that the session would, now, since a communicator may not have its flow yet.
fn check_name(index: usize, text: &str) -> Result<()> {
    let known: Vec<String> = match index {
        POLICY => ["fifo", "priority", "latency", "rate"].map(Into::into).into(),
        RAIL => ["none".into()].into_iter().chain(lifetime::session()?.rails()).collect(),
        _ => return Ok(()),
    };
    let is_known = known.iter().any(|name| name.eq_ignore_ascii_case(text.trim()));
    ensure!(is_known, MPI_ERR_INFO_VALUE, "{} is {text:?}, not one of {}", KEYS[index].0, known.join(", "));
    Ok(())
}

impl Hints {
    /// These hints, changed by those of the info object.
    pub fn with(&self, info: &Info) -> Result<Hints> {
        let (mut new, names) = (self.clone(), KEYS.map(|(key, _)| key));
        for (index, key) in names.into_iter().enumerate() {
            let Some(text) = info.text(key) else { continue };
            // An info object that was read back has the default policy, which would ignore a priority added to it.
            if index == POLICY && text == KEYS[POLICY].1 && new.texts[PRIORITY] != self.texts[PRIORITY] {
                continue;
            }
            check_name(index, &text)?;
            let qos = new.qos.with_setting(&key[PREFIX.len()..], &text);
            new.qos = qos.map_err(|error| Error::new(MPI_ERR_INFO_VALUE, format!("{PREFIX}{error}")))?;
            new.texts[index] = text;
            if index == PRIORITY {
                new.texts[POLICY] = "priority".into();
            }
        }
        // The standard has unknown keys ignored, but this one is surely a slip.
        for key in
            info.keys().iter().filter(|key| key.to_lowercase().contains("stratos") && !names.contains(&key.as_str()))
        {
            report(&format!("the info key {key:?} is ignored; the known ones are {}", names.join(", ")));
        }
        Ok(new)
    }

    pub fn to_info(&self) -> Info {
        KEYS.iter().zip(&self.texts).map(|(&(key, _), text)| (key, text.as_str())).collect()
    }
}
