"""Jobs under MPICH's Hydra, and under Open MPI's mpirun, which has no PMI-1."""

import pytest
from harness import ONE_HOST, TWO_HOSTS, describe, reports, run, succeed


def test_ranks_on_one_host_use_shm(hydra, job):
    stdout = succeed(*hydra.one_host, "-n", 5, job, "end", 0)
    assert reports(stdout, "rank", "size", "shm", "tcp") == [(rank, 5, 4, 0) for rank in range(5)]


@pytest.mark.parametrize(("per_host", "hosts"), [(2, "1122"), (1, "1212"), (3, "1112")])
def test_one_job_uses_shm_within_a_host_and_tcp_between_hosts(hydra, job, per_host, hosts):
    stdout = succeed(*hydra.two_hosts, "-n", 4, "-ppn", per_host, job, "end", 0)
    expected = [(f"host{host}", hosts.count(host) - 1, 4 - hosts.count(host)) for host in hosts]
    assert reports(stdout, "host", "shm", "tcp") == expected


def test_a_job_keeps_to_the_interfaces_that_it_names(hydra, job):
    command = [*hydra.two_hosts, "-n", 2, job, "end", 0]
    assert reports(succeed(*command, env={"STRATOS_INTERFACES": "ib0,wire"}), "tcp") == [(1,), (1,)]
    result = run(*command, env={"STRATOS_INTERFACES": "lo"})
    assert result.returncode != 0 and reports(result.stdout) == [], describe(result)


def test_hosts_with_many_addresses_stay_within_the_launcher_s_limits(hydra, job):
    # The 100 addresses of a host would take 1,500 bytes, and Hydra's values hold 1,024.
    add = 'for i in $(seq 100 199); do "$0" 198.18.0.$n ip address add 198.19.10$n.$i/32 dev wire; done'
    script = f'set -e; for n in 1 2; do {add}; done; exec "$@"'
    stdout = succeed(TWO_HOSTS, "10gbit", "sh", "-c", script, TWO_HOSTS, *hydra.from_first_host, "-n", 2, job, "end", 0)
    assert reports(stdout, "host", "tcp") == [("host1", 1), ("host2", 1)]


@pytest.mark.parametrize("options", [[], ["-pmi-port"]], ids=["descriptor", "port"])
def test_each_rank_learns_its_place_among_several_programs(hydra, job, options):
    stdout = succeed(*hydra.one_host, *options, "-n", 2, job, "end", 0, ":", "-n", 1, job, "end", 0)
    assert reports(stdout, "rank", "size", "app") == [(0, 3, 0), (1, 3, 0), (2, 3, 1)]


# Often enough to catch an abort that overtakes the rank's last output.
@pytest.mark.parametrize(("hosts", "times"), [("one_host", 50), ("two_hosts", 1)])
def test_an_abort_ends_the_job_with_its_code_and_loses_no_output(hydra, job, hosts, times):
    for _ in range(times):
        result = run(*getattr(hydra, hosts), "-n", 4, job, "abort", 7)
        assert (result.returncode, reports(result.stdout, "rank")) == (7, [(3,)]), describe(result)


def test_a_rank_that_fails_ends_the_job(hydra, job):
    # Often enough to catch a rank whose exit races with the closing of its connection.
    for _ in range(50):
        result = run(*hydra.one_host, "-n", 3, job, "exit", 7)
        # Hydra kills every rank, and may give the status of that.
        assert result.returncode != 0 and reports(result.stdout, "rank") == [(2,)], describe(result)


def test_a_rank_that_fails_after_finalizing_lets_the_others_finish(hydra, job):
    result = run(*hydra.one_host, "-n", 3, job, "end", 7)
    assert (result.returncode, reports(result.stdout, "rank")) == (7, [(0,), (1,), (2,)]), describe(result)


def test_open_mpi_s_launcher_is_refused_unless_there_is_one_rank(open_mpi, job):
    mpirun = [*ONE_HOST, open_mpi / "bin/mpirun", "--allow-run-as-root", "--oversubscribe"]
    result = run(*mpirun, "-n", 2, job, "end", 0)
    assert result.returncode != 0 and reports(result.stdout) == [], describe(result)
    assert "use `stratos run`, or MPICH's mpiexec" in result.stderr
    assert reports(succeed(*mpirun, "-n", 1, job, "end", 0), "rank", "size") == [(0, 1)]
