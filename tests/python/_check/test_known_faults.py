"""Faults that people met in evaluation code, each tried as its author would have before knowing of it.

The data is ordinary and balanced, and the settings are the defaults. Each test states the right outcome:
the faulty form is a finding of a fitting kind, and the correct form is clean.
"""

import itertools

import pytest
import torch
import torch.distributed as dist
from checking import gathered

import ranksim

pytestmark = pytest.mark.usefixtures("own_folder")
twins = pytest.mark.parametrize("fixed", [False, True], ids=["faulty", "correct"])


def expect(fixed, kinds, subject, data, check=ranksim.check, **keywords):
    """The correct twin is clean, and the faulty one leads with a finding of one of these kinds."""
    if fixed:
        assert check(subject, data=data, out="saved", **keywords).verdict == "clean"
    else:
        with pytest.raises(ranksim.Failure) as failure:
            check(subject, data=data, out="saved", **keywords)
        assert failure.value.report.to_dict()["findings"][0]["kind"] in kinds


def uniform(*shape, seed=0):
    return torch.rand(*shape, generator=torch.Generator().manual_seed(seed))


@twins
def test_batch_of_one_squeezed(fixed):
    """A last batch of one row is squeezed to a scalar, which cannot be joined to the others."""

    def body(batches):
        errors = [torch.zeros(0)]
        for outputs, targets in batches:
            guesses = outputs.squeeze(1) if fixed else outputs.squeeze()
            answers = targets.squeeze(1) if fixed else targets.squeeze()
            errors.append((guesses - answers).abs())
        errors = torch.cat(gathered(torch.cat(errors)))
        return errors.sum() / max(len(errors), 1)

    expect(fixed, {"rank_error"}, body, (uniform(24, 1), uniform(24, 1, seed=1)))


@twins
@pytest.mark.full
def test_names_cut_at_a_fixed_width(fixed):
    """A rank's file names travel as one text in a buffer of 1,024 bytes, so a large shard loses its last."""

    def all_names(names):
        if dist.get_world_size() == 1:
            return names
        text = "\t".join(names).encode()
        width = max(*gathered(len(text)), 1) if fixed else 1024
        own = torch.tensor(list(text[:width].ljust(width, b"\0")), dtype=torch.uint8)
        parts = [torch.empty_like(own) for _ in range(dist.get_world_size())]
        dist.all_gather(parts, own)
        texts = [bytes(part.tolist()).rstrip(b"\0").decode() for part in parts]
        return [name for text in texts if text for name in text.split("\t")]

    def body(batches):
        names = all_names([name for batch, _ in batches for name in batch])
        scores = itertools.chain(
            *gathered([score.item() for _, batch in batches for score in batch])
        )
        return dict(zip(names, scores, strict=False))

    data = ([f"scans/case_{i:03}.nii.gz" for i in range(200)], uniform(200))
    expect(fixed, {"wrong_result"}, body, data)
