//! The table that a rank prints as its session closes.

use std::cmp::Reverse;
use std::fmt::Write;

use super::Observer;
use super::counters::Tally;

/// The most rows of flows, and of peers.
const MOST: [usize; 2] = [8, 4];

const HEADER: [&str; 11] =
    ["", "QoS", "sent", "bytes", "received", "bytes", "max depth", "queued p50", "p99", "preemptions", "credit stalls"];

/// The first two columns hold words, and the rest figures.
const WORDS: usize = 2;

fn bytes(count: u64) -> String {
    match [(1e12, "TB"), (1e9, "GB"), (1e6, "MB"), (1e3, "kB")].into_iter().find(|&(unit, _)| count as f64 >= unit) {
        Some((unit, name)) => format!("{:.1} {name}", count as f64 / unit),
        None => format!("{count} B"),
    }
}

fn row(name: String, qos: &str, tally: &Tally) -> [String; HEADER.len()] {
    let counters = tally.read();
    let time = |time| if counters.messages_sent == 0 { "-".into() } else { format!("{time:.1?}") };
    [
        name,
        qos.into(),
        counters.messages_sent.to_string(),
        bytes(counters.bytes_sent),
        counters.messages_received.to_string(),
        bytes(counters.bytes_received),
        counters.max_queue_depth.to_string(),
        time(counters.queued_p50),
        time(counters.queued_p99),
        counters.preemptions.to_string(),
        counters.credit_stalls.to_string(),
    ]
}

/// Keeps the `most` that have waited longest in all, in the order of their keys. Gives how many it has left out.
fn shorten<K: Ord + Copy>(tallies: &mut Vec<(K, &Tally)>, most: usize) -> usize {
    let left_out = tallies.len().saturating_sub(most);
    tallies.sort_by_key(|(_, tally)| Reverse((tally.total_wait, tally.counters.bytes_received)));
    tallies.truncate(most);
    tallies.sort_by_key(|&(key, _)| key);
    left_out
}

impl Observer {
    /// Empty if there have been no messages.
    pub(super) fn table(&self, rank: usize) -> String {
        let mut flows = Vec::from_iter(self.tallies.flows.iter().map(|(&label, tally)| (label, tally)));
        let mut peers = Vec::from_iter(self.tallies.peers.values().map(|(peer, tally)| ((peer.rank, *peer), tally)));
        if flows.is_empty() {
            return String::new();
        }
        let left_out = [shorten(&mut flows, MOST[0]), shorten(&mut peers, MOST[1])];
        let mut rows = vec![HEADER.map(String::from)];
        rows[0][0] = format!("stratos: rank {rank}");
        rows.extend(flows.into_iter().map(|(label, tally)| {
            row(format!("  {}", self.name_of(label)), self.flows.get(&label).map_or("", |flow| &flow.qos), tally)
        }));
        rows.extend(peers.into_iter().map(|((_, peer), tally)| row(format!("  with {peer}"), "", tally)));

        let mut table = String::new();
        for row in &rows {
            for (column, cell) in row.iter().enumerate() {
                let width = rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
                let _ =
                    if column < WORDS { write!(table, "{cell:width$}  ") } else { write!(table, "{cell:>width$}  ") };
            }
            table.truncate(table.trim_end().len());
            table.push('\n');
        }
        if left_out != [0, 0] {
            let [flows, peers] = left_out;
            table += &format!("  Left out, having waited less: flows {flows}, peers {peers}\n");
        }
        table
    }
}
