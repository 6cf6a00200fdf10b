"""Runs PyTorch's samples of each operator on the CPU and on a GPU, forward and backward."""

import itertools
import warnings

import torch
import torch.distributed as dist
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves, tree_map

# Their results are not defined, or their samples are for one device, or they need a GPU's own library.
LEFT_OUT = ("empty", "sparse", "tensor_split", "torch.ops.aten", "jiterator")


def moved(value, device):
    if isinstance(value, torch.Tensor):
        return value.detach().to(device, copy=True).requires_grad_(value.requires_grad)
    return device if isinstance(value, torch.device | str) and str(value) == "cpu" else value


def tensors_in(values):
    return [each for each in tree_leaves(values) if isinstance(each, torch.Tensor)]


def results(op, sample, device):
    given = tree_map(lambda each: moved(each, device), (sample.input, sample.args, sample.kwargs))
    outputs = tensors_in(op(given[0], *given[1], **given[2]))
    inputs = [each for each in tensors_in(given) if each.requires_grad]
    sums = [each.abs().sum() for each in outputs if each.requires_grad]
    gradients = torch.autograd.grad(sums, inputs, allow_unused=True) if sums and inputs else ()
    return [each.detach().cpu() for each in (*outputs, *gradients) if each is not None]


def draws(op, sample):
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        results(op, sample, "cpu")
    names = {event.name.removeprefix("aten::") for event in profile.events()}
    packets = (getattr(torch.ops.aten, name, None) for name in names if name.isidentifier())
    overloads = (getattr(each, each.overloads()[0]) for each in packets if callable(each))
    return any(torch.Tag.nondeterministic_seeded in each.tags for each in overloads)


warnings.simplefilter("ignore")
dist.init_process_group("gloo")
compared = 0
for op in op_db:
    if torch.float32 not in op.supported_dtypes("cpu") & op.supported_dtypes("cuda"):
        continue
    if any(word in op.name for word in LEFT_OUT):
        continue
    samples = op.sample_inputs("cpu", torch.float32, requires_grad=op.supports_autograd)
    for sample in itertools.islice(samples, 4):
        try:
            expected = results(op, sample, "cpu")
        except (RuntimeError, TypeError, ValueError):
            continue
        actual = results(op, sample, "cuda")
        try:
            torch.testing.assert_close(actual, expected, rtol=1e-3, atol=1e-4, equal_nan=True)
        except AssertionError:
            assert draws(op, sample), op.name
        compared += 1
print("compared", compared)
assert compared > 1500
