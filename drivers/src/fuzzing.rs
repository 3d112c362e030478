//! The bodies of the drivers' fuzz targets, which the tests run too. Each panics if hostile bytes do any harm.

pub mod input;
mod ring;
mod tcp;

pub use self::ring::ring;
pub use self::tcp::{tcp_frames, tcp_preambles};

/// Gives the sum of what `body` counts in each of some random inputs, which are the same at every run.
#[cfg(test)]
fn run_seeded(body: fn(&[u8]) -> usize) -> usize {
    use proptest::prelude::Rng;
    use proptest::test_runner::{RngAlgorithm, TestRng};

    let (mut random, mut data) = (TestRng::deterministic_rng(RngAlgorithm::ChaCha), [0; 400]);
    let run = |len| {
        random.fill_bytes(&mut data);
        body(&data[..len])
    };
    (0..400).map(run).sum()
}
