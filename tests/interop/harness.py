"""Runs commands with a time limit, on private hosts."""

import json
import os
import re
import shlex
import subprocess
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
YARDSTICK = ROOT / "benches/yardstick"
TWO_HOSTS = YARDSTICK / "two_hosts"
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "stratos-yardstick"

# Goes before a command, to run it on a host that has only loopback.
ONE_HOST = ["unshare", "--net", "--uts", "sh", "-c", 'hostname localhost && ip link set lo up && exec "$@"', "-"]

TIMED_OUT = 124


def describe(result):
    return f"{shlex.join(result.args)} ended with {result.returncode}\n{result.stdout}{result.stderr}"


def run(*command, limit=120, env=None, cwd=None):
    """Runs a command to its end. `env` adds to the environment."""
    words = [str(word) for word in ("timeout", "--verbose", "--kill-after=10", limit, *command)]
    env = os.environ | {name: str(value) for name, value in (env or {}).items()}
    result = subprocess.run(
        words, env=env, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", check=False
    )
    if result.returncode == TIMED_OUT:
        raise AssertionError(describe(result))
    return result


def succeed(*command, **options):
    """Gives the stdout of a command that must succeed."""
    result = run(*command, **options)
    if result.returncode != 0:
        raise AssertionError(describe(result))
    return result.stdout


def json_lines(stdout):
    return [json.loads(line) for line in stdout.splitlines() if line.startswith("{")]


def reports(stdout, *fields):
    """Some fields of what the ranks of job.c said, in the order of the ranks."""
    lines = sorted(json_lines(stdout), key=lambda line: line["rank"])
    assert all(line["library"] == "Stratos" for line in lines), stdout
    return [tuple(line[field] for field in fields) for line in lines]


class RustTests:
    """One of the workspace's test programs, as `make test` builds it."""

    def __init__(self, name):
        options = ["--workspace", "--locked", "--features=hwloc", "--no-run", "--message-format=json"]
        lines = json_lines(succeed("cargo", "test", *options, "--test", name, cwd=ROOT, limit=1800))
        built = [line for line in lines if line.get("executable") and line["target"]["kind"] == ["test"]]
        (self.program,) = [line["executable"] for line in built]
        self.names = re.findall(r"^(\S+): test$", succeed(self.program, "--list"), re.MULTILINE)

    def row(self, row):
        """The tests of one row of the conformance suite, among which CONFORMANCE_TESTS may choose."""
        only = os.environ.get("CONFORMANCE_TESTS", "")
        return [name for name in self.names if name.endswith(f"::{row}") and re.search(only, name)]

    def run(self, names, before=(), **options):
        """Gives the stdout of these tests, every one of which must run and pass. `before` starts the command."""
        assert names
        result = run(*before, self.program, "--exact", *names, **options)
        if result.returncode != 0 or f"ok. {len(names)} passed; 0 failed; 0 ignored" not in result.stdout:
            raise AssertionError(f"{self.program} ended with {result.returncode}\n{result.stdout}{result.stderr}")
        return result.stdout


class Hydra:
    """The beginnings of commands that start a job under MPICH's launcher."""

    def __init__(self, mpiexec):
        self.one_host = [*ONE_HOST, mpiexec]
        hosts = ["-hosts", "198.18.0.1,198.18.0.2", "-iface", "wire", "-launcher", "ssh", "-launcher-exec", TWO_HOSTS]
        self.from_first_host = [mpiexec, *hosts]
        self.two_hosts = [TWO_HOSTS, "10gbit", *self.from_first_host]
