//! The schedule layer, through its public interface.

mod caps;
mod link;
mod model;
mod policies;
mod shares;

use proptest::test_runner::{Config, RngSeed};

/// The seed is fixed; `PROPTEST_RNG_SEED` and `PROPTEST_CASES` override it and the number of cases.
fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(2007), failure_persistence: None, ..Config::default() }
}
