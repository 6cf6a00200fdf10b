import pytest
import torch
import torch.distributed as dist

import ranksim

CALLS = []


def total_of(value):
    total = torch.tensor(value)
    dist.all_reduce(total)
    return total


def test_each_ranks_result_comes_back():
    offset = 10
    results = ranksim.run(lambda: (dist.get_rank(), total_of(dist.get_rank() + offset)), ranks=3)
    assert results == [(rank, torch.tensor(33)) for rank in range(3)]


def test_ranks_have_their_own_globals():
    assert ranksim.run(lambda: CALLS.append(1) or len(CALLS), ranks=2) == [1, 1]
    assert CALLS == []


def test_a_finding_raises_with_its_report():
    with pytest.raises(ranksim.Failure, match=r"test_run\.py:\d+ in total_of") as caught:
        ranksim.run(lambda: total_of([1, 1.0][dist.get_rank()]))
    assert isinstance(caught.value, AssertionError)
    assert caught.value.report.to_dict()["findings"][0]["kind"] == "dtype_mismatch"


def test_a_warning_is_a_warning_unless_strict():
    def floored():
        dist.all_reduce(torch.tensor(dist.get_rank()), dist.ReduceOp.AVG)

    with pytest.warns(UserWarning, match="floored"):
        ranksim.run(floored)
    with pytest.raises(ranksim.Failure):
        ranksim.run(floored, strict=True)


def test_what_is_not_modelled_raises_undecided():
    with pytest.raises(ranksim.Undecided, match="sparse"):
        ranksim.run(lambda: dist.all_reduce(torch.ones(1).to_sparse()))


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="1024"):
        ranksim.run(print, ranks=2000)
    with pytest.raises(TypeError, match="cannot be sent"):
        ranksim.run(lambda rows=(row for row in ()): rows)
