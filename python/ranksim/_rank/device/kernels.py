"""Runs a CUDA operator as the CPU's kernel, on the same memory and at once."""

import contextlib
import functools
import threading
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree

from ranksim import _core
from ranksim._core import Operands
from ranksim._rank import runtime, session
from ranksim._rank.clues import generators
from ranksim._rank.device import operators, streams
from ranksim._rank.device.tensors import HOST

# By operator, the arguments that may be on another device.
_FROM_ANYWHERE = {
    "_ctc_loss": ("input_lengths", "target_lengths"),
    "_ctc_loss_backward": ("input_lengths", "target_lengths"),
    "_foreach_addcdiv": ("scalars",),
    "_foreach_addcmul": ("scalars",),
    "_index_put_impl": ("indices",),
    "bernoulli": ("p",),
    "fill": ("value",),
    "index": ("indices",),
    "index_fill": ("value",),
    "masked_fill": ("value",),
}

_TELLS_THE_HOST = {torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output}
_ONE_BY_ONE = torch._C.DispatchKeySet(
    torch._C.DispatchKey.CPU
)  # which has no fused kernel for lists
_NARROW = (torch.float16, torch.bfloat16)
narrows_on_host = functools.partial(torch.is_autocast_enabled, "cpu")
_drawing = threading.RLock()


