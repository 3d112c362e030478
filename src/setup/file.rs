//! The TOML file that `STRATOS_CONFIG` names.

use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;

use toml::Spanned;
use toml::de::{DeString, DeTable, DeValue};

use super::overrides::{Overrides, Subject};
use super::sources::{Entry, NAMES, Source};
use super::values::folded;
use crate::{Error, Qos};

/// Room for thousands of sections. More is some other file.
const MAX_LEN: usize = 1 << 20;

const FORM: &str = r#"lines are like [flow.7] or priority = "high", with words quoted"#;

type Key<'a> = Spanned<DeString<'a>>;
type Value<'a> = Spanned<DeValue<'a>>;

#[derive(Default)]
pub(super) struct File {
    pub entries: Vec<Entry>,
    pub overrides: Overrides,
    pub mistakes: Vec<Error>,
}

struct Reading<'a> {
    path: &'a Path,
    /// The offset of each line's end.
    line_ends: Vec<usize>,
    file: File,
}

impl File {
    pub fn read(path: &Path) -> File {
        let text = match text_of(path) {
            Ok(text) => text,
            Err(error) => {
                let mistake = Error::invalid(format!("cannot read {path:?}, which STRATOS_CONFIG names: {error}"));
                return File { mistakes: vec![mistake], ..File::default() };
            }
        };
        let line_ends = text.match_indices('\n').map(|(at, _)| at).collect();
        let mut reading = Reading { path, line_ends, file: File::default() };
        match DeTable::parse(&text) {
            Ok(table) => reading.read_top(table.get_ref()),
            Err(error) => {
                reading.refuse(error.span().unwrap_or_default(), format!("bad TOML: {}; {FORM}", error.message()))
            }
        }
        reading.file
    }
}

fn text_of(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)?.take(MAX_LEN as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > MAX_LEN {
        return Err(io::Error::other("it is over the limit of 1 MiB"));
    }
    String::from_utf8(bytes).map_err(|_| io::Error::other("it is not UTF-8, as TOML must be: save it in that encoding"))
}

/// A value as its variable would have it.
fn as_text(value: &DeValue<'_>) -> Option<String> {
    Some(match value {
        DeValue::String(text) => text.to_string(),
        DeValue::Integer(number) => i128::from_str_radix(number.as_str(), number.radix()).ok()?.to_string(),
        DeValue::Float(number) => number.to_string(),
        DeValue::Boolean(switch) => switch.to_string(),
        DeValue::Array(items) => {
            items.iter().map(|item| as_text(item.get_ref())).collect::<Option<Vec<_>>>()?.join(",")
        }
        DeValue::Datetime(_) | DeValue::Table(_) => return None,
    })
}

impl Reading<'_> {
    fn place(&self, span: Range<usize>) -> String {
        format!("{}, line {}", self.path.display(), 1 + self.line_ends.partition_point(|&end| end < span.start))
    }

    fn refuse(&mut self, span: Range<usize>, problem: String) {
        self.file.mistakes.push(Error::invalid(format!("{}: {problem}", self.place(span))));
    }

    /// A table's pairs in the order of the file, each with its key folded. A key that comes twice is refused.
    fn pairs<'t, 'a>(&mut self, table: &'t DeTable<'a>) -> Vec<(String, &'t Key<'a>, &'t Value<'a>)> {
        let mut pairs = Vec::from_iter(table.iter().map(|(key, value)| (folded(key.get_ref()), key, value)));
        pairs.sort_by_key(|(_, key, _)| key.span().start);
        let mut seen = rustc_hash::FxHashSet::default();
        for (name, key, value) in &pairs {
            if !seen.insert(name) && !value.get_ref().is_table() {
                self.refuse(key.span(), format!("{name} is set twice"));
            }
        }
        pairs
    }

    fn entry(&mut self, name: &'static str, key: &Key<'_>, value: &Value<'_>) -> Option<Entry> {
        let text = as_text(value.get_ref());
        if text.is_none() {
            self.refuse(key.span(), format!("{name} takes a word, a number or a list of them"));
        }
        Some(Entry { name, value: text?.into(), source: Source::File(self.place(key.span()).into()) })
    }

    fn read_top(&mut self, table: &DeTable<'_>) {
        for (name, key, value) in self.pairs(table) {
            match (name.as_str(), value.get_ref(), NAMES.into_iter().find(|&known| known == name)) {
                ("flow" | "communicator", DeValue::Table(sections), _) => {
                    self.pairs(sections).into_iter().for_each(|(_, key, value)| self.read_section(&name, key, value));
                }
                ("policy_weight", DeValue::Table(weights), Some(name)) => {
                    for (_, policy, weight) in self.pairs(weights) {
                        let entry = self.entry(name, policy, weight);
                        let pair = |entry: Entry| entry.with(format!("{policy}={}", entry.value.display()).into());
                        self.file.entries.extend(entry.map(pair));
                    }
                }
                (.., Some(name)) => {
                    let entry = self.entry(name, key, value);
                    self.file.entries.extend(entry);
                }
                (.., None) => {
                    let (settings, sections) = (NAMES.join(", "), "[flow.LABEL] and [communicator.NAME]");
                    let known = format!("the known ones are {settings}, and a QoS goes in sections {sections}");
                    self.refuse(key.span(), format!("unknown setting {:?}; {known}", key.get_ref()));
                }
            }
        }
    }

    fn read_section(&mut self, kind: &str, title: &Key<'_>, section: &Value<'_>) {
        let (word, examples) = (title.get_ref().trim(), "as in [flow.7], [communicator.halo] or [communicator.2]");
        let (DeValue::Table(keys), false) = (section.get_ref(), word.is_empty()) else {
            return self.refuse(title.span(), format!("the section of {word:?} must say which {kind}, {examples}"));
        };
        let subject = match (kind, word.parse()) {
            ("flow", Ok(label)) => Subject::Flow(label),
            ("flow", Err(_)) => {
                return self.refuse(title.span(), format!("a flow's label is from 0 to {}, not {word:?}", u32::MAX));
            }
            (_, Ok(0)) => {
                let problem = "communicators count from 1; the first of all is [communicator.MPI_COMM_WORLD]";
                return self.refuse(title.span(), problem.into());
            }
            (_, Ok(order)) => Subject::Order(order.into()),
            (_, Err(_)) => Subject::named(word),
        };
        let entries = self.pairs(keys).into_iter().filter_map(|(name, key, value)| self.read_key(&name, key, value));
        let entries = entries.collect();
        let heading = format!("[{kind}.{word}] ({})", self.place(title.span()));
        if !self.file.overrides.add(subject, heading, entries) {
            self.refuse(title.span(), format!("{kind} {word:?} has a section already"));
        }
    }

    fn read_key(&mut self, name: &str, key: &Key<'_>, value: &Value<'_>) -> Option<Entry> {
        let Some(name) = Qos::KEYS.into_iter().find(|&known| known == name) else {
            let hint = if NAMES.contains(&name) { "; a session's settings go above the first section" } else { "" };
            let known = Qos::KEYS.join(", ");
            self.refuse(key.span(), format!("unknown key {:?}; the known ones are {known}{hint}", key.get_ref()));
            return None;
        };
        let entry = self.entry(name, key, value)?;
        let checked = entry.parse(|text| Qos::fifo().read(name, text));
        checked.map(|_| entry).map_err(|mistake| self.file.mistakes.push(mistake)).ok()
    }
}
