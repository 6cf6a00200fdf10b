"""What the tests of `check` share."""

import pytest
import torch
import torch.distributed as dist

import ranksim


def summed(values, op=dist.ReduceOp.SUM):
    dist.all_reduce(values, op)
    return values


def gathered(value):
    parts = [None] * dist.get_world_size()
    dist.all_gather_object(parts, value)
    return parts


def joined(batches, dtype=torch.float64):
    return torch.cat([torch.zeros(0, dtype=dtype), *(each.to(dtype) for each in batches)])


def failure_of(subject, data, check=ranksim.check, **keywords):
    with pytest.raises(ranksim.Failure) as caught:
        check(subject, data, **keywords)
    return caught.value.report
