import json
import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass

import pytest

from ranksim import _defaults, _script

PRELUDE = """\
import os, sys, time
import torch
import torch.distributed as dist
"""
JOINED = (
    PRELUDE + "dist.init_process_group({!r})\nrank, size = dist.get_rank(), dist.get_world_size()\n"
)
ON_GPU = "nccl, with the rank's GPU as the current one"


@dataclass
class Ran:
    code: int
    text: str
    report: dict

    @property
    def findings(self):
        return self.report["findings"]

    @property
    def kinds(self):
        return [finding["kind"] for finding in self.findings]

    def assert_clean(self):
        assert (self.code, self.findings) == (0, []), self.text

    def assert_warns(self, kind, *words):
        assert (self.code, self.kinds) == (0, [kind]), self.text
        for word in words:
            assert word in self.text

    def assert_undecided(self, *words):
        assert (self.code, self.findings) == (3, []), self.text
        for word in words:
            assert word in self.text

    def assert_compared(self, steps, numbers):
        self.assert_clean()
        compared = self.report["comparison"]
        assert (compared["steps"], compared["numbers"]) == (steps, numbers), self.text

    def assert_finds(self, kind, *words):
        assert (self.code, self.kinds[:1]) == (1, [kind]), self.text
        for word in words:
            assert word in self.text


@pytest.fixture
def own_folder(tmp_path, monkeypatch):
    """A check's cases are saved where no later test starts from them."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(_defaults.values, "out", str(tmp_path))


@pytest.fixture
def command(tmp_path, capfd, monkeypatch):
    """Calls what ranksim-torch calls. As for any caller, the pool stays warm between commands."""
    monkeypatch.chdir(tmp_path)

    def run(verb, *words):
        report = tmp_path / "report.json"
        report.unlink(missing_ok=True)
        code = _script.main([verb, "--json", str(report), *map(str, words)])
        written = json.loads(report.read_text()) if report.exists() else {}
        return Ran(code, "".join(capfd.readouterr()), written)

    return run


@pytest.fixture
def script(tmp_path):
    """Writes a script that begins by joining the group, from a text or several. Its own first line is line 6."""

    def write(body, backend="gloo"):
        head = JOINED.format(backend) if backend else PRELUDE + "\n\n"
        if backend == ON_GPU:
            head = JOINED.format("nccl").removesuffix("\n") + "; torch.cuda.set_device(rank)\n"
        parts = [body] if isinstance(body, str) else body
        text = "\n".join(textwrap.dedent(part).strip("\n") for part in parts)
        (tmp_path / "job.py").write_text(head + text + "\n")
        return "job.py"

    return write


@pytest.fixture
def simulate(command, script):
    def run(body, *flags, ranks=2, backend="gloo"):
        return command("run", *(("-n", ranks) if ranks else ()), *flags, script(body, backend))

    return run


@pytest.fixture
def compare(command, script):
    def run(body, *flags, ranks=2, backend="gloo"):
        return command("compare", "-n", ranks, *flags, script(body, backend))

    return run


@pytest.fixture
def start(tmp_path):
    """Starts ranksim-torch as a user would, in a process of its own."""
    started = []

    def run(*words, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, **options}
        arguments = [sys.executable, "-m", "ranksim", *map(str, words)]
        started.append(subprocess.Popen(arguments, cwd=tmp_path, text=True, **options))
        return started[-1]

    yield run
    for process in started:
        process.kill()
        process.wait()


def pytest_configure():
    os.environ.pop("PYTHONHASHSEED", None)
