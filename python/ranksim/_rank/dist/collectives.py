"""Turns the calls of torch's process groups into those of the model."""

import functools
from typing import Any

import torch
from torch import Tensor

from ranksim import _core
from ranksim._rank import buffers, session
from ranksim._rank.dist import versions
from ranksim._rank.dist.calls import Calls
from ranksim._rank.state import Loan

_OPS = {
    "SUM": "sum",
    "PRODUCT": "prod",
    "MAX": "max",
    "MIN": "min",
    "AVG": "avg",
    "PREMUL_SUM": "premul_sum",
    "BAND": "bit_and",
    "BOR": "bit_or",
    "BXOR": "bit_xor",
}


def _blocks(opts: object) -> bool:
    return not getattr(opts, "asyncOp", True)


def _root(opts: Any, root: int | None) -> int:
    return int(getattr(opts, "rootRank", opts or 0) if root is None else root)


def _listed(tensors: Any) -> list[Tensor]:
    """Torch passes a tensor bare, in a list, or in a list within a list."""
    while not isinstance(tensors, Tensor) and len(tensors) == 1:
        tensors = tensors[0]
    return [
        buffers.prepare(each) for each in ([tensors] if isinstance(tensors, Tensor) else tensors)
    ]


def _only(tensors: Any) -> Tensor:
    found = _listed(tensors)
    if len(found) != 1:
        session.active().unsupported("a call with several tensors for each rank")
    return found[0]


