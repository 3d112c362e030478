//! The bodies of the fuzz targets, which the tests run too. Each panics if hostile bytes do any harm.
//!
//! Those that need a session have a real one, on a driver whose far ends are in the fuzzer's hands.

mod buffer;
mod cable;
mod card;
#[cfg(test)]
mod findings;
mod handshake;
#[path = "../../drivers/src/fuzzing/input.rs"]
pub mod input;
mod program;
mod rig;
mod stream;
mod text;

pub use self::handshake::handshake;
pub use self::stream::{records, stream};
pub use self::text::{address, pmi_client};

/// Gives the sum of what `body` counts in each of `count` random inputs, which are the same at every run.
#[cfg(test)]
fn run_seeded(body: fn(&[u8]) -> usize, count: u64, len: usize) -> usize {
    let run = |seed| {
        let mut data = vec![0; len];
        fastrand::Rng::with_seed(seed).fill(&mut data);
        std::panic::catch_unwind(|| body(&data)).unwrap_or_else(|_| panic!("the input of seed {seed} does harm"))
    };
    (0..count).map(run).sum()
}
