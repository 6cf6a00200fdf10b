"""The operators that PyTorch has only for GPUs, or whose CPU form takes less. All work on the host."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ranksim._rank.device import attention

Kernel = Callable[..., Any]

# Each takes the operator first.
_WRITTEN: dict[str, Kernel] = {
    "_scaled_dot_product_efficient_attention": attention.efficient,
    "_scaled_dot_product_efficient_attention_backward": attention.efficient_backward,
    "_scaled_dot_product_flash_attention": attention.flash,
    "_scaled_dot_product_flash_attention_backward": attention.flash_backward,
}


def host_form_of(op: Any) -> Kernel | None:
    if written := _WRITTEN.get(op.name().removeprefix("aten::")):
        return functools.partial(written, op)
    if torch._C._dispatch_has_computed_kernel_for_dispatch_key(op.name(), "CPU"):
        return op._op  # type: ignore[no-any-return]
    from torch._decomp import decomposition_table

    return decomposition_table.get(op)  # type: ignore[no-any-return]


def _for(*names: str) -> Callable[[Kernel], Kernel]:
    def register(kernel: Kernel) -> Kernel:
        _WRITTEN.update(dict.fromkeys(names, kernel))
        return kernel

    return register


def _wide(tensor: Tensor) -> Tensor:
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


# ---- Dtypes that only GPUs take ----


@_for("_softmax", "_log_softmax")
def _softmax(op: Any, values: Tensor, dim: int, to_float: bool) -> Any:
    return op(values.float() if to_float else values, dim, False)


@_for("_softmax_backward_data", "_log_softmax_backward_data")
def _softmax_backward(op: Any, gradient: Tensor, output: Tensor, dim: int, dtype: Any) -> Any:
    return op(gradient, output, dim, gradient.dtype).to(dtype)


@_for("mm.dtype", "bmm.dtype", "addmm.dtype", "baddbmm.dtype")
def _product(op: Any, *args: Any, **scales: Any) -> Any:
    return op.overloadpacket(*map(_wide, args[:-1]), **scales).to(args[-1])


@_for("mm.dtype_out", "bmm.dtype_out", "addmm.dtype_out", "baddbmm.dtype_out")
def _product_into(op: Any, *args: Any, out: Tensor, **scales: Any) -> Any:
    product = _product(op, *args, **scales)
    return out.resize_as_(product).copy_(product)


@_for("histc")
def _histogram(op: Any, values: Tensor, *args: Any) -> Any:
    """Mixtures of experts count integers with it."""
    return op(values if values.is_floating_point() else values.double(), *args).to(values.dtype)


# ---- The steps of SyncBatchNorm ----


def _other_dims(batch: Tensor) -> list[int]:
    return [0, *range(2, batch.dim())]


def _by_channel(values: Tensor | None, batch: Tensor, otherwise: float = 0) -> Any:
    return otherwise if values is None else _wide(values).view(-1, *[1] * (batch.dim() - 2))


@_for("batch_norm_stats")
def _stats(_: Any, batch: Tensor, eps: float) -> Any:
    variance, mean = torch.var_mean(_wide(batch), _other_dims(batch), correction=0)
    return mean, (variance + eps).rsqrt()


@_for("batch_norm_gather_stats_with_counts")
def _joined_stats(
    _: Any,
    _batch: Tensor,
    means: Tensor,
    inverse_deviations: Tensor,
    running_mean: Tensor | None,
    running_variance: Tensor | None,
    momentum: float,
    eps: float,
    counts: Tensor,
) -> Any:
    total = _wide(counts).sum()
    shares = (_wide(counts) / total)[:, None]
    mean = (means * shares).sum(0)
    variances = torch.where(shares > 0, inverse_deviations.pow(-2) - eps, 0)
    variance = ((variances + (means - mean).square()) * shares).sum(0)
    for running, new in (running_mean, mean), (running_variance, variance * total / (total - 1)):
        if running is not None:
            running.lerp_(new.to(running.dtype), momentum)
    return mean, (variance + eps).rsqrt()


@_for("batch_norm_elemt")
def _normalised(
    _: Any, batch: Tensor, weight: Any, bias: Any, mean: Tensor, scale: Tensor, _eps: float
) -> Any:
    normal = (batch - _by_channel(mean, batch)) * _by_channel(scale, batch)
    return (normal * _by_channel(weight, batch, 1) + _by_channel(bias, batch)).to(batch.dtype)


@_for("batch_norm_backward_reduce")
def _gradient_sums(
    _: Any,
    gradient: Tensor,
    batch: Tensor,
    mean: Tensor,
    scale: Tensor,
    weight: Any,
    *_wanted: bool,
) -> Any:
    plain = _wide(gradient).sum(_other_dims(batch))
    centred = (gradient * (batch - _by_channel(mean, batch))).sum(_other_dims(batch))
    dtype = plain.dtype if weight is None else weight.dtype
    return plain, centred, (centred * scale).to(dtype), plain.to(dtype, copy=True)


@_for("batch_norm_backward_elemt")
def _input_gradient(
    _: Any,
    gradient: Tensor,
    batch: Tensor,
    mean: Tensor,
    scale: Tensor,
    weight: Tensor | None,
    plain: Tensor,
    centred: Tensor,
    counts: Tensor,
) -> Any:
    slope = _by_channel(centred * scale.square() / counts.sum(), batch)
    shift = _by_channel(plain / counts.sum(), batch) + (batch - _by_channel(mean, batch)) * slope
    factor = _by_channel(scale, batch) * _by_channel(weight, batch, 1)
    return ((gradient - shift) * factor).to(batch.dtype)


# ---- Recurrent cells. Each keeps what its backward step needs in a workspace ----


def _biased(gates: Tensor, bias: Tensor | None) -> Tensor:
    return gates if bias is None else gates + bias


@_for("_thnn_fused_lstm_cell")
def _lstm(
    _: Any, inputs: Tensor, hidden: Tensor, cell: Tensor, bias: Any = None, hidden_bias: Any = None
) -> Any:
    admit, keep, new, emit = (_biased(inputs, bias) + _biased(hidden, hidden_bias)).chunk(4, 1)
    admit, keep, new, emit = admit.sigmoid(), keep.sigmoid(), new.tanh(), emit.sigmoid()
    cell = keep * cell + admit * new
    return emit * cell.tanh(), cell, torch.cat([admit, keep, new, emit], 1)


@_for("_thnn_fused_lstm_cell_backward_impl")
def _lstm_backward(
    _: Any, of_hidden: Any, of_cell: Any, before: Tensor, after: Tensor, kept: Tensor, biased: bool
) -> Any:
    admit, keep, new, emit = kept.chunk(4, 1)
    of_hidden = torch.zeros_like(after) if of_hidden is None else of_hidden
    of_cell = _biased(of_hidden * emit * (1 - after.tanh().square()), of_cell)
    of_gates = [
        of_cell * new * admit * (1 - admit),
        of_cell * before * keep * (1 - keep),
        of_cell * admit * (1 - new.square()),
        of_hidden * after.tanh() * emit * (1 - emit),
    ]
    gates = torch.cat(of_gates, 1)
    return gates, of_cell * keep, gates.sum(0) if biased else None


@_for("_thnn_fused_gru_cell")
def _gru(
    _: Any, inputs: Tensor, hidden: Tensor, state: Tensor, bias: Any = None, hidden_bias: Any = None
) -> Any:
    given, held = _biased(inputs, bias).chunk(3, 1), _biased(hidden, hidden_bias).chunk(3, 1)
    reset, keep = (given[0] + held[0]).sigmoid(), (given[1] + held[1]).sigmoid()
    new = (given[2] + reset * held[2]).tanh()
    return new + keep * (state - new), torch.cat([reset, keep, new, state, held[2]], 1)


@_for("_thnn_fused_gru_cell_backward")
def _gru_backward(_: Any, gradient: Tensor, kept: Tensor, biased: bool) -> Any:
    reset, keep, new, state, held = kept.chunk(5, 1)
    of_new = gradient * (1 - keep) * (1 - new.square())
    of_gates = [of_new * held * reset * (1 - reset), gradient * (state - new) * keep * (1 - keep)]
    given, hidden = torch.cat([*of_gates, of_new], 1), torch.cat([*of_gates, of_new * reset], 1)
    sums = (given.sum(0), hidden.sum(0)) if biased else (None, None)
    return given, hidden, gradient * keep, *sums
