//! What starting an MPI job costs the launcher.

use stratos_installed::{Library, Run, compile, ranks};

#[test]
fn an_mpi_rank_asks_the_launcher_as_often_in_any_job_and_once_more_for_each_peer() {
    let program = compile(Library::Mpi, ["tests/install/count_requests.c"]);
    let [small, large] = [4, 48].map(|size| {
        let stdout = ranks(size, &program).env("STRATOS_DRIVERS", "shm").succeed();
        let counts = stdout.lines().map(|line| line.split_once(' ').unwrap());
        let (at_start, for_neighbours): (Vec<u32>, Vec<u32>) =
            counts.map(|(first, second)| (first.parse::<u32>().unwrap(), second.parse::<u32>().unwrap())).unzip();
        assert_eq!(for_neighbours, vec![2; size]);
        at_start.into_iter().max().unwrap()
    });
    assert!(small == large && (6..=8).contains(&large), "{small} and {large} requests");
}
