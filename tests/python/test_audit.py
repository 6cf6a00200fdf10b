"""A small slice of the audit."""

import importlib
from pathlib import Path

import pytest


@pytest.mark.full
@pytest.mark.parametrize(
    ("library", "name", "verdict", "real", "has_cached_hang"),
    [
        ("torchmetrics", "MeanSquaredError()", "clean", None, True),
        ("torchmetrics", "BinaryROC()", "finding", "crash", False),
    ],
)
def test_a_configuration_is_checked_and_its_finding_replayed_on_gloo(
    monkeypatch, tmp_path, library, name, verdict, real, has_cached_hang
):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "scenarios" / "audit")
    listed = importlib.import_module(f"of_{library}")
    configuration = next(each for each in listed.configurations() if each.name == name)
    row = importlib.import_module("audit").examine(configuration, tmp_path)
    assert (row["verdict"], row.get("real", {}).get("outcome")) == (verdict, real)
    assert ("cache" in row) == has_cached_hang
