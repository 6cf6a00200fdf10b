"""Rounding in PyTorch and NumPy is excused, and an error of ten times as much is not."""

import itertools
import random

import numpy as np
import pytest
import torch
import torch.distributed as dist
from checking import gathered

import ranksim

pytestmark = pytest.mark.usefixtures("own_folder")

ROWS = 24
DTYPES = torch.bfloat16, torch.float16, torch.float32, torch.float64, np.float32, np.float64


def mean(count, total, squares):
    return total / count


def variance(count, total, squares):
    return squares / count - (total / count) ** 2


def moments(batches, zero):
    """Summed in the data's own dtype."""
    total = squares = zero
    for batch in batches:
        total, squares = total + batch.sum(), squares + (batch * batch).sum()
    return sum(map(len, batches)), total, squares


def merged(parts):
    return [sum(each[1:], each[0]) for each in zip(*parts, strict=True)]


def true_rounding(statistic, data, generator):
    """The largest error of any of many ways to take some rows and sum them."""
    exact = data.double().numpy() if torch.is_tensor(data) else data
    exact, worst = exact.astype(np.longdouble), 0.0
    for _ in range(300):
        rows = generator.sample(range(ROWS), generator.randint(1, ROWS))
        cuts = sorted(generator.choices(range(len(rows)), k=3))
        parts = [rows[start:end] for start, end in itertools.pairwise([0, *cuts, len(rows)])]
        got = statistic(*merged([moments([data[part]], data[:0].sum()) for part in parts]))
        worst = max(worst, abs(float(got) - float(statistic(*moments([exact[rows]], 0)))))
    return worst


@pytest.mark.parametrize(
    "seed",
    [pytest.param(seed, marks=[pytest.mark.full] * (seed != 2)) for seed in range(96)],
)
def test_a_reduction_is_clean_until_its_error_is_ten_times_its_rounding(seed):
    generator = random.Random(seed)
    dtype = DTYPES[seed % len(DTYPES)]
    is_half = dtype in (torch.bfloat16, torch.float16)
    statistic = generator.choice([mean, variance])
    magnitude = generator.choice([0.1, 1, 4] if is_half else [1e-9, 1e-3, 1, 1e6])
    offset = generator.choice([0, 1, 2] if is_half else [0, 1, 30, 300])
    values = magnitude * (offset + np.random.default_rng(seed).random(ROWS))
    is_torch = isinstance(dtype, torch.dtype)
    data = torch.from_numpy(values).to(dtype) if is_torch else values.astype(dtype)
    zero = data[:0].sum()

    def reduction(error):
        def body(batches):
            result = statistic(*merged(gathered(moments(batches, zero))))
            return result + error if dist.get_world_size() > 1 else result

        return body

    assert ranksim.check(reduction(0), data, seed=seed, cases=30).verdict == "clean"
    with pytest.raises(ranksim.Failure, match="wrong result"):
        ranksim.check(reduction(10 * true_rounding(statistic, data, generator)), data, seed=seed)
