"""A program built against MPICH's header and library runs on Stratos, by a change of the library path alone."""

import pytest
from harness import HERE, YARDSTICK, json_lines, succeed

# The program checks the bytes that it receives.
SIZES = {
    "pingpong": [8, 1 << 20],
    "stream": [8, 1 << 16],
    "priority": [1 << 20],
    "duplex": [1 << 20],
    "rare": [1 << 16],
    "burst": [1 << 16],
    "overlap": [1 << 20],
    "allreduce": [8, 1 << 20],
    "match": [1000],
}


@pytest.fixture(scope="module")
def yardstick(mpich, tmp_path_factory):
    program = tmp_path_factory.mktemp("yardstick") / "yardstick"
    sources = [YARDSTICK / "mpi_yardstick.c", HERE / "name_library.c"]
    flags = ["-O2", "-Wall", "-Wextra", "-Werror", "-DMPI_ABI", f"-I{mpich}/include"]
    library = [f"-L{mpich}/lib", f"-Wl,--enable-new-dtags,-rpath,{mpich}/lib", "-lmpi_abi"]
    succeed("cc", *flags, *sources, *library, "-o", program)
    return program


@pytest.mark.parametrize("test", SIZES)
@pytest.mark.parametrize("hosts", ["one_host", "two_hosts"])
def test_the_yardstick_runs_under_hydra(prefix, hydra, yardstick, hosts, test):
    path = ["-genv", "LD_LIBRARY_PATH", prefix / "lib"]
    stdout = succeed(*getattr(hydra, hosts), *path, "-n", 2, yardstick, test, *SIZES[test])
    assert stdout.count("library: Stratos") == 2, stdout
    assert [(line["test"], line["size"]) for line in json_lines(stdout)] == [(test, size) for size in SIZES[test]]
