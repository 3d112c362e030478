//! `stratos run --bind`, with ranks that print their own CPU sets.

use std::collections::BTreeSet;
use std::process::{Command, Output};

use ntest::timeout;
use rustix::thread::{CpuSet, sched_getaffinity};

type Cpus = BTreeSet<usize>;

const PRINT_CPUS: &str = r#"
    while read -r key value; do [ $key != Cpus_allowed_list: ] || echo $PMI_RANK $value; done </proc/self/status
"#;

fn own_cpus() -> Cpus {
    let set = sched_getaffinity(None).unwrap();
    (0..CpuSet::MAX_CPU).filter(|&cpu| set.is_set(cpu)).collect()
}

/// Reads a list such as `0-2,5`.
fn parse(list: &str) -> Cpus {
    let ranges = list.trim().split(',').map(|range| range.split_once('-').unwrap_or((range, range)));
    ranges.flat_map(|(first, last)| first.parse().unwrap()..=last.parse().unwrap()).collect()
}

fn run(options: &str, variables: &[(&str, &str)], script: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_stratos"));
    command.arg("run").args(options.split(' ')).args(["sh", "-c", script]);
    command.envs(variables.iter().copied()).output().unwrap()
}

fn cpus_by_rank(options: &str, variables: &[(&str, &str)]) -> Vec<Cpus> {
    let output = run(options, variables, PRINT_CPUS);
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    let lines = str::from_utf8(&output.stdout).unwrap().lines().map(|line| line.split_once(' ').unwrap());
    let ranks: BTreeSet<(usize, Cpus)> = lines.map(|(rank, list)| (rank.parse().unwrap(), parse(list))).collect();
    ranks.into_iter().map(|(_, cpus)| cpus).collect()
}

#[track_caller]
fn assert_refused(options: &str, variables: &[(&str, &str)], status: i32, advice: &str) {
    let output = run(options, variables, "echo started");
    assert_eq!(output.status.code(), Some(status), "{output:?}");
    assert!(output.stdout.is_empty() && str::from_utf8(&output.stderr).unwrap().contains(advice), "{output:?}");
}

#[test]
#[timeout(60_000)]
fn ranks_are_unbound_by_default() {
    for options in ["-n 2", "-n 2 --bind none"] {
        assert_eq!(cpus_by_rank(options, &[]), [own_cpus(), own_cpus()]);
    }
}

#[test]
#[timeout(60_000)]
fn an_unknown_binding_is_refused_with_the_known_ones() {
    assert_refused("-n 2 --bind socket", &[], 2, "core, none");
}

#[cfg(not(feature = "hwloc"))]
#[test]
#[timeout(60_000)]
fn without_hwloc_binding_is_refused_with_the_way_to_get_it() {
    assert_refused("-n 2 --bind core", &[], 1, "--features hwloc");
}

#[cfg(feature = "hwloc")]
mod with_hwloc {
    use std::fs;

    use rustix::thread::sched_setaffinity;

    use super::*;

    #[test]
    #[timeout(60_000)]
    fn each_rank_gets_a_core_of_this_machine_and_the_rest_wrap_round() {
        let allowed = own_cpus();
        let siblings =
            |cpu| fs::read_to_string(format!("/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list"));
        let cores: BTreeSet<Cpus> = allowed.iter().map(|cpu| &parse(&siblings(cpu).unwrap()) & &allowed).collect();
        let ranks = cpus_by_rank(&format!("-n {} --bind core", 2 * cores.len()), &[]);
        let (first, second) = ranks.split_at(cores.len());
        assert_eq!(first.iter().cloned().collect::<BTreeSet<_>>(), cores);
        assert_eq!(first, second);
    }

    #[test]
    #[timeout(60_000)]
    fn ranks_stay_inside_the_launchers_set() {
        let last = own_cpus().pop_last().unwrap();
        let mut set = CpuSet::new();
        set.set(last);
        // This thread ends with the test.
        sched_setaffinity(None, &set).unwrap();
        assert_eq!(cpus_by_rank("-n 3 --bind core", &[]), vec![Cpus::from([last]); 3]);
    }

    #[test]
    #[timeout(60_000)]
    fn a_rank_gets_every_allowed_hardware_thread_of_its_core() {
        // All the real CPUs make up the first core.
        let topology = format!("pack:2 core:1 pu:{}", own_cpus().last().unwrap() + 1);
        assert_eq!(cpus_by_rank("-n 2 --bind core", &[("HWLOC_SYNTHETIC", &topology)]), [own_cpus(), own_cpus()]);
    }

    #[test]
    #[timeout(60_000)]
    fn a_topology_that_is_of_no_use_starts_no_rank() {
        assert_refused("-n 2 --bind core", &[("HWLOC_SYNTHETIC", "core:1 pu:1(indexes=5000)")], 1, "HWLOC_*");
        assert_refused("-n 2 --bind core", &[("HWLOC_COMPONENTS", "stop")], 1, "hwloc finds no topology");
    }

    #[test]
    #[timeout(60_000)]
    fn binding_gives_the_launcher_no_thread_and_the_ranks_no_descriptor() {
        let counts = |options| {
            let output = run(options, &[], "set -- /proc/$PPID/task/*; echo $#; echo /proc/self/fd/*");
            assert!(output.status.success(), "{output:?}");
            String::from_utf8(output.stdout).unwrap()
        };
        assert_eq!(counts("-n 1 --bind core"), counts("-n 1 --bind none"));
    }
}
