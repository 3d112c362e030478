//! The Pajé format, which ViTE opens. A job holds ranks, and a rank holds rows. A phase is a state of its row.

use std::fmt;

use super::timeline::Section;
use crate::protocol::Time;

pub(super) fn first_line(stamp: &str) -> String {
    format!("# {stamp}\n")
}

pub(super) const PREAMBLE: &str = include_str!("preamble.paje");

// The numbers that the preamble gives to its kinds of line.
const CREATE: u8 = 4;
const DESTROY: u8 = 5;
const PUSH: u8 = 6;
const POP: u8 = 7;
const EVENT: u8 = 8;
const NOTE: u8 = 9;

pub(super) fn last_line(end: Time) -> String {
    format!("{DESTROY} {:>21} Job job\n", Seconds(end).to_string())
}

struct Seconds(Time);

impl fmt::Display for Seconds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:09}", self.0 / 1_000_000_000, self.0 % 1_000_000_000)
    }
}

/// The format has no way to write a quotation mark in a string. Names have no line ends.
fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('"', "'"))
}

/// A section's lines in the order of time.
pub(super) fn text_of(section: &Section) -> String {
    let (rank, end) = (format!("r{}", section.number), section.end);
    let mut lines = vec![(0, CREATE, format!("{rank} Rank job {}", quoted(&section.name)))];
    lines.extend(section.loss.iter().map(|(loss, time)| (*time, NOTE, format!("Loss {rank} {}", quoted(loss)))));
    for (index, row) in section.rows.iter().enumerate() {
        let alias = format!("{rank}.{index}");
        lines.push((0, CREATE, format!("{alias} Row {rank} {}", quoted(&row.name))));
        for event in &row.events {
            let (name, message) = (event.kind.name(), &event.message);
            let fields =
                format!("{alias} \"{name}\" {} \"{}\" {} {}", event.number, message.peer, message.tag, message.len);
            if event.kind.is_phase() {
                lines.push((event.start, PUSH, format!("Phase {fields}")));
                lines.push((event.end, POP, format!("Phase {alias}")));
            } else {
                lines.push((event.start, EVENT, format!("Moment {fields}")));
            }
        }
        lines.push((end, DESTROY, format!("Row {alias}")));
    }
    lines.push((end, DESTROY, format!("Rank {rank}")));
    lines.sort_by_key(|&(time, ..)| time);
    lines.iter().map(|(time, kind, fields)| format!("{kind} {} {fields}\n", Seconds(*time))).collect()
}
