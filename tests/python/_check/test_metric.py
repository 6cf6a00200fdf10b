"""ranksim.check_metric on the libraries, and on objects of one's own."""

import functools
import subprocess
import sys
from pathlib import Path

import checking
import ignite.metrics
import pytest
import torch
import torch.distributed as dist
import torchmetrics
from torchmetrics import classification

import ranksim

pytestmark = pytest.mark.usefixtures("own_folder")
failure_of = functools.partial(checking.failure_of, check=ranksim.check_metric)

GENERATOR = torch.Generator().manual_seed(0)
SCORES = torch.rand(24, 3, generator=GENERATOR).softmax(1)
LABELS = torch.arange(24) % 3
BINARY = SCORES[:, 0], LABELS % 2
GRIDS = tuple(torch.randint(3, (24, 2), generator=GENERATOR) for _ in range(2))
WORDS = ["rain", "stone", "tree", "sun"] * 2, ["shine", "stove", "three", "sun"] * 2


# Faults of torchmetrics 1.9.0 and ignite 0.5.2.
RELEASED = {
    "BinaryAUROC": (lambda: classification.BinaryAUROC(), BINARY),
    "EditDistance": (lambda: torchmetrics.text.EditDistance(reduction="none"), WORDS),
    "ExactMatch": (
        lambda: classification.MulticlassExactMatch(3, multidim_average="samplewise"),
        GRIDS,
    ),
    "binary Precision": (lambda: ignite.metrics.Precision(), (BINARY[0].round().long(), BINARY[1])),
    "multiclass Precision": (ignite.metrics.Precision, (SCORES, LABELS)),
}


@pytest.mark.parametrize("name", RELEASED)
def test_a_released_fault_is_found_from_balanced_data(name):
    report = failure_of(*RELEASED[name])
    assert report.to_dict()["ranks"] <= 2
    assert sum(map(sum, report.to_dict()["shards"])) <= 3
    assert "torchrun --nproc-per-node" in str(report)


@pytest.mark.parametrize(
    "make",
    [
        lambda: classification.MulticlassAccuracy(3, compute_with_cache=False),
        lambda: torchmetrics.MetricCollection(
            [
                classification.MulticlassConfusionMatrix(3, compute_with_cache=False),
                classification.MulticlassCohenKappa(3, compute_with_cache=False),
            ]
        ),
        lambda: ignite.metrics.Accuracy(),
    ],
    ids=["torchmetrics", "collection", "ignite"],
)
def test_a_sound_metric_is_clean(make):
    report = ranksim.check_metric(make, (SCORES, LABELS), cases=40).to_dict()
    assert report["coverage"]["discarded"] < 20
    assert report["calls"] > 40


@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="torcheval needs TorchScript")
def test_a_metric_of_torcheval_is_synced_through_its_toolkit():
    pytest.importorskip("torcheval")
    from torcheval.metrics import MulticlassAccuracy

    assert (
        ranksim.check_metric(MulticlassAccuracy, (SCORES, LABELS), cases=40).to_dict()["calls"] > 40
    )


class Total:
    def __init__(self, copies=True, resets=True):
        self.copies, self.resets, self.total = copies, resets, torch.zeros(())

    def update(self, values):
        self.total += values.sum()

    def compute(self):
        total = self.total.clone() if self.copies else self.total
        dist.all_reduce(total)
        return total

    def reset(self):
        if self.resets or dist.get_rank() == 0:
            self.total = torch.zeros(())


@pytest.mark.full
def test_the_life_cycle_is_varied():
    ranksim.check_metric(Total, BINARY[0], cases=40)
    assert "resets and computes again" in str(failure_of(lambda: Total(resets=False), BINARY[0]))
    overwritten = failure_of(lambda: Total(copies=False), BINARY[0])
    assert 'wrong result["second compute"]' in str(overwritten)

    script = Path(overwritten.to_dict()["case_file"]).with_suffix(".py")
    ran = subprocess.run(
        [sys.executable, "-m", "ranksim", "-n", "2", script], capture_output=True, text=True
    )
    assert "AssertionError: Scalars are not close" in ran.stdout


class OwnRowsFirst:
    def __init__(self):
        self.rows = []

    def update(self, values):
        self.rows += values.tolist()

    def compute(self):
        parts, rank = [None] * dist.get_world_size(), dist.get_rank()
        dist.all_gather_object(parts, self.rows)
        return [row for part in parts[rank:] + parts[:rank] for row in part]


def test_rows_may_be_listed_in_another_order_than_their_rounds():
    ranksim.check_metric(OwnRowsFirst, torch.arange(2.0), ranks=2, cases=60)


def test_a_metric_in_place_of_its_maker_is_refused():
    with pytest.raises(TypeError, match="lambda: MyMetric"):
        ranksim.check_metric(classification.BinaryAccuracy(), BINARY)


@pytest.mark.parametrize("keywords", [{}, {"compare": lambda actual, expected: actual == expected}])
def test_a_compute_that_returns_nothing_is_undecided(keywords):
    class Forgetful:
        def update(self, batch):
            pass

        def compute(self):
            dist.barrier()

    with pytest.raises(ranksim.Undecided, match="the result is empty"):
        ranksim.check_metric(Forgetful, LABELS, cases=20, **keywords)
    assert ranksim.check_metric(Forgetful, LABELS, cases=5, result="none").verdict == "clean"


@pytest.mark.full
def test_a_metric_that_depends_on_the_order_is_undecided():
    make = functools.partial(torchmetrics.RunningMean, 2, compute_with_cache=False)
    with pytest.raises(ranksim.Undecided, match="depends on the order of the batches"):
        ranksim.check_metric(make, SCORES[:, 0], cases=10)


def test_the_cached_compute_is_reported_with_its_fix_and_needs_unequal_steps():
    report = failure_of(torchmetrics.MeanMetric, SCORES[:, 0], cases=10)
    assert "compute_with_cache=False" in str(report)
    assert report.to_dict()["also_with"] == {"equal_steps": False, "equal_batches": False}
    ranksim.check_metric(torchmetrics.MeanMetric, SCORES[:, 0], cases=10, layouts="equal_steps")


def test_a_metrics_own_fault_comes_before_the_cache_and_names_its_state():
    text = str(failure_of(*RELEASED["BinaryAUROC"]))
    assert "compute_with_cache" not in text
    assert "target" in text.partition("state")[2]
