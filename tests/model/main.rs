//! Random programs on a simulated cluster, checked against a plain model of order and content.
//!
//! [`generate`] makes a [`program`], [`run`] turns it into a [`history`], and [`check`] compares that with the model. A
//! program that fails is shrunk and printed; [`cases`] keeps those that once did.
//!
//! The seed is fixed. For a longer search, try other values of `PROPTEST_RNG_SEED` with `PROPTEST_CASES=20000`, which
//! is about as many as fit the time limit.

mod buffer;
mod cases;
mod check;
mod generate;
mod history;
mod program;
mod requests;
mod run;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::generate::{Mix, programs};
use crate::program::Program;

fn verify(program: &Program) {
    check::check(&run::run(program));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 200,
        rng_seed: RngSeed::Fixed(2007),
        max_shrink_iters: 20_000,
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    #[ntest::timeout(600_000)]
    fn any_mix_of_calls_delivers_each_message_once_and_in_order(program in programs(Mix::EVERYTHING)) {
        verify(&program);
    }

    #[test]
    #[ntest::timeout(600_000)]
    fn wildcards_probes_and_cancels_keep_the_order_of_one_flow(program in programs(Mix::ONE_FLOW)) {
        verify(&program);
    }

    #[test]
    #[ntest::timeout(600_000)]
    fn large_messages_arrive_whole_while_their_qos_changes(program in programs(Mix::RETUNING)) {
        verify(&program);
    }

    #[test]
    #[ntest::timeout(600_000)]
    fn what_a_rate_cap_holds_back_leaves_in_the_end(program in programs(Mix::CAPS)) {
        verify(&program);
    }

    #[test]
    #[ntest::timeout(600_000)]
    fn floods_stay_within_the_limits_and_lose_nothing(program in programs(Mix::FLOODS)) {
        verify(&program);
    }
}
