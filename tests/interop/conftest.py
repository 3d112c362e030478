"""Fixtures that several parts share. `make test-interop` installs Stratos, and names the prefix in INTEROP_PREFIX."""

import os
import shutil
from pathlib import Path

import pytest
from harness import CACHE, HERE, Hydra, succeed

# With it, an MPI library is also what benches/yardstick/compare expects to find in the cache.
UCX = "ucx=1.22"


def from_conda_forge(package, version, *others):
    home = CACHE / package
    if not list(home.glob(f"conda-meta/{package}-{version}-*.json")):
        if not shutil.which("micromamba"):
            pytest.fail(f"{package} {version} comes from conda-forge: put micromamba on the PATH", pytrace=False)
        options = ["--yes", "--quiet", "--prefix", home, "--override-channels", "--channel", "conda-forge"]
        succeed("micromamba", "create", *options, f"{package}={version}", *others, limit=900)
    return home


@pytest.fixture(scope="session")
def prefix():
    return Path(os.environ["INTEROP_PREFIX"]).resolve()


@pytest.fixture(scope="session")
def mpich():
    return from_conda_forge("mpich", "5.0.2", UCX)


@pytest.fixture(scope="session")
def open_mpi():
    return from_conda_forge("openmpi", "5.0.11", UCX)


@pytest.fixture(scope="session")
def libfabric():
    return from_conda_forge("libfabric", "2.6.0")


@pytest.fixture(scope="session")
def hydra(mpich):
    return Hydra(mpich / "bin/mpiexec.hydra")


@pytest.fixture(scope="session")
def job(prefix, tmp_path_factory):
    """The program of job.c."""
    program = tmp_path_factory.mktemp("job") / "job"
    succeed(prefix / "bin/mpicc_abi", "-Wall", "-Wextra", "-Werror", HERE / "job.c", "-o", program)
    return program


@pytest.fixture
def tell(capsys):
    """Prints a line even if the test passes."""

    def tell(line):
        with capsys.disabled():
            print(f"\n{line}", end=" ")

    return tell
