"""A Rust program on rsmpi, which finds the library by asking the mpicc on the PATH."""

import os

import pytest
from harness import HERE, ONE_HOST, ROOT, succeed


@pytest.fixture(scope="module")
def program(prefix):
    target = ROOT / "target/rsmpi"
    env = {"PATH": f"{prefix}/lib/stratos/bin:{os.environ['PATH']}", "CARGO_TARGET_DIR": target}
    # Cargo does not know that the bindings depend on the header.
    succeed("cargo", "clean", "--locked", "--package", "mpi-sys", env=env, cwd=HERE / "rsmpi", limit=600)
    succeed("cargo", "build", "--locked", env=env, cwd=HERE / "rsmpi", limit=900)
    return target / "debug/on-rsmpi"


@pytest.mark.parametrize("ranks", [1, 2, 5])
def test_a_program_runs(prefix, program, ranks):
    mpiexec = [*ONE_HOST, prefix / "lib/stratos/bin/mpiexec", "-n", ranks]
    stdout = succeed(*mpiexec, program, env={"LD_LIBRARY_PATH": prefix / "lib"})
    assert sorted(stdout.splitlines()) == [f"rank {rank} on Stratos" for rank in range(ranks)]
