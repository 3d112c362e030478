//! What numbers cost: the memory of an idle link, idle peers beside a ping-pong, and ten times the usual backlog.
//!
//! `cargo bench --bench scale` runs all three parts. `-- memory`, `-- idle` or `-- backlog` runs one.

mod backlog;
#[path = "../common/mod.rs"]
mod common;
mod idlers;
mod memory;
mod pingpong;

use std::env;

fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn main() {
    let words: Vec<_> = env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    if words == [idlers::ROLE] {
        return idlers::serve();
    }
    let parts: [(&str, fn()); 3] = [("memory", memory::run), ("idle", pingpong::run), ("backlog", backlog::run)];
    for (name, run) in parts {
        if words.is_empty() || words.iter().any(|word| word == name) {
            run();
            println!();
        }
    }
}
