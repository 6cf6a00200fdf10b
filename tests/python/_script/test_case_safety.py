"""A case file is data: it runs nothing of its own choosing, and is never lost."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

HEADER = {"format": "ranksim-case", "version": 1, "kind": "script", "ranks": 2}
LEAVES_A_MARK = "import torch.distributed as d\nd.init_process_group()\nopen('ran', 'w')"


@pytest.fixture
def project(command, tmp_path, monkeypatch):
    """The working folder, with something that would leave a mark wherever software is installed."""
    root = tmp_path / "project"
    for name in (
        *("own.py", "tools/own.py", "data.txt", "../outside.py", "vendor/tool.py"),
        *(
            ".venv/bin/tool.py",
            ".venv/lib/python3/site-packages/tool.py",
            "python/lib/tool.py",
            ".venv/src/tool.py",
            "old.egg/tool.py",
        ),
    ):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(LEAVES_A_MARK)
    for name in ".venv/pyvenv.cfg", "python/lib/os.py", "python/lib/runpy.py", ".git":
        (root / name).touch()
    (root / "vendor/tool-1.dist-info").mkdir()
    (root / "vendor/tool-1.dist-info/RECORD").write_text("tool.py,,\n")
    (root / "link.py").symlink_to(".venv/bin/tool.py")
    monkeypatch.chdir(root)
    return root


def save(**fields):
    Path("case.json").write_text(json.dumps(HEADER | fields))
    return "case.json"


@pytest.mark.parametrize(
    "fields",
    [
        {"script": "timeit", "module": True, "arguments": ["-n1", "-r1", "open('ran', 'w')"]},
        {"script": "pip", "module": True},
        {"script": "torch.distributed.run", "module": True, "arguments": ["own.py"]},
        {"script": "vendor.tool", "module": True},
        {"script": "touch", "no_python": True, "arguments": ["ran"]},
        {"script": os.__file__},
        *({"script": name} for name in ("data.txt", "../outside.py", "link.py", "case.json", ".")),
        *(
            {"script": f"{name}/tool.py"}
            for name in ("vendor", ".venv/bin", ".venv/src", "old.egg", "python/lib")
        ),
        {"script": ".venv/lib/python3/site-packages/tool.py"},
    ],
    ids=lambda fields: os.path.basename(fields["script"]),
)
def test_a_case_alone_runs_only_the_projects_own_scripts(command, project, fields):
    ran = command("replay", save(**fields))
    assert (ran.code, "give it yourself" in ran.text) == (2, True), ran.text
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("folder", "fields"),
    [(".", {"script": "tools.own", "module": True}), ("tools", {"script": "../own.py"})],
)
def test_the_projects_own_script_runs(command, project, monkeypatch, folder, fields):
    monkeypatch.chdir(folder)
    command("replay", save(**fields)).assert_clean()
    assert Path("ran").exists()


def test_the_command_that_a_refusal_gives_runs_the_case(command, project):
    refused = command("replay", save(script="../outside.py", arguments=["--seed", "a b"]))
    command(*shlex.split(refused.text.partition("yourself: ranksim-torch ")[2])).assert_clean()
    assert Path("ran").exists()


def test_a_cases_arguments_do_not_reach_an_installed_program_that_is_named(command, project):
    case = save(script="own.py", arguments=["-n1", "open('ran', 'w')"])
    assert (command("replay", case, "-m", "timeit").code, Path("ran").exists()) == (2, False)


@pytest.mark.parametrize(
    "words",
    [
        "replay case.json --html case.json",
        "replay case.json --junit ./link.json",
        "replay case.json --html job.py",
        "run -n 2 --html case.json job.py",
        "fuzz --junit job.py job.py",
        "run -n 2 --html rows.csv job.py --data=rows.csv",
        "run -n 2 --html twice --junit ./twice job.py",
    ],
)
def test_a_report_is_never_written_over_an_input(command, script, words):
    files = [Path(script("dist.barrier()")), Path(save(script="job.py")), Path("rows.csv")]
    files[2].write_text("1,2")
    Path("link.json").symlink_to("case.json")
    before = [each.read_bytes() for each in files]
    ran = command(*words.split())
    assert (ran.code, "give the report another name" in ran.text) == (2, True), ran.text
    assert [each.read_bytes() for each in files] == before


def test_names_that_are_not_utf8_are_saved_and_replayed(command, script):
    name = os.fsdecode(b"caf\xe9")
    job = script("dist.all_reduce(torch.ones(1 + rank * len(os.fsencode(sys.argv[1]))))")
    os.rename(job, name + ".py")
    found = command("fuzz", "-n", 2, "--cases", 1, name + ".py", name)
    found.assert_finds("count_mismatch", "float32[5]")
    command("replay", found.report["case_file"]).assert_finds("count_mismatch", "float32[5]")
    command("fuzz", "-n", 2, name + ".py", "ab").assert_finds("count_mismatch", "float32[3]")
    ran = command("run", "--out", name, name + ".py")
    assert (ran.code, "--out is not UTF-8" in ran.text) == (2, True)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"script": "a\0.py"}, "script: no command line can hold"),
        ({"script": "job.py", "hash_seeds": [*range(17)]}, "up to 16 different"),
    ],
)
def test_a_case_past_the_limits_is_refused(command, fields, message):
    ran = command("replay", save(**fields))
    assert (ran.code, message in ran.text) == (2, True), ran.text


def test_the_memory_refusal_counts_the_jobs(command, script):
    ran = command("fuzz", "-n", 128, "-j", 1024, "--cases", 9999, script(""))
    assert (ran.code, "in each of 1024 jobs" in ran.text) == (2, True), ran.text


@pytest.mark.full
def test_a_saved_case_is_tried_again_when_rows_hold_sets(tmp_path):
    check = (
        "import ranksim, torch, torch.distributed as dist\n"
        "rows = [{'cat', 'dog', 'fish', 'bird'}] * 8\n"
        "ranksim.check(lambda batches: dist.all_reduce(torch.ones(len(batches))), rows, result='none')"
    )
    for seed in "12":
        words = ["env", f"PYTHONHASHSEED={seed}", sys.executable, "-c", check]
        assert b"Failure" in subprocess.run(words, cwd=tmp_path, capture_output=True).stderr
    assert len(list((tmp_path / ".ranksim").rglob("*.json"))) == 1
