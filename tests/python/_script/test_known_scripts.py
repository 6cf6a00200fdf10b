"""Ordinary torchrun scripts with known answers. The kinds and lines are model-labelled."""

import ast
import csv
import runpy
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[1] / "scripts"
TRUTH = [
    {**row, "file": table.with_name(f"{row['name']}.py")}
    for table in sorted(FOLDER.rglob("truth.tsv"))
    for row in csv.DictReader(table.read_text().splitlines(), delimiter="\t")
]
FAULTY = [row for row in TRUTH if row["kinds"] != "clean"]
HEAVY = {"evaluate": "evaluate", "trainer": "transformers", "lightning": "lightning"}


def name_of(row):
    return row["name"]


def run(command, row, *arguments, verb=None):
    for word, package in HEAVY.items():
        if word in row["name"]:
            pytest.importorskip(package)
    if row["name"] == "ok_pipeline":
        pytest.importorskip("torch", "2.7", "older schedules do not scale their gradients")
    ranks = () if row["ranks"] == "spawn" else ("-n", row["ranks"])
    words = (verb or row.get("verb", "run")).split()
    words += ["--cases", 8] if words[0] == "fuzz" else []
    return command(*words, *ranks, row["file"], *arguments)


@pytest.mark.parametrize("row", FAULTY, ids=name_of)
def test_a_faulty_script_gives_its_kind_and_line(command, row):
    ran = run(command, row)
    assert ran.findings, ran.text
    first = ran.findings[0]
    assert first["kind"] in row["kinds"].split(","), ran.text
    assert first["severity"] in ("error", row["at_least"])
    frames = [frame for side in first["sides"] for frame in side["stack"]]
    lines = {str(frame["line"]) for frame in frames if frame["file"].endswith(f"{row['name']}.py")}
    assert lines & set(row["lines"].split(","))


@pytest.mark.parametrize("row", TRUTH, ids=name_of)
def test_a_correct_script_is_clean(command, row):
    run(command, row, "--fixed").assert_clean()


@pytest.mark.full
@pytest.mark.parametrize("row", [row for row in TRUTH if row.get("verb") != "compare"], ids=name_of)
def test_a_correct_script_gets_no_finding_from_compare(command, row):
    ran = run(command, row, "--fixed", verb="compare")
    assert (ran.code in (0, 3), ran.findings) == (True, []), ran.text


def respelled(source):
    """With no comments or layout, and with each variable named after a device."""
    tree = ast.parse(source)
    stored = {
        n.id
        for n in ast.walk(tree)
        if isinstance(getattr(n, "ctx", None), ast.Store) and hasattr(n, "id")
    }
    kept = {node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)}
    names = {name: f"cpu_or_cuda_{index}" for index, name in enumerate(sorted(stored - kept))}
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            node.id = names.get(node.id, node.id)
    return ast.unparse(tree)


@pytest.mark.parametrize(
    "row", [row for row in FAULTY if row["file"].parent.name == "gpu"], ids=name_of
)
def test_no_verdict_depends_on_how_a_script_is_spelled(command, tmp_path, row):
    copy = {**row, "file": tmp_path / "copy.py"}
    copy["file"].write_text(respelled(row["file"].read_text()))
    assert run(command, copy).kinds[0] in row["kinds"].split(",")
    run(command, copy, "--fixed").assert_clean()


@pytest.mark.full
def test_make_test_gpu_runs_the_scripts_that_one_gpu_can(capfd):
    run_scripts = runpy.run_path(FOLDER.parents[2] / "scripts" / "test_gpu.py")["run_scripts"]
    skipped, failed = run_scripts(1, ["ranksim", "run"])
    assert (failed, capfd.readouterr().out.count("clean:")) == ([], 1)
    assert ["2 GPUs", "ok_ddp_amp.py", "clean", "needs more GPUs"] in skipped
    assert run_scripts(1, ["ranksim", "run", "--gpus", "0"])[1] == [
        ["1 GPU", "ok_device_facts.py", "clean", "status 3"]
    ]
