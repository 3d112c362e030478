//! `place_near` and `nearest_first` on real threads. The choices themselves are tested beside their code.

use std::io::Read;
use std::process::Command;
use std::{env, fs, thread};

use ntest::timeout;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use stratos_pioman::{nearest_first, place_near};

fn own_cpus() -> Vec<usize> {
    let set = sched_getaffinity(None).unwrap();
    (0..CpuSet::MAX_CPU).filter(|&cpu| set.is_set(cpu)).collect()
}

/// Where a thread that starts with `allowed` may run once it is placed.
fn placed(allowed: &[usize], caller_cpu: usize) -> Vec<usize> {
    let mut set = CpuSet::new();
    allowed.iter().for_each(|&cpu| set.set(cpu));
    let place = move || {
        sched_setaffinity(None, &set).unwrap();
        place_near(caller_cpu);
        own_cpus()
    };
    thread::spawn(place).join().unwrap()
}

/// Runs `body` in a process of its own, since a process reads the topology only once.
fn alone(test: &str, variables: &[(&str, &str)], body: impl FnOnce()) {
    const INSIDE: &str = "PLACEMENT_TEST_INSIDE";
    if env::var_os(INSIDE).is_some() {
        return body();
    }
    let mut command = Command::new(env::current_exe().unwrap());
    let output = command.args(["--exact", test]).env(INSIDE, "1").envs(variables.iter().copied()).output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && report.contains(" 1 passed"), "{report}");
}

#[test]
#[timeout(60_000)]
fn a_thread_stays_inside_its_set_and_moves_no_other() {
    let all = own_cpus();
    for allowed in [all.len(), 2, 1].into_iter().flat_map(|size| all.chunks(size)) {
        for &caller in &all {
            let near = placed(allowed, caller);
            assert!(near.iter().all(|cpu| allowed.contains(cpu)), "{near:?} of {allowed:?}");
        }
    }
    assert_eq!(own_cpus(), all);
}

#[test]
#[timeout(60_000)]
fn a_cpu_that_does_not_exist_changes_nothing() {
    assert_eq!(placed(&own_cpus(), usize::MAX), own_cpus());
}

#[test]
#[timeout(60_000)]
fn a_spare_hardware_thread_is_taken_only_with_hwloc() {
    let all = own_cpus();
    // All the real CPUs make up the first core.
    let topology = format!("pack:1 core:2 pu:{}", all.last().unwrap() + 1);
    alone("a_spare_hardware_thread_is_taken_only_with_hwloc", &[("HWLOC_SYNTHETIC", &topology)], || {
        let spare = if cfg!(feature = "hwloc") && all.len() > 1 { &all[1..] } else { &all };
        assert_eq!(placed(&all, all[0]), spare);
        assert_eq!(own_cpus(), all);
    });
}

#[test]
#[timeout(60_000)]
fn a_failure_of_hwloc_changes_nothing() {
    // With no component, hwloc finds no CPU.
    alone("a_failure_of_hwloc_changes_nothing", &[("HWLOC_COMPONENTS", "stop")], || {
        let all = own_cpus();
        assert_eq!(placed(&all, all[0]), all);
    });
}

#[test]
#[timeout(60_000)]
fn reading_the_topology_leaves_no_descriptor_thread_handler_or_plugin() {
    let traces = || {
        let entries = |directory| fs::read_dir(directory).unwrap().count();
        let status = fs::read_to_string("/proc/self/status").unwrap();
        let handlers = status.lines().find(|line| line.starts_with("SigCgt")).unwrap().to_owned();
        let plugins = fs::read_to_string("/proc/self/maps").unwrap().matches("/hwloc_").count();
        (entries("/proc/self/fd"), entries("/proc/self/task"), handlers, plugins)
    };
    alone("reading_the_topology_leaves_no_descriptor_thread_handler_or_plugin", &[], || {
        let before = traces();
        place_near(own_cpus()[0]);
        nearest_first(&["eth0", "eth1"]);
        assert_eq!(traces(), before);
    });
}

#[test]
#[timeout(60_000)]
fn one_card_is_ordered_without_reading_anything() {
    let bytes_read = || {
        let (mut file, mut text) = (fs::File::open("/proc/thread-self/io").unwrap(), [0; 512]);
        let len = file.read(&mut text).unwrap();
        let read = str::from_utf8(&text[..len]).unwrap().split_whitespace().nth(1).unwrap();
        (read.parse::<usize>().unwrap(), len)
    };
    alone("one_card_is_ordered_without_reading_anything", &[], || {
        let (before, len) = bytes_read();
        assert_eq!(nearest_first(&["eth0"]), [0]);
        let (between, next_len) = bytes_read();
        assert_eq!(between, before + len);
        assert_eq!(nearest_first(&["absent1", "absent0"]), [0, 1]);
        assert_eq!(bytes_read().0 > between + next_len, cfg!(feature = "hwloc"));
    });
}
