"""Has the one rank take each step from the many ranks' parameters, and measures its gradients."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ranksim._rank import observations
from ranksim._rank.compare.batch_norm import BatchNormReplayer
from ranksim._rank.compare.batches import ReplayedLoaders
from ranksim._rank.compare.inputs import Inputs
from ranksim._rank.compare.placement import Place, Placer
from ranksim._rank.compare.recording import Model, StepRecord, gradient_of, model_of, values_of
from ranksim._rank.compare.spool import Spool
from ranksim._rank.observe import contents, steps

Records = dict[int, StepRecord]  # by rank


@dataclass
class _Layout:
    places: dict[int, list[Place | None]]  # by rank, and then by piece
    unplaced: str


def _norm(tensor: Tensor) -> float:
    return float(torch.linalg.vector_norm(tensor))


def _wide(tensor: Tensor) -> Tensor:
    return (torch.view_as_real(tensor) if tensor.is_complex() else tensor).double().flatten()


def _gap_of(name: str, expected: Tensor, by_rank: dict[int, Tensor]) -> observations.GradientGap:
    """Ranks with equal gradients have one tensor."""
    expected = _wide(expected)
    distinct = {id(each): _wide(each) for each in by_rank.values()}
    gaps = {key: _norm(each - expected) for key, each in distinct.items()}
    rank = max(by_rank, key=lambda r: math.inf if math.isnan(g := gaps[id(by_rank[r])]) else g)
    got, holders = distinct[id(by_rank[rank])], len(by_rank)
    total = sum(distinct[id(each)] for each in by_rank.values()) if len(distinct) > 1 else None
    return observations.GradientGap(
        parameter=name,
        rank=rank,
        holders=holders,
        expected=_norm(expected),
        got=_norm(got),
        product=float(got @ expected),
        gap=gaps[id(by_rank[rank])],
        gap_of_sum=math.inf if total is None else _norm(total - expected),
        gap_of_mean=math.inf if total is None else _norm(total / holders - expected),
    )


class Replayer(steps.Listener):
    def __init__(
        self,
        folder: Spool,
        ranks: int,
        inputs: Inputs,
        loaders: ReplayedLoaders,
        norms: BatchNormReplayer,
    ) -> None:
        self._spool, self._ranks, self._inputs, self._loaders = folder, ranks, inputs, loaders
        self._steps = self._read_steps()
        self._norms = norms
        self._coming: Records = {}
        self._turn_to_next_step()
        self._steppers = set(self._coming)
        self._averages_parameters = self._are_parameters_averaged()
        self._layouts: dict[object, _Layout] = {}
        self._layout = _Layout({}, "")
        self._given: object = None  # both sides' parameters after the last step

    def _read_steps(self) -> Iterator[Records]:
        files = [self._spool.records(f"steps-{rank}") for rank in range(self._ranks)]
        for records in itertools.zip_longest(*files):
            yield {rank: each for rank, each in enumerate(records) if each is not None}

    def _are_parameters_averaged(self) -> bool:
        """As in local SGD: there are fewer versions of them before a step than after an earlier one."""
        versions: dict[object, int] = {}
        for records in self._read_steps():
            key = str([each.forms for each in records.values()])
            if len({each.before for each in records.values()}) < versions.get(key, 0):
                return True
            versions[key] = len({each.after for each in records.values()})
        last = {name for rank in self._steppers for name in self._spool.records(f"last-{rank}")}
        return bool(versions) and len(last) < versions[key]

    def _turn_to_next_step(self) -> None:
        self._coming = next(self._steps, {})
        self._norms.was_local = any(each.batch_norms for each in self._coming.values())
        self._norms.splits = 0

    def _load(self, field: str) -> dict[int, list[Any]]:
        names = {rank: getattr(each, field) for rank, each in self._coming.items()}
        loaded = {name: self._spool.get(name) for name in set(names.values())}
        return {rank: loaded[name] for rank, name in names.items()}

    def _lay_out(self, model: Model, own: list[Any], before: dict[int, list[Any]]) -> _Layout:
        names = [form.name for form in model.forms]
        if unreadable := [name for name, each in zip(names, own, strict=True) if each is None]:
            return _Layout({}, unreadable[0])
        placer, layout = Placer(names, own), _Layout({}, "")
        covered = [torch.zeros(each.shape, dtype=torch.bool) for each in own]
        for rank, record in self._coming.items():
            pieces = [torch.empty(0) if each is None else each for each in before[rank]]
            layout.places[rank] = placer.place_all(record.forms, pieces)
            for form, piece, place in zip(record.forms, pieces, layout.places[rank], strict=True):
                if place is not None:
                    place.write(covered[place.target], torch.ones(piece.shape, dtype=torch.bool))
                elif piece.numel():
                    layout.unplaced = layout.unplaced or form.name
        lacking = (name for name, each in zip(names, covered, strict=True) if not each.all())
        layout.unplaced = layout.unplaced or next(lacking, "")
        return layout

    def _pieces(self, loaded: dict[int, list[Any]]) -> Iterator[tuple[Place, dict[int, Any]]]:
        """Each place with the pieces that ranks have for it, in the order of the one rank's model."""
        found: dict[object, tuple[Place, dict[int, Any]]] = {}
        for rank, places in self._layout.places.items():
            for place, piece in zip(places, loaded[rank], strict=True):
                if place is not None:
                    found.setdefault(place.key, (place, {}))[1][rank] = piece
        yield from sorted(found.values(), key=lambda entry: entry[0].target)

    def _odd_parameters(self, own: list[Any], before: dict[int, list[Any]]) -> Iterator[Place]:
        for place, pieces in self._pieces(before):
            expected = place.read(own[place.target])
            distinct = {
                id(each): place.trimmed(each).to(expected.dtype) for each in pieces.values()
            }
            if not all(expected.allclose(each, 1e-5, 1e-7, True) for each in distinct.values()):
                yield place

    def _odd_copies(self, before: dict[int, list[Any]]) -> Iterator[Place]:
        """Ranks that have one gradient for a place, as after an all_reduce, and other values."""
        for (place, values), (_, gradients) in zip(
            self._pieces(before), self._pieces(self._load("gradients")), strict=True
        ):
            first, *others = gradients.values()
            is_shared = (
                first is not None
                and first.any()
                and all(each is not None and first.equal(each) for each in others)
            )
            if is_shared and len({*map(contents.digest_of, values.values())}) > 1:
                yield place

    def _gaps(
        self, step: steps.Step, model: Model, own: list[Any]
    ) -> list[observations.GradientGap]:
        gradients, gaps = [*map(gradient_of, step.parameters)], []
        for place, pieces in self._pieces(self._load("gradients")):
            whole = gradients[place.target]
            expected = place.read(torch.zeros_like(own[place.target]) if whole is None else whole)
            got = {
                rank: torch.zeros_like(expected) if each is None else place.trimmed(each)
                for rank, each in pieces.items()
            }
            gaps.append(_gap_of(model.forms[place.target].name, expected, got))
        return gaps

    def _state_of(self, step: steps.Step, field: str) -> object:
        names = {getattr(each, field) for each in self._coming.values()}
        return names, [*map(contents.digest_of, step.parameters)]

    def before_step(self, step: steps.Step) -> None:
        inputs, records = self._inputs.of_step(), list(self._coming.values())
        model, own = model_of(step), [*map(values_of, step.parameters)]
        odd_parameter = odd_copy = None
        if self._state_of(step, "before") != self._given or len({e.before for e in records}) > 1:
            before = self._load("before")
            key = id(model), str({rank: each.forms for rank, each in self._coming.items()})
            if key not in self._layouts:
                self._layouts[key] = self._lay_out(model, own, before)
            self._layout = self._layouts[key]
            odd_parameter = next(self._odd_parameters(own, before), None)
            odd_copy = odd_parameter and next(self._odd_copies(before), None)
        gaps = self._gaps(step, model, own)
        theirs = self._coming[0].buffers if 0 in self._coming else {}
        epsilon = max([self._inputs.epsilon, *(each.epsilon for each in records)])
        odd_buffers = (
            name
            for name, norm in model.buffer_norms().items()
            if not math.isclose(norm, theirs.get(name, norm), rel_tol=max(1e-4, 4 * epsilon))
        )
        counts = {each.batch_norms for each in records}
        is_split_alike = counts == {self._norms.splits} == {self._inputs.batch_norms}
        batches = max((each.batches for each in records), default=0)
        is_lossy = self._averages_parameters
        observations.tell(
            observations.ComparedStep(
                many=[e.inputs._replace(is_lossy=e.inputs.is_lossy or is_lossy) for e in records],
                all_took_it=bool(records) and set(self._coming) == self._steppers,
                one=inputs._replace(normalizes_locally=is_split_alike),
                had_same_batches=0 < self._loaders.replayed == batches,
                odd_parameter=model.forms[odd_parameter.target].name if odd_parameter else "",
                odd_copy=model.forms[odd_copy.target].name if odd_copy else "",
                unplaced=self._layout.unplaced,
                odd_buffer=next(odd_buffers, ""),
                gaps=gaps,
                epsilon=epsilon,
                stack=step.stack,
            )
        )

    def after_step(self, step: steps.Step) -> None:
        values: dict[int, Any] = {}
        for place, pieces in self._pieces(self._load("after")):
            if place.target not in values:
                values[place.target] = values_of(step.parameters[place.target])
            place.write(values[place.target], next(iter(pieces.values())))
        for target, each in values.items():
            held: Any = contents.local(step.parameters[target])
            if held.data_ptr() != each.data_ptr():
                held.detach().copy_(each)
        self._given = self._state_of(step, "after")
        self._turn_to_next_step()
