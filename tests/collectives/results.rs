//! Every collective against the model.

use fastrand::Rng;
use ntest::timeout;

use crate::case::*;
use crate::rig::Rig;

#[test]
#[timeout(300_000)]
fn short_messages_for_every_size_and_root() {
    let mut rng = Rng::with_seed(1);
    for size in 1..=17 {
        let rig = Rig::new(size);
        for (kind, root) in KINDS.into_iter().flat_map(|kind| (0..size).map(move |root| (kind, root))) {
            for bytes in [0, 1, rng.usize(..200), rng.usize(..3000)] {
                rig.check(Case { root, ..Case::random(&mut rng, kind, size, bytes) });
            }
        }
        rig.check_clean(0..size);
    }
}

#[test]
#[timeout(300_000)]
fn long_messages_for_every_size_and_root() {
    let mut rng = Rng::with_seed(2);
    for size in 1..=17 {
        let rig = Rig::new(size);
        for (kind, root) in KINDS.into_iter().flat_map(|kind| (0..size).map(move |root| (kind, root))) {
            let blocks = if matches!(kind, ReduceScatter | Allgather | Alltoall) { size.div_ceil(2) } else { 1 };
            let bytes = rng.usize(32 << 10..80 << 10) / blocks;
            rig.check(Case { root, ..Case::random(&mut rng, kind, size, bytes) });
        }
        rig.check_clean(0..size);
    }
}
