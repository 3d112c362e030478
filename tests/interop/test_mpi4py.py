"""mpi4py, built from its source package for the standard ABI: a program of ours, and its own suite."""

import hashlib
import os
import shutil
import sys
import tarfile

import pytest
from harness import CACHE, HERE, ONE_HOST, json_lines, succeed

VERSION = "4.1.2"


@pytest.fixture(scope="module")
def home(prefix):
    """Holds the source package, and the build of it for this header and this Python."""
    digest = hashlib.sha256((prefix / "include/mpi.h").read_bytes() + sys.version.encode()).hexdigest()
    home = CACHE / f"mpi4py-{VERSION}-{digest[:16]}"
    if not (home / "built").exists():
        if home.exists():
            shutil.rmtree(home)
        pip = [sys.executable, "-m", "pip", "--no-cache-dir"]
        options = ["--no-deps", "--no-build-isolation"]
        succeed(*pip, "download", *options, "--no-binary=mpi4py", "--dest", home, f"mpi4py=={VERSION}", limit=600)
        with tarfile.open(home / f"mpi4py-{VERSION}.tar.gz") as package:
            package.extraction_filter = getattr(tarfile, "data_filter", None)
            package.extractall(home)
        # Optimizing would take minutes.
        env = {"MPI4PY_BUILD_MPIABI": 1, "MPICC": "mpicc_abi", "MPICXX": "mpicxx_abi", "CFLAGS": "-O0 -g0"}
        env["PATH"] = f"{prefix}/bin:{os.environ['PATH']}"
        succeed(*pip, "install", *options, "--target", home / "site", home / f"mpi4py-{VERSION}", env=env, limit=900)
        (home / "built").touch()
    return home


@pytest.fixture
def python(prefix, home, tmp_path):
    """Runs a script on a number of ranks, and gives the lines of JSON that they print."""

    def python(ranks, *arguments, limit=120):
        env = {"PYTHONPATH": home / "site", "LD_LIBRARY_PATH": prefix / "lib"}
        mpiexec = [*ONE_HOST, prefix / "lib/stratos/bin/mpiexec", "-n", ranks]
        lines = json_lines(succeed(*mpiexec, sys.executable, *arguments, env=env, cwd=tmp_path, limit=limit))
        assert [line["library"][:7] for line in lines] == ["Stratos"] * ranks
        return sorted(lines, key=lambda line: line["rank"])

    return python


@pytest.mark.parametrize("ranks", [1, 4])
def test_a_program_sends_arrays_and_objects(python, ranks):
    lines = python(ranks, "-m", "mpi4py", HERE / "mpi4py_program.py")
    assert [line["rank"] for line in lines] == list(range(ranks))


@pytest.mark.parametrize("ranks", [1, 2, 3])
def test_its_own_suite_passes(python, home, tell, ranks):
    only = os.environ.get("MPI4PY_TESTS", "")
    lines = python(ranks, HERE / "mpi4py_suite.py", home / f"mpi4py-{VERSION}/test", only, limit=1200)
    tell(
        "mpi4py's suite, -n {}: {run} run, {passed} passed, {skipped} skipped, {left_out} left out".format(
            ranks, **lines[0]
        )
    )
    assert all(line["passed"] > 0 for line in lines)
