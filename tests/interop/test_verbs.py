"""The conformance suite on libfabric's `verbs` provider, over soft-RoCE in an emulated machine."""

import os
import re
from fnmatch import fnmatchcase
from itertools import groupby

from harness import HERE, ROOT, RustTests

# The suite has no row for this provider: it takes the place of `tcp` in that one's.
ROW = "ofi_tcp"
SETTINGS = ["CONFORMANCE_PROVIDER=verbs;ofi_rxm", "RUST_TEST_THREADS=2", "TERM=dumb"]
THEN_COUNT = '"$@" && echo "rxe0 sent $(cat /sys/class/infiniband/rxe0/ports/1/hw_counters/sent_pkts) packets"'


def left_out():
    lines = (HERE / "verbs_left_out.txt").read_text().splitlines()
    return [line for line in lines if line and not line.startswith("#")]


def passes(tests, names):
    """Runs tests in the machine, and gives the number of packets that its card sent."""
    in_the_machine = [ROOT / "scripts/rdma-vm", "env", *SETTINGS, "sh", "-c", THEN_COUNT, "-"]
    stdout = tests.run(names, before=in_the_machine, limit=1800)
    (packets,) = re.findall(r"rxe0 sent (\d+) packets", stdout)
    assert int(packets) > len(names), "the messages went some other way"
    return packets


def test_the_driver_alone_passes():
    tests = RustTests("ofi")
    passes(tests, tests.names)


def test_the_conformance_suite_passes(tell):
    suite, patterns = RustTests("conformance"), left_out()
    stale = [pattern for pattern in patterns if not any(fnmatchcase(name, pattern) for name in suite.names)]
    assert not stale, "verbs_left_out.txt names tests that do not exist"
    row = suite.row(ROW)
    names = [name for name in row if not any(fnmatchcase(name, pattern) for pattern in patterns)]
    if not os.environ.get("CONFORMANCE_BOTH"):
        # The machine is slow, so the cases that hold with and without the progress thread take it in turns.
        cases = [list(tests) for _, tests in groupby(names, lambda name: name.split("::thread_o")[0])]
        names = [tests[number % len(tests)] for number, tests in enumerate(cases)]
    packets = passes(suite, names)
    tell(f"verbs on soft-RoCE: {len(names)} of {len(row)} tests run and passed, {packets} packets")