class Collectives:
    """One back end of a group. Each public method is torch's, and returns its loans and outputs."""

    def __init__(self, calls: Calls) -> None:
        self.calls, self._torch = calls, calls.rules.torch

    # ---- The model's checks, of what only this side can see ----

    def _in_place(self, tensor: Tensor, message: bool = False) -> Tensor:
        """A tensor whose own memory the call will use."""
        if not tensor.is_contiguous():
            layout = buffers.is_dense(tensor), buffers.is_channels_last(tensor)
            self.calls.require(self.calls.rules.problem_with_strides(message, *layout))
        return tensor

    def _side(self, tensor: Tensor) -> Tensor | list[Tensor]:
        """An input or output that is copied if it has to be, and may be."""
        is_copied = self._torch.copies_strided_sides and not tensor.is_contiguous()
        return [tensor] if is_copied else self._in_place(tensor)

    def _reduction(self, opts: Any, op: Any = None) -> dict[str, Any]:
        op = getattr(opts, "reduceOp", opts) if op is None else op
        name = "SUM" if op is None else getattr(op, "op", op).name
        if name == "AVG":
            self._check_release("avg")
        if name != "PREMUL_SUM":
            return {"op": _OPS[name]}
        return {"op": _OPS[name], "scale": float(op.__getstate__()[1])}

    def _check_release(self, feature: str) -> None:
        if self._torch.varies_by_release and not versions.gloo_has(feature):
            self.calls.refuse(f"where Gloo has no {feature}, in torch {torch.__version__}")

    def _check_list(self, parts: list[Tensor], like: Tensor | None = None) -> None:
        needed = "" if like is None else _show(like)
        self.calls.require(_core.problem_with_list(self.calls.size, [*map(_show, parts)], needed))

    # ---- Collectives ----

    def allreduce(self, tensors: Any, opts: Any = None, op: Any = None, **_: Any) -> Any:
        reduction = self._reduction(opts, op)
        data = self._in_place(_only(tensors))
        loan = self.calls.post("all_reduce", _blocks(opts), data, data, like=data, **reduction)
        return [loan], [data]

    def allreduce_coalesced(self, tensors: Any, opts: Any = None) -> Any:
        tensors, reduction = _listed(tensors), self._reduction(opts)
        if not self._torch.batches_calls:
            return [self._reduce_joined(tensors, reduction)], tensors
        with self.calls.batch():
            sides = [self._in_place(each) for each in tensors]
            post: Any = functools.partial(self.calls.post, "all_reduce", _blocks(opts), **reduction)
            return [post(each, each, like=each) for each in sides], tensors

    def _reduce_joined(self, tensors: list[Tensor], reduction: dict[str, Any]) -> Loan:
        count = sum(each.numel() for each in tensors)
        return self.calls.post(
            "all_reduce", False, tensors, list(tensors), like=tensors[0], count=count, **reduction
        )

    def broadcast(self, tensors: Any, opts: Any = None, root: int | None = None, **_: Any) -> Any:
        data = self._in_place(_only(tensors))
        peer = _root(opts, root)
        return [self.calls.post("broadcast", _blocks(opts), data, data, like=data, peer=peer)], [
            data
        ]

    def reduce(
        self, tensors: Any, opts: Any = None, op: Any = None, root: int | None = None
    ) -> Any:
        data = self._in_place(_only(tensors))
        arguments = self._reduction(None if isinstance(opts, int) else opts, op)
        arguments["peer"] = _root(opts, root)
        return [self.calls.post("reduce", _blocks(opts), data, data, like=data, **arguments)], [
            data
        ]

    def allgather(self, outputs: Any, inputs: Any, opts: Any = None) -> Any:
        parts, data = _listed(outputs), _only(inputs)
        self._check_list(parts, None if self._torch.takes_uneven_lists else data)
        if all(part.shape == parts[0].shape for part in parts):
            loan = self.calls.post("all_gather", _blocks(opts), self._side(data), parts, like=data)
            return [loan], parts
        with self.calls.batch():  # NCCL has each rank broadcast its own part
            post: Any = functools.partial(self.calls.post, "broadcast", _blocks(opts))
            own = self._in_place(data)
            return [
                post(own if root == self.calls.member else None, [part], like=part, peer=root)
                for root, part in enumerate(parts)
            ], parts

    def _gather_into(self, output: Tensor, data: Tensor, blocks: bool) -> Loan:
        output, data = _only(output), _only(data)
        if self._torch.copies_strided_sides:  # from pieces, which are cut along the first dimension
            self._check_list(list(output.chunk(self.calls.size)) if output.dim() else [], data)
        return self.calls.post(
            "all_gather", blocks, self._side(data), self._side(output), like=data
        )

    def all_gather_single(self, output: Tensor, data: Tensor, opts: Any = None) -> Any:
        return [self._gather_into(output, data, _blocks(opts))], [output]

    def all_gather_single_coalesced(self, outputs: Any, inputs: Any, opts: Any = None) -> Any:
        with self.calls.batch():
            pairs = zip(outputs, inputs, strict=True)
            return [
                self._gather_into(output, data, _blocks(opts)) for output, data in pairs
            ], outputs

    def allgather_coalesced(self, output_lists: Any, inputs: Any, opts: Any = None) -> Any:
        self.calls.require_host_calls(self.calls.rules)
        inputs, parts = _listed(inputs), [part for each in output_lists for part in _listed(each)]
        count = sum(each.numel() for each in inputs)
        return [
            self.calls.post("all_gather", False, inputs, parts, like=inputs[0], count=count)
        ], parts

    def gather(self, outputs: Any, inputs: Any, opts: Any = None, root: int | None = None) -> Any:
        data, parts, peer = _only(inputs), _listed(outputs), _root(opts, root)
        if peer == self.calls.member:
            self._check_list(parts, data)
        send = self._side(data)
        loan = self.calls.post("gather", _blocks(opts), send, parts or None, like=data, peer=peer)
        return [loan], parts

    def gather_single(self, output: Tensor, data: Tensor, opts: Any) -> Any:
        data, peer = _only(data), _root(opts, None)
        recv = self._side(_only(output)) if peer == self.calls.member else None
        loan = self.calls.post(
            "gather", _blocks(opts), self._side(data), recv, like=data, peer=peer
        )
        return [loan], [output]

    def scatter(self, outputs: Any, inputs: Any, opts: Any = None, root: int | None = None) -> Any:
        data, parts, peer = _only(outputs), _listed(inputs), _root(opts, root)
        if peer == self.calls.member:
            self._check_list(parts, data)
        recv = self._side(data)
        loan = self.calls.post("scatter", _blocks(opts), parts or None, recv, like=data, peer=peer)
        return [loan], [data]

    def reduce_scatter(self, outputs: Any, inputs: Any, opts: Any = None, op: Any = None) -> Any:
        data, parts, reduction = _only(outputs), _listed(inputs), self._reduction(opts, op)
        self._check_release("reduce_scatter of lists")
        self._check_list(parts)
        post: Any = functools.partial(self.calls.post, **reduction)
        if all(part.shape == parts[0].shape for part in parts):
            return [post("reduce_scatter", _blocks(opts), parts, self._side(data), like=data)], [
                data
            ]
        with self.calls.batch():  # each part is reduced to its own rank
            landings = [[torch.empty_like(part)] for part in parts]
            landings[self.calls.member] = [data]
            return [
                post("reduce", _blocks(opts), [part], landings[root], like=part, peer=root)
                for root, part in enumerate(parts)
            ], [data]

    def _scatter_from(self, output: Tensor, data: Tensor, opts: Any, blocks: bool) -> Loan:
        output = _only(output)
        sides = self._side(_only(data)), self._side(output)
        return self.calls.post(
            "reduce_scatter", blocks, *sides, like=output, **self._reduction(opts)
        )

    def reduce_scatter_single(self, output: Tensor, data: Tensor, opts: Any = None) -> Any:
        return [self._scatter_from(output, data, opts, _blocks(opts))], [output]

    def reduce_scatter_single_coalesced(self, outputs: Any, inputs: Any, opts: Any = None) -> Any:
        with self.calls.batch():
            pairs = zip(outputs, inputs, strict=True)
            return [
                self._scatter_from(out, data, opts, _blocks(opts)) for out, data in pairs
            ], outputs

    def alltoall(self, outputs: Any, inputs: Any, opts: Any = None) -> Any:
        outputs, inputs = _listed(outputs), _listed(inputs)
        self._check_release("all_to_all of lists")
        for parts in (outputs, inputs):
            self._check_list(parts, None if self._torch.takes_uneven_lists else inputs[0])
        splits = [each.numel() for each in inputs], [each.numel() for each in outputs]
        arguments = {"like": inputs[0], "count": sum(splits[0]), "splits": splits}
        return [self.calls.post("all_to_all", _blocks(opts), inputs, outputs, **arguments)], outputs

    def all_to_all_single(
        self, output: Tensor, data: Tensor, recv_rows: Any, send_rows: Any, opts: Any = None
    ) -> Any:
        output, data = self._in_place(_only(output)), self._in_place(_only(data))
        splits = self._splits(data, send_rows), self._splits(output, recv_rows)
        loan = self.calls.post("all_to_all", _blocks(opts), data, output, like=data, splits=splits)
        return [loan], [output]

    def _splits(self, tensor: Tensor, rows: list[int]) -> list[int]:
        size, length = self.calls.size, tensor.shape[0] if tensor.dim() else 1
        self.calls.require(_core.problem_with_splits(size, length, [*map(int, rows or ())]))
        return [int(each) * tensor.shape[1:].numel() for each in rows or [length // size] * size]

    # The names that older releases use.
    _allgather_base = all_gather_single
    allgather_into_tensor_coalesced = all_gather_single_coalesced
    gather_into_tensor = gather_single
    _reduce_scatter_base = reduce_scatter_single
    reduce_scatter_tensor_coalesced = reduce_scatter_single_coalesced
    alltoall_base = all_to_all_single

    def barrier(self, opts: Any = None, **_: Any) -> Any:
        return [self.calls.barrier(_blocks(opts), getattr(opts, "device_ids", []))], []

    # ---- Messages ----

    def send(self, tensors: Any, peer: int, tag: int = 0) -> Any:
        data = self._in_place(_only(tensors), message=True)
        return [self.calls.post("send", False, data, like=data, peer=peer, tag=tag)], [data]

    def recv(self, tensors: Any, peer: int | None, tag: int = 0) -> Any:
        data = self._in_place(_only(tensors), message=True)
        return [self.calls.post("recv", False, None, data, like=data, peer=peer, tag=tag)], [data]

    def recv_anysource(self, tensors: Any, tag: int = 0) -> Any:
        return self.recv(tensors, None, tag)


def _show(tensor: Tensor) -> str:
    return _show_form(tensor.dtype, tensor.shape)


@functools.lru_cache(maxsize=256)
def _show_form(dtype: torch.dtype, shape: tuple[int, ...]) -> str:
    return f"{str(dtype).removeprefix('torch.')}{list(shape)}"
