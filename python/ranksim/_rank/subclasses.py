"""Tells plain tensors from those that stand for something else."""

import torch


def has_own_dispatch(value: object) -> bool:
    """As a DTensor has, for which even a look at its elements may make a call."""
    own = getattr(type(value), "__torch_dispatch__", None)
    return own is not None and own is not torch.Tensor.__torch_dispatch__
