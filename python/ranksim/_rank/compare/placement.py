"""Finds where a rank's piece of a model lies among the one rank's parameters, by its values."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

_MOST_STARTS = 16  # places of a piece's first value that are tried


class Form(NamedTuple):
    """What a rank knows of its piece."""

    name: str
    corner: tuple[int, ...] | None  # in a DTensor's whole
    is_flat: bool  # FSDP has cut it from a vector, where it follows the previous rank's


@dataclass(frozen=True, eq=False)
class Place:
    target: int
    index: tuple[slice, ...] | Tensor  # a block of the target, or elements of it as a vector
    is_flat: bool = False  # the block is one of the target as a vector
    kept: int | None = None  # how many of the piece's elements are not padding

    @property
    def key(self) -> object:
        """Equal for equal places."""
        if isinstance(self.index, tuple):
            return self.target, str(self.index)
        return self.target, self.index.flatten()[0].item(), self.index.shape

    def _within(self, whole: Tensor) -> Tensor:
        return whole.view(-1) if self.is_flat else whole

    def read(self, whole: Tensor) -> Tensor:
        return self._within(whole)[self.index]

    def write(self, whole: Tensor, piece: Tensor) -> None:
        self._within(whole)[self.index] = self.trimmed(piece).to(whole.dtype)

    def trimmed(self, piece: Tensor) -> Tensor:
        return piece if self.kept is None else piece[: self.kept]


def _block(target: int, corner: list[int], piece: Tensor) -> Place:
    return Place(
        target, tuple(slice(at, at + n) for at, n in zip(corner, piece.shape, strict=True))
    )


def _run(target: int, start: int, piece: Tensor, whole: Tensor) -> Place:
    """FSDP pads the last piece of a vector."""
    kept = min(len(piece), whole.numel() - start)
    return Place(target, (slice(start, start + kept),), True, kept)


def _holds(place: Place, whole: Tensor, piece: Tensor) -> bool:
    padding = piece[place.kept :] if place.kept is not None else piece.new_zeros(())
    return bool(place.read(whole).equal(place.trimmed(piece).to(whole.dtype)) and not padding.any())


class Placer:
    """For the pieces of one rank after another."""

    def __init__(self, names: list[str], wholes: list[Tensor]) -> None:
        self._names, self._wholes = names, wholes
        self._ends: dict[int, int] = {}  # of the runs that earlier ranks have of each target
        self._last = -1  # the target of the rank's previous piece
        self._last_name = ""  # that piece's own
        self._share = 0.0  # of its split target, that lay before the last such piece

    def place_all(self, forms: list[Form], pieces: list[Tensor]) -> list[Place | None]:
        """Pieces whose elements are all equal could be anywhere, and go by their neighbours."""
        self._last, self._share = -1, 0.0
        places = [self._place(form, piece) for form, piece in zip(forms, pieces, strict=True)]
        for each in places:
            if each is not None and each.kept is not None and not isinstance(each.index, Tensor):
                self._ends[each.target] = each.index[0].stop
        return places

    def _place(self, form: Form, piece: Tensor) -> Place | None:
        if not piece.numel():
            return None
        named = [i for i, name in enumerate(self._names) if name == form.name]
        following = [self._last + 1] * (self._last + 1 < len(self._wholes))
        is_even = bool((piece == piece.flatten()[0]).all())
        has_moved = self._last >= 0 and self._names[self._last] != self._last_name
        likeliest = following + named if is_even and has_moved else named + following
        targets = list(dict.fromkeys([*likeliest, *range(len(self._wholes))]))
        if form.corner is not None and named:  # a DTensor keeps its name
            targets = named
        places = (
            place
            for target in targets
            for place in self._candidates(target, form, piece, is_even)
            if _holds(place, self._wholes[target], piece)
        )
        found = next(places, None) or self._by_name(named, form, piece)
        if found is not None:
            self._remember(found, form)
        return found

    def _remember(self, place: Place, form: Form) -> None:
        self._last, self._last_name = place.target, form.name
        if isinstance(place.index, Tensor) or place.is_flat:
            return
        for part, size in zip(place.index, self._wholes[place.target].shape, strict=True):
            if part.stop - part.start < size:
                self._share = part.start / size

    def _by_name(self, named: list[int], form: Form, piece: Tensor) -> Place | None:
        """For a model that starts from other values on one rank."""
        if not named or piece.dim() != (whole := self._wholes[named[0]]).dim():
            return None
        if form.corner is None and piece.shape != whole.shape:
            return None
        place = _block(named[0], list(form.corner or [0] * piece.dim()), piece)
        return place if place.read(whole).shape == piece.shape else None

    def _candidates(self, target: int, form: Form, piece: Tensor, is_even: bool) -> Iterator[Place]:
        whole = self._wholes[target]
        has_like_form = piece.dim() == whole.dim()
        if has_like_form and form.corner is not None:
            yield _block(target, list(form.corner), piece)
        if piece.shape == whole.shape:
            yield _block(target, [0] * piece.dim(), piece)
        elif is_even and piece.dim() == 1 and form.is_flat:
            start = self._ends.get(target, 0) % whole.numel()
            yield _run(target, start, piece, whole)
        elif is_even and has_like_form:
            sizes = zip(piece.shape, whole.shape, strict=True)
            yield _block(
                target, [round(self._share * n) if own < n else 0 for own, n in sizes], piece
            )
        elif not is_even:
            yield from self._by_values(target, piece)

    def _by_values(self, target: int, piece: Tensor) -> Iterator[Place]:
        whole = self._wholes[target]
        values, wanted = whole.flatten(), piece.flatten().to(whole.dtype)
        anchor = int(wanted.abs().argmax())  # a value that is unlikely to repeat
        starts = (values == wanted[anchor]).nonzero().flatten()[:_MOST_STARTS].tolist()
        within = torch.unravel_index(torch.tensor(anchor), piece.shape)
        for start in starts:
            if piece.dim() == whole.dim():
                at = torch.unravel_index(torch.tensor(start), whole.shape)
                corner = [int(a - b) for a, b in zip(at, within, strict=True)]
                if min(corner) >= 0:
                    yield _block(target, corner, piece)
            if piece.dim() == 1 and start >= anchor:
                yield _run(target, start - anchor, piece, whole)
        if starts and piece.numel() <= whole.numel():
            yield from _scattered(target, whole, piece)


def _scattered(target: int, whole: Tensor, piece: Tensor) -> Iterator[Place]:
    """Rows or columns from here and there, as when a fused layer is split by heads."""
    numbers = torch.arange(whole.numel()).view(whole.shape)
    forms = [(whole, numbers), (whole.T, numbers.T)] if whole.dim() == 2 else [(whole, numbers)]
    for values, positions in forms if piece.dim() == whole.dim() else ():
        for dim in range(piece.dim()):
            rows = {_bytes_of(row): at for at, row in enumerate(values.unbind(dim))}
            chosen = [rows.get(_bytes_of(row.to(whole.dtype))) for row in piece.unbind(dim)]
            if None not in chosen and len(rows) == values.shape[dim]:
                yield Place(target, positions.index_select(dim, torch.tensor(chosen)), True)


def _bytes_of(row: Tensor) -> bytes:
    return bytes(row.double().numpy().tobytes())
