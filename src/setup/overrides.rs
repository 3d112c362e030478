//! The QoS that the settings file gives to flows, over what the program asks for.

use std::collections::BTreeMap;

use super::sources::Entry;
use crate::{Error, Qos, Result};

/// What a section is about.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Subject {
    Flow(u32),
    /// A communicator, by its order of creation or by its name.
    Order(u64),
    Name(String),
}

impl Subject {
    pub fn named(name: &str) -> Subject {
        Subject::Name(name.trim().to_lowercase())
    }
}

/// What MPI knows a flow as.
#[derive(Clone, Default)]
pub(crate) struct Communicator {
    pub order: Option<u64>,
    pub name: String,
}

struct Section {
    /// With its place in the file.
    heading: String,
    /// Their values have been checked.
    entries: Vec<Entry>,
    is_used: bool,
}

#[derive(Default)]
pub(crate) struct Overrides(BTreeMap<Subject, Section>);

fn with_entry(qos: Qos, entry: &Entry) -> Qos {
    entry.parse(|text| qos.read(entry.name, text)).expect("it has been checked")
}

impl Overrides {
    /// Gives false if the subject has a section already.
    pub(super) fn add(&mut self, subject: Subject, heading: String, mut entries: Vec<Entry>) -> bool {
        entries.sort_by_key(|entry| Qos::KEYS.iter().position(|&key| key == entry.name));
        self.0.insert(subject, Section { heading, entries, is_used: false }).is_none()
    }

    /// The keys whose policy or rail `check` finds that the session lacks.
    pub(super) fn mistakes(&self, check: impl Fn(&Qos) -> Result<()>) -> Vec<Error> {
        let mistake = |entry: &Entry| {
            let error = check(&with_entry(Qos::fifo(), entry)).err()?;
            Some(Error::invalid(format!("{}: {error}", entry.source)))
        };
        self.0.values().flat_map(|section| &section.entries).filter_map(mistake).collect()
    }

    /// Each section with what it sets.
    pub(super) fn list(&self) -> impl Iterator<Item = (&str, String)> {
        let pair = |entry: &Entry| format!("{} {}", entry.name, entry.value.display());
        let keys = move |section: &Section| Vec::from_iter(section.entries.iter().map(pair)).join(", ");
        self.0.values().map(move |section| (section.heading.as_str(), keys(section)))
    }

    /// The QoS of a flow for which the program has asked for `qos`.
    pub fn apply(&mut self, mut qos: Qos, label: u32, communicator: Option<&Communicator>) -> Qos {
        let order = communicator.and_then(|communicator| communicator.order).map(Subject::Order);
        let name = communicator.map(|communicator| Subject::named(&communicator.name));
        for subject in [Some(Subject::Flow(label)), order, name].iter().flatten() {
            if let Some(section) = self.0.get_mut(subject) {
                section.is_used = true;
                qos = section.entries.iter().fold(qos, with_entry);
            }
        }
        qos
    }

    /// The sections that have matched no flow.
    pub fn unused(&self) -> impl Iterator<Item = &str> {
        self.0.values().filter(|section| !section.is_used).map(|section| section.heading.as_str())
    }
}
