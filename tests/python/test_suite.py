"""`pytest --ranksim`, on the suites in suites/. Each test there says in its name what it should give."""

import json
import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

SUITES = Path(__file__).parent / "suites"


def run_suite(folder, name, *flags, **variables):
    """Returns the output, and each test's failure, or None if it passed."""
    (folder / f"test_{name}.py").write_text((SUITES / f"{name}.py").read_text())
    words = [sys.executable, "-m", "pytest", "--ranksim", "--junitxml=results.xml", *flags]
    environment = {**os.environ, **variables}
    ran = subprocess.run(words, cwd=folder, env=environment, capture_output=True, text=True)
    assert ran.returncode == 1, ran.stdout + ran.stderr
    cases = ElementTree.parse(folder / "results.xml").iter("testcase")
    return ran.stdout, {case.get("name"): next((x.text for x in case), None) for case in cases}


def assert_each_gives_what_its_name_says(results, count):
    assert len(results) == count
    for name, failure in results.items():
        if kind := name.partition("_gives_")[2].partition("[")[0]:
            assert f"[{kind}]" in (failure or "").partition("\n")[0], (name, failure)
        elif words := name.partition("_fails_with_")[2]:
            assert words in (failure or ""), (name, failure)
        else:
            assert failure is None, (name, failure)


def test_a_finding_fails_its_test_alone(tmp_path):
    flags = "--ranksim-sarif", "found.sarif"
    output, results = run_suite(tmp_path, "forked", *flags, GITHUB_ACTIONS="true")
    assert_each_gives_what_its_name_says(results, 32)
    assert "ValueError: no rows" in results["test_a_task_that_raises_gives_missing_rank"]
    assert "test_an_error_may_be_expected" in output.partition("clean, with remarks")[2]

    (run,) = json.loads((tmp_path / "found.sarif").read_text())["runs"]
    first = run["results"][0]
    place = first["locations"][0]["physicalLocation"]
    line = (tmp_path / "test_forked.py").read_text().splitlines()[place["region"]["startLine"] - 1]
    assert (first["ruleId"], line.strip()) == ("missing_rank", "dist.barrier()")
    assert place["artifactLocation"]["uri"] == "test_forked.py"
    assert f"\n::error file=test_forked.py,line={place['region']['startLine']}," in output


@pytest.mark.full
@pytest.mark.parametrize("flags", [(), ("-n", "1")], ids=["alone", "under xdist"])
def test_spawned_ranks_and_pytorchs_own_test_case(tmp_path, flags):
    pytest.importorskip("expecttest")
    assert_each_gives_what_its_name_says(run_suite(tmp_path, "spawned", *flags)[1], 7)


@pytest.mark.full
def test_a_module_that_hangs_as_it_is_imported_fails_alone(tmp_path):
    (tmp_path / "test_early.py").write_text(
        "from test_forked import *\nstart(on_gpus, (2, 1))\ndef test_nothing(): ..."
    )
    flags = "--continue-on-collection-errors", "-k", "answers_come", "--ranksim-sarif=found.sarif"
    results = run_suite(tmp_path, "forked", *flags)[1]
    assert "[missing_rank]" in results.pop("test_early")
    assert results == {"test_answers_come": None}
    assert "missing_rank" in (tmp_path / "found.sarif").read_text()


def test_it_refuses_to_start_after_torch(tmp_path):
    (tmp_path / "early.py").write_text("import sys; sys.modules['torch'] = sys")
    words = [sys.executable, "-m", "pytest", "-p", "early", "--ranksim"]
    ran = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
    assert (ran.returncode, "before torch is imported" in ran.stderr) == (4, True)


def test_it_does_not_pass_for_a_run_on_a_real_library(tmp_path):
    words = [sys.executable, "-m", "pytest", "--ranksim", "--ranksim-backend", "nccl"]
    ran = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
    assert (ran.returncode, "leave it out to run them on real nccl" in ran.stderr) == (4, True)


FORKS = """
import os
from _pytest.runner import runtestprotocol

def pytest_runtest_protocol(item):
    if not os.fork():
        os.write(1, runtestprotocol(item, log=False)[0].longreprtext.encode())
        os._exit(0)
    return os.wait()
"""


def test_a_test_in_a_fork_of_pytest_does_not_pass_unseen(tmp_path):
    (tmp_path / "conftest.py").write_text(FORKS)
    (tmp_path / "test_it.py").write_text("def test_nothing(): ...")
    words = [sys.executable, "-m", "pytest", "--ranksim"]
    ran = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
    assert "cannot follow a test into a fork" in ran.stdout
