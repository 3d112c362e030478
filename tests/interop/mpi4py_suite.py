"""One rank of mpi4py's own suite, without the tests of mpi4py_left_out.txt. It prints its counts as JSON.

Its arguments are the suite's folder, and a regular expression that chooses among the tests.
"""

import faulthandler
import importlib
import json
import re
import sys
import unittest
from fnmatch import fnmatchcase
from pathlib import Path
from unittest import mock

from mpi4py import MPI

SECONDS_PER_TEST = 120


class Result(unittest.TestResult):
    """A test that fails on one rank often hangs the others, so this reports at once, and ends a test that hangs."""

    def __init__(self):
        super().__init__()
        self.passed = 0
        self.reported = set()

    def startTest(self, test):
        super().startTest(test)
        faulthandler.dump_traceback_later(SECONDS_PER_TEST, exit=True, file=sys.__stderr__)

    def addSuccess(self, test):
        self.passed += 1

    def stopTest(self, test):
        super().stopTest(test)
        self.report()

    def report(self):
        for test, trace in self.errors + self.failures:
            # Of a test's subtests, the first to fail says enough.
            name = getattr(test, "test_case", test).id()
            if name not in self.reported:
                self.reported.add(name)
                print(f"FAILED on rank {MPI.COMM_WORLD.rank}: {test.id()}\n{trace}", file=sys.stderr, flush=True)


def flatten(suite):
    return [test for part in suite for test in flatten(part)] if isinstance(suite, unittest.TestSuite) else [suite]


def find_tests(folder):
    # Some modules try a feature as they load, and take only NotImplementedError for a no.
    refuse = mock.Mock(side_effect=NotImplementedError)
    session, file = type("Session", (MPI.Session,), {"Init": refuse}), type("File", (MPI.File,), {"Open": refuse})
    sys.path.insert(0, folder)
    with mock.patch.multiple(MPI, Session=session, File=file):
        for module in ["test_exceptions", "test_file", "test_io", "test_session", "test_subclass"]:
            importlib.import_module(module)
    with mock.patch.object(MPI, "COMM_SELF", mock.Mock(Psend_init=refuse)):
        importlib.import_module("test_p2p_buf_part")
    return flatten(unittest.defaultTestLoader.discover(folder))


def main(folder, only):
    faulthandler.enable()
    lines = Path(__file__).with_name("mpi4py_left_out.txt").read_text().splitlines()
    patterns = [line for line in lines if line and not line.startswith("#")]
    tests = find_tests(folder)
    matches = {pattern: {test.id() for test in tests if fnmatchcase(test.id(), pattern)} for pattern in patterns}
    assert all(matches.values()), f"no test is called {[pattern for pattern in patterns if not matches[pattern]]}"
    left_out = set().union(*matches.values())
    chosen = [test for test in tests if re.search(only, test.id())]
    kept = [test for test in chosen if test.id() not in left_out]

    result = Result()
    unittest.TestSuite(kept).run(result)
    result.report()
    skipped = len({test.id() for test, _ in result.skipped if not hasattr(test, "test_case")})
    counts = {"run": result.testsRun, "passed": result.passed, "skipped": skipped, "left_out": len(chosen) - len(kept)}
    print(json.dumps({"library": MPI.Get_library_version(), "rank": MPI.COMM_WORLD.rank, **counts}), flush=True)
    # The first rank to fail ends the job, so all must have spoken by then.
    MPI.COMM_WORLD.Barrier()
    return 0 if result.wasSuccessful() else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
