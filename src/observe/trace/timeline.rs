//! A session's events, laid out in rows for a viewer.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::time::SystemTime;

use super::{Event, Recorder};
use crate::observe::Observer;
use crate::protocol::{Time, Way};

pub(in crate::observe) struct Timeline {
    pub(super) rank: usize,
    recorder: Recorder,
    /// By label.
    names: BTreeMap<u32, String>,
}

/// Messages of one flow and one direction, of which none overlaps another.
pub(super) struct Row {
    pub name: String,
    /// Those of a message are in the order in which they ended.
    pub events: Vec<Event>,
}

/// What a format writes for a session. Times count from the start of the file.
pub(super) struct Section {
    pub name: String,
    pub rank: usize,
    /// Counts the sections of the file, from 1.
    pub number: u64,
    pub rows: Vec<Row>,
    /// What was dropped, and the time from which nothing was.
    pub loss: Option<(String, Time)>,
    pub end: Time,
}

impl Observer {
    /// `None` if there has been no event to trace.
    pub(in crate::observe) fn take_timeline(&mut self, rank: usize) -> Option<Timeline> {
        let recorder = self.recorder.take().filter(|recorder| !recorder.events.is_empty())?;
        Some(Timeline { rank, recorder, names: self.flows.keys().map(|&label| (label, self.name_of(label))).collect() })
    }
}

impl Timeline {
    pub(super) fn into_section(self, number: u64, start: SystemTime) -> Section {
        let Recorder { events, limit, dropped, origin } = self.recorder;
        let shift = match origin.map(|origin| origin.duration_since(start)) {
            Some(Ok(later)) => later.as_nanos() as i64,
            Some(Err(earlier)) => -(earlier.duration().as_nanos() as i64),
            None => 0,
        };
        let whole_from = if dropped > 0 { events[0].end.saturating_add_signed(shift) } else { 0 };
        let (held, moved) = (events.len(), |time: Time| time.checked_add_signed(shift));
        let move_event = |event: Event| Some(Event { start: moved(event.start)?, end: moved(event.end)?, ..event });
        let mut events = Vec::from_iter(events.into_iter().filter_map(move_event));
        let early = held - events.len();
        let losses = [
            (dropped > 0).then(|| format!("dropped its {dropped} oldest events, since trace_limit is {limit}")),
            (early > 0).then(|| format!("dropped {early} events that its clock puts before the start of the file")),
        ];
        let loss = losses.into_iter().flatten().reduce(|first, second| format!("{first}, and {second}"));
        let end = events.iter().map(|event| event.end).max().unwrap_or(0).max(whole_from);
        events.sort_by_key(|event| (event.message.flow, event.message.way as usize, event.number));
        let lines = events.chunk_by(|a, b| (a.message.flow, a.message.way) == (b.message.flow, b.message.way));
        let rows = lines.flat_map(|events| lay_out(&self.names[&events[0].message.flow], events)).collect();
        let (name, loss) = (format!("rank {}", self.rank), loss.map(|words| (words, whole_from)));
        Section { name, rank: self.rank, number, rows, loss, end }
    }
}

/// Gives each message, of one flow and one direction, a row that is free when it starts.
fn lay_out(flow: &str, events: &[Event]) -> Vec<Row> {
    let title = format!("{flow} {}", if events[0].message.way == Way::Out { "sends" } else { "receives" });
    let start = |life: &&[Event]| life.iter().map(|event| event.start).min().unwrap_or(0);
    let mut lives = Vec::from_iter(events.chunk_by(|a, b| a.number == b.number));
    lives.sort_by_cached_key(start);
    let (mut rows, mut free_from) = (Vec::<Row>::new(), BinaryHeap::new());
    for life in lives {
        let index = match free_from.peek() {
            Some(&Reverse((time, index))) if time <= start(&life) => {
                free_from.pop();
                index
            }
            _ => {
                let name = if rows.is_empty() { title.clone() } else { format!("{title} {}", rows.len() + 1) };
                rows.push(Row { name, events: Vec::new() });
                rows.len() - 1
            }
        };
        rows[index].events.extend(life);
        free_from.push(Reverse((life[life.len() - 1].end, index)));
    }
    rows
}
