"""Ordinary torchrun scripts with known answers. The kinds and lines are model-labelled."""

import csv
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[1] / "scripts"
TRUTH = list(csv.DictReader((FOLDER / "truth.tsv").read_text().splitlines(), delimiter="\t"))
FAULTY = [row for row in TRUTH if row["kinds"] != "clean"]


def name_of(row):
    return row["name"]


def run(command, row, *arguments):
    ranks = () if row["ranks"] == "spawn" else ("-n", row["ranks"])
    return command("run", *ranks, FOLDER / f"{row['name']}.py", *arguments)


@pytest.mark.parametrize("row", FAULTY, ids=name_of)
def test_a_faulty_script_gives_its_kind_and_line(command, row):
    ran = run(command, row)
    assert ran.findings, ran.text
    first = ran.findings[0]
    assert first["kind"] in row["kinds"].split(","), ran.text
    assert first["severity"] == row["at_least"]
    frames = [frame for side in first["sides"] for frame in side["stack"]]
    lines = {str(frame["line"]) for frame in frames if frame["file"].endswith(f"{row['name']}.py")}
    assert lines & set(row["lines"].split(","))


@pytest.mark.parametrize("row", TRUTH, ids=name_of)
def test_a_correct_script_is_clean(command, row):
    if "evaluate" in row["name"]:
        pytest.importorskip("evaluate")
    run(command, row, "--fixed").assert_clean()
