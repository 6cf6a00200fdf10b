"""The real library decides what the gloo rules are."""

import json
from pathlib import Path

PROGRAM = Path(__file__).parents[1] / "programs" / "call_patterns.py"


def test_call_patterns_give_the_same_results_simulated_and_on_gloo(command, tmp_path):
    ran = command("run", "-n", 3, "--backend", "gloo", "--in-place", PROGRAM, tmp_path)
    assert (ran.code, ran.report["real"]["outcome"]) == (0, "agrees"), ran.text
    for rank in range(3):
        simulated, real = (
            json.loads((tmp_path / f"{which}-{rank}.json").read_text())
            for which in ("simulated", "real")
        )
        assert {
            name: (simulated[name], real[name]) for name in real if simulated[name] != real[name]
        } == {}
        assert sum(result != "raises" for result in real.values()) >= 80
