//! The `stratos` command.

fn main() {}