class Operator:
    """python/module/kernel.cpp runs the plain cases by itself, and leaves the rest to `run`."""

    def __init__(self, name: str) -> None:
        """`name` is as "aten::add.Tensor"."""
        space, _, rest = name.partition("::")
        self.name, _, overload = rest.partition(".")
        self._op = op = getattr(
            getattr(getattr(torch.ops, space), self.name), overload or "default"
        )
        self._run = operators.host_form_of(op)
        arguments = op._schema.arguments
        self._names = [each.name for each in arguments]
        self.writes = [bool(each.alias_info and each.alias_info.is_write) for each in arguments]
        self._outs = {each.name for each in arguments if each.is_out}
        self._may_resize = any(self.writes) and not self.name.endswith("_")
        self._from_anywhere = _FROM_ANYWHERE.get(self.name.rstrip("_"), ())
        self._draws = torch.Tag.nondeterministic_seeded in op.tags
        self._syncs = not _TELLS_THE_HOST.isdisjoint(op.tags) and not self._from_anywhere
        takes_numbers = torch._C._should_allow_numbers_as_tensors(self.name)
        self.needs_tensor_at = [
            place
            for place, each in enumerate(arguments)
            if isinstance(each.type, torch.TensorType) and not takes_numbers
        ]
        is_special = self._may_resize or self._draws or self._syncs or self._from_anywhere
        self.plain_form = None if is_special else self._run

    def run(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if narrows_on_host():  # which must not reach a GPU's tensors
            with torch.autocast("cpu", enabled=False):
                return self.run(args, kwargs)
        operands = Operands(self._may_resize)
        host_args = [*map(operands.lower, args, self.writes)]
        host_kwargs = kwargs and {k: operands.lower(v, k in self._outs) for k, v in kwargs.items()}
        devices = operands.devices
        if len(devices) == 1 and not self._from_anywhere:
            (device,), syncs = devices, self._syncs and kwargs.get("output_size") is None
        elif self.name.startswith("_foreach_") and not self._from_anywhere:
            return self._op.redispatch(_ONE_BY_ONE, *args, **kwargs)
        else:
            device, syncs = self._placement(devices, args, kwargs)

        origin = self.name, streams.current(device), streams.own_line()
        if len(devices) == 1:
            streams.launch(operands, origin, True, syncs)
        else:
            _launch_across(operands, origin, syncs)
        result = self._on_host(operands, host_args, host_kwargs, device)
        for tensor, host in operands.written if self._may_resize else ():
            if tensor.shape != host.shape:
                resized = host.clone()
                tensor.resize_(resized.shape).copy_(resized, non_blocking=True)
        result = operands.lift(result, device)
        if operands.has_uses:
            streams.launch(operands, origin)
        operands.make_copies()
        return result

    def _placement(self, devices: list[int], args: Any, kwargs: Any) -> tuple[int, bool]:
        """The device that it runs on, and whether the host waits for it there."""
        gpus = [index for index in devices if index != HOST]
        if self.name == "copy_":
            is_direct = args[2:3] == (True,) and (args[0].is_cuda or args[0].is_pinned())
            return gpus[-1], len(gpus) == 1 and not is_direct
        given = {**dict(zip(self._names, args, strict=False)), **kwargs}
        bound = Operands()
        for name, writes in zip(self._names, self.writes, strict=True):
            if name not in self._from_anywhere:
                bound.lower(given.get(name), writes)
        device, *others = bound.devices or gpus
        syncs = self._syncs
        for index in given["indices"] if "indices" in self._from_anywhere else ():
            if index is not None:
                others += {index.get_device()} - {device, HOST}
                syncs |= not index.is_cuda or index.dtype in (torch.bool, torch.uint8)
        if others and not streams.thread.is_unseen:
            first, second = (
                "cpu" if each == HOST else f"cuda:{each}" for each in (device, others[0])
            )
            raise RuntimeError(
                "Expected all tensors to be on the same device, but found at least two devices, "
                f"{first} and {second}! (in {self.name})"
            )
        return (gpus[0], True) if device == HOST else (device, syncs)

    def _on_host(self, operands: Operands, args: list[Any], kwargs: Any, device: int) -> Any:
        for place in self.needs_tensor_at:
            if place < len(args) and type(args[place]) in (bool, int, float, complex):
                args[place] = _as_tensor(args[place], args)
        if not self._draws:
            return self._computed(operands, args, kwargs)
        generator = kwargs.pop("generator", None)
        if "generator" in self._names[: len(args)]:
            place = self._names.index("generator")
            generator, args[place] = args[place], None
        elif "generator" in self._names:
            kwargs["generator"] = None
        with _draws_from(generator or torch.cuda.default_generators[device]):
            return self._computed(operands, args, kwargs)

    def _computed(self, operands: Operands, args: Any, kwargs: Any) -> Any:
        if self._run is None:
            session.refuse(f"the operator {self._op}, which has no kernel for the CPU")
        try:
            return self._run(*args, **kwargs)
        except RuntimeError as error:
            return self.recover(error, operands, args, kwargs)

    def recover(self, error: BaseException, operands: Operands, args: Any, kwargs: Any) -> Any:
        """Runs it again if only the CPU's kernel would raise that."""
        assert self._run is not None
        if self._outs and "not resizable" in str(error):
            return self._run(*args, **_with_fresh_outputs(operands, kwargs))
        narrow = [each for each in _pytree.tree_leaves((args, kwargs)) if _is_narrow(each)]
        if not narrow or not (
            type(error) is NotImplementedError or "not implemented for" in str(error)
        ):
            raise error
        return self._in_float32(narrow, [host for _, host in operands.written], (args, kwargs))

    def _in_float32(self, narrow: list[Tensor], written: list[Tensor], given: Any) -> Any:
        """For a kernel that only GPUs have in 16 bits."""
        assert self._run is not None
        wide = {id(each): each.float() for each in narrow}
        args, kwargs = _pytree.tree_map(lambda each: wide.get(id(each), each), given)
        result = self._run(*args, **kwargs)
        given_back = {
            id(widened): host.resize_(widened.shape).copy_(widened)
            for host in written
            if (widened := wide.get(id(host))) is not None
        }

        def narrowed(tensor: Tensor) -> Tensor:
            if id(tensor) in given_back:
                return given_back[id(tensor)]
            return tensor.to(narrow[0].dtype) if tensor.dtype is torch.float32 else tensor

        return _pytree.tree_map_only(Tensor, narrowed, result)


def _with_fresh_outputs(operands: Operands, kwargs: dict[str, Any]) -> dict[str, Any]:
    """For `out` arguments that are too small."""
    fresh = {id(host): host.new_empty(0) for _, host in operands.written}
    operands.written = [(tensor, fresh[id(host)]) for tensor, host in operands.written]
    return {name: fresh.get(id(value), value) for name, value in kwargs.items()}


def _is_narrow(value: object) -> bool:
    return isinstance(value, Tensor) and value.dtype in _NARROW


def _as_tensor(number: complex, args: list[Any]) -> Tensor:
    """Torch gives a Python kernel a plain number in place of a tensor that it has made from one."""
    like = next((each for each in args if isinstance(each, Tensor)), number)
    return torch.tensor(number, dtype=torch.result_type(like, number), device="cpu")


@contextlib.contextmanager
def _draws_from(generator: torch.Generator) -> Iterator[None]:
    """The numbers depend on its seed and offset alone, and the host's generator stays as it is."""
    if generator.device.type != "cuda":
        raise RuntimeError("Expected a 'cuda' device type for generator but found 'cpu'")
    with _drawing:
        saved, offset = torch.default_generator.get_state(), generator.get_offset()
        seed = _core.derive_seed(generator.initial_seed(), offset) >> 1
        before = torch.default_generator.manual_seed(seed).get_state()
        try:
            yield
        finally:
            after = torch.default_generator.get_state()
            torch.default_generator.set_state(saved)
            if not after.equal(before):  # attention with no dropout draws nothing
                generator.set_offset(offset + 4)  # as any small kernel moves it
                generators.note_gpu_draw(generator, after)


def _launch_across(operands: Operands, origin: streams.Origin, syncs: bool) -> None:
    """Work that uses several GPUs joins the current stream of each."""
    device, own = runtime.device(), origin[1]
    others = {streams.current(index) for index in operands.devices if index != HOST} - {own}
    for stream in others:
        device.mark(own, device.mark(stream))
    streams.launch(operands, origin, True, syncs)
    for stream in others:
        device.mark(stream, device.mark(own))
