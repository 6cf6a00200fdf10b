"""The fused attention kernels, as plain products. Sharded tensors have rules only for the fused ones."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

_SUMS_IN_BLOCK = 32  # the efficient kernel pads its sums to a multiple

has_dropout = True  # but in a comparison


class _Problem(NamedTuple):
    query: Tensor
    key: Tensor
    value: Tensor
    bias: Tensor | None
    dropout: float
    is_causal: bool
    given_scale: float | None
    seed: Tensor

    @property
    def scale(self) -> float:
        return self.query.shape[-1] ** -0.5 if self.given_scale is None else self.given_scale

    def for_each_head(self, shared: Tensor) -> Tensor:
        """Several heads of queries may share one of keys and values."""
        copies = self.query.shape[1] // shared.shape[1]
        return (shared if copies == 1 else shared.repeat_interleave(copies, 1)).float()

    def scores(self) -> Tensor:
        scores = self.query.float() * self.scale @ self.for_each_head(self.key).mT
        if self.bias is not None:
            scores += self.bias
        if self.is_causal:
            scores += torch.full(scores.shape[-2:], -torch.inf).triu_(1)
        return scores

    def dropped(self, weights: Tensor) -> Tensor:
        if not (self.dropout and has_dropout):
            return weights
        draws = torch.rand(weights.shape, generator=torch.Generator().manual_seed(int(self.seed)))
        return torch.where(draws < self.dropout, 0, weights / (1 - self.dropout))

    @property
    def suits_cpu_kernel(self) -> bool:
        """That one is fused too, and several times quicker."""
        is_plain = self.bias is None and not (self.dropout and has_dropout)
        return is_plain and self.query.shape[1::2] == self.value.shape[1::2]


def _seed_for(dropout: float) -> Tensor:
    return (
        torch.randint(2**62, ()) if dropout and has_dropout else torch.zeros((), dtype=torch.int64)
    )


def _forward(given: _Problem) -> tuple[Tensor, Tensor]:
    """The output, with the heads of a position side by side in memory, and the log of each row's sum."""
    if given.suits_cpu_kernel:
        output, sums = torch._scaled_dot_product_flash_attention_for_cpu(
            *given[:3], is_causal=given.is_causal, scale=given.scale
        )
    else:
        scores = given.scores()
        sums = scores.logsumexp(-1).nan_to_num(
            torch.nan, torch.inf, 0
        )  # for a row that is all masked
        output = given.dropped((scores - sums[..., None]).exp()) @ given.for_each_head(given.value)
    return output.to(given.query.dtype).transpose(1, 2).contiguous().transpose(1, 2), sums


def _backward(given: _Problem, gradient: Tensor, output: Tensor, sums: Tensor) -> list[Any]:
    """The gradients of the query, the key, the value and the bias."""
    sums = sums[..., : given.query.shape[2]]
    if given.suits_cpu_kernel:
        kernel = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu_backward.default
        return [
            *kernel(gradient, *given[:3], output, sums, 0, given.is_causal, scale=given.scale),
            None,
        ]
    gradient, weights = gradient.float(), (given.scores() - sums[..., None]).exp()
    of_weights = given.dropped(gradient @ given.for_each_head(given.value).mT)
    of_scores = weights * (of_weights - (gradient * output).sum(-1, keepdim=True))
    of_query = of_scores @ given.for_each_head(given.key) * given.scale
    of_shared = (
        of_scores.mT @ given.query.float() * given.scale,
        given.dropped(weights).mT @ gradient,
    )
    of_key, of_value = (each.unflatten(1, (given.key.shape[1], -1)).sum(2) for each in of_shared)
    return [each.to(given.query.dtype) for each in (of_query, of_key, of_value, of_scores)]


def _for_flash(
    query: Tensor, key: Tensor, value: Tensor, dropout: float, is_causal: bool, *rest: Any
) -> _Problem:
    """Its causal mask lines up the last query with the last key, and not the first with the first."""
    lengths = query.shape[2], key.shape[2]
    if not is_causal or lengths[0] == lengths[1]:
        return _Problem(query, key, value, None, dropout, is_causal, *rest)
    bias = torch.full(lengths, -torch.inf).triu_(1 + lengths[1] - lengths[0])
    return _Problem(query, key, value, bias, dropout, False, *rest)


def flash(
    _: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    dropout: float = 0,
    is_causal: bool = False,
    _debugs: bool = False,
    *,
    scale: float | None = None,
) -> Any:
    seed = _seed_for(dropout)
    output, sums = _forward(_for_flash(query, key, value, dropout, is_causal, scale, seed))
    lengths = query.shape[2], key.shape[2]
    return output, sums, None, None, *lengths, seed, torch.zeros_like(seed), query.new_empty(0)


def flash_backward(_: Any, gradient: Tensor, *args: Any, scale: float | None = None) -> Any:
    query, key, value, output, sums, *_lengths, dropout, is_causal, seed, _offset = args
    given = _for_flash(query, key, value, dropout, is_causal, scale, seed)
    return tuple(_backward(given, gradient, output, sums)[:3])


def efficient(
    _: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    bias: Tensor | None,
    _keeps_sums: bool,
    dropout: float = 0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
) -> Any:
    seed = _seed_for(dropout)
    output, sums = _forward(_Problem(query, key, value, bias, dropout, is_causal, scale, seed))
    padded = torch.constant_pad_nd(sums, (0, -sums.shape[-1] % _SUMS_IN_BLOCK))
    return output, padded, seed, torch.zeros_like(seed)


def efficient_backward(_: Any, gradient: Tensor, *args: Any, scale: float | None = None) -> Any:
    query, key, value, bias, output, sums, seed, _offset, dropout, wanted, *is_causal = args
    given = _Problem(query, key, value, bias, dropout, any(is_causal), scale, seed)
    gradients = _backward(given, gradient, output, sums)
    return *gradients[:3], gradients[3] if wanted[3] else None
