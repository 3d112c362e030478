"""Jobs under a real Slurm."""

import pytest
from harness import HERE, describe, reports, run, succeed


@pytest.fixture
def srun(tmp_path):
    (tmp_path / "slurm").mkdir()
    return [HERE / "slurm_node", tmp_path / "slurm", "srun"]


def test_ranks_find_each_other_through_pmi2(srun, job):
    stdout = succeed(*srun, "--mpi=pmi2", "-n", 5, job, "end", 0)
    assert reports(stdout, "rank", "size", "shm", "tcp") == [(rank, 5, 4, 0) for rank in range(5)]


def test_an_abort_ends_the_job(srun, job):
    result = run(*srun, "--mpi=pmi2", "-n", 3, job, "abort", 7)
    # Slurm kills every rank, and gives the status of that.
    assert result.returncode != 0 and reports(result.stdout, "rank") == [(2,)], describe(result)


def test_a_step_without_pmi_fails_with_the_remedy(srun, job):
    result = run(*srun, "--mpi=none", "-n", 3, job, "end", 0)
    assert result.returncode != 0 and reports(result.stdout) == [], describe(result)
    assert result.stderr.count("give srun the option --mpi=pmi2") == 3
