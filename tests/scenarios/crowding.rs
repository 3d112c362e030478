//! More ranks than cores, with no setting changed.

use std::time::Duration;

use stratos::Group;

use crate::support::*;

on_rows! {
    eight_ranks_on_two_cores_pass_ten_thousand_barriers: [thread_on] [shm, tcp, ofi_tcp, ofi_shm],
    two_ranks_on_one_core_pass_ten_thousand_barriers: [thread_on, thread_off] [shm, tcp, ofi_tcp, ofi_shm],
}

const BARRIERS: u32 = 10_000;

/// A waiter that spun until the kernel took its core away would use a time slice for each barrier, which is over this.
/// The bound is on CPU time, which other load on the machine does not add to.
const TIME_SLICE: Duration = Duration::from_millis(1);

fn pass_barriers(job: Job, ranks: usize) {
    job.run(ranks, |me| {
        let (world, start) = (Group::of_peers(&me.flow, (0..ranks).map(|rank| me.peer(rank)))?, cpu_time());
        (0..BARRIERS).try_for_each(|_| world.barrier().run().map(drop))?;
        let used = cpu_time() - start;
        assert!(used < BARRIERS * TIME_SLICE, "{used:?} of CPU time");
        Ok(())
    });
}

fn eight_ranks_on_two_cores_pass_ten_thousand_barriers(job: Job) {
    pass_barriers(job.on_cores(2), 8);
}

fn two_ranks_on_one_core_pass_ten_thousand_barriers(job: Job) {
    pass_barriers(job.on_cores(1), 2);
}
