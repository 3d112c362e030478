"""The declarations and the `ofi` driver on libfabric 2. `make test` has them on the system's version."""

import re

import pytest
from harness import CACHE, ONE_HOST, ROOT, RustTests, succeed


@pytest.fixture(scope="module")
def headers():
    """conda-forge's `libfabric` is the library alone, so these come from the first Debian that has version 2."""
    home = CACHE / "libfabric-dev-trixie"
    if not home.exists():
        succeed(ROOT / "scripts/unpack-package", "trixie", "libfabric-dev", home, limit=600)
    return home / "usr/include"


@pytest.fixture
def on_version_2(libfabric, tmp_path):
    """Runs tests, and checks in the loader's logs that no process had any other libfabric."""

    def on_version_2(tests, names, **env):
        env |= {"LD_LIBRARY_PATH": libfabric / "lib", "LD_DEBUG": "files", "LD_DEBUG_OUTPUT": tmp_path / "loader"}
        stdout = tests.run(names, before=ONE_HOST, env=env, limit=1500)
        logs = "".join(log.read_text() for log in tmp_path.glob("loader.*"))
        loaded = re.findall(r"calling init: (\S*/libfabric\.so\S*)", logs)
        assert set(loaded) == {str(libfabric / "lib/libfabric.so.1")}
        return stdout

    return on_version_2


def test_the_declarations_agree_with_the_headers(headers):
    tests = RustTests("layout")
    stdout = tests.run(tests.names, env={"CPATH": headers, "RUST_TEST_NOCAPTURE": 1})
    assert "checks hold on the headers of libfabric 2." in stdout


def test_it_loads_and_takes_no_signal(on_version_2):
    names = ["the_library_loads_once_when_asked_and_takes_no_signal"]
    assert "loaded libfabric 2." in on_version_2(RustTests("loading"), names, RUST_TEST_NOCAPTURE=1)


@pytest.mark.parametrize("row", ["ofi_tcp", "ofi_shm"])
def test_the_conformance_suite_passes(on_version_2, tell, row):
    suite = RustTests("conformance")
    names = suite.row(row)
    on_version_2(suite, names)
    tell(f"{row} on libfabric 2: {len(names)} passed")
