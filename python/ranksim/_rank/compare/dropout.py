"""Turns dropout off among torch's operators, which attention and recurrent layers use too."""

import warnings

import torch

from ranksim._rank.device import attention

_DROPOUTS = ("dropout", "feature_dropout", "alpha_dropout", "feature_alpha_dropout")

_overrides: list[object] = []  # they last as long as this does


def turn_off() -> None:
    _overrides.append(library := torch.library.Library("aten", "IMPL"))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for name in (each + ending for each in _DROPOUTS for ending in ("", "_")):
            library.impl(name, lambda tensor, p, train: tensor, "CompositeImplicitAutograd")
    attention.has_dropout = False
