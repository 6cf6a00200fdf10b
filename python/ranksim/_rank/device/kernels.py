"""Gives each CUDA operator the CPU's kernel, run on the same memory."""

import contextlib
import functools
import threading
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree

from ranksim import _core
from ranksim._rank import session
from ranksim._rank.device import operators, runtime, streams
from ranksim._rank.device.operands import HOST, Operands, make_copies
from ranksim._rank.patching import replace

# Like the views, these launch nothing.
_LEFT_ALONE = frozenset(
    "aten::" + name
    for name in (
        *("_efficientzerotensor", "_fused_sdp_choice", "_resize_output_", "empty", "empty_strided"),
        *("is_pinned", "is_set_to", "record_stream", "resize_", "set_"),
    )
)

# These serve every device with one function, which picks a kernel by the device.
_HIDDEN_LAUNCHES = tuple(
    "aten::" + name for name in ("convolution", "convolution_backward", "copy_")
)

# By name, the arguments that may be on another device, and which the host then has to wait for.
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

_NARROW = (torch.float16, torch.bfloat16)
_drawing = threading.RLock()


def _name_of(index: int) -> str:
    return "cpu" if index == HOST else f"cuda:{index}"


@contextlib.contextmanager
def _draws_from(generator: torch.Generator | None, device: int) -> Iterator[None]:
    """The numbers depend on the GPU's seed and offset alone, and the host's generator stays as it is."""
    generator = generator or torch.cuda.default_generators[device]
    if generator.device.type != "cuda":
        raise RuntimeError("Expected a 'cuda' device type for generator but found 'cpu'")
    with _drawing:
        saved, offset = torch.default_generator.get_state(), generator.get_offset()
        generator.set_offset(offset + 4)
        torch.default_generator.manual_seed(_core.derive_seed(generator.initial_seed(), offset) >> 1)
        try:
            yield
        finally:
            torch.default_generator.set_state(saved)


def _in_float32(run: Callable[..., Any], args: Any, kwargs: Any, written: list[Tensor]) -> Any:
    """For a kernel that only the GPU has in 16 bits."""
    narrow = [t for t in _pytree.tree_leaves((args, kwargs)) if getattr(t, "dtype", 0) in _NARROW]
    wide = {id(each): each.float() for each in narrow}
    args, kwargs = _pytree.tree_map(lambda each: wide.get(id(each), each), (args, kwargs))
    result = run(*args, **kwargs)
    back = {id(wide[id(t)]): t.resize_as_(wide[id(t)].to(t)).copy_(wide[id(t)]) for t in written if id(t) in wide}

    def narrowed(each: Tensor) -> Tensor:
        if id(each) in back:
            return back[id(each)]
        return each.to(narrow[0].dtype) if each.dtype is torch.float32 else each

    return _pytree.tree_map_only(Tensor, narrowed, result)


class _Kernel:
    def __init__(self, name: str) -> None:
        """`name` is as "aten::add.Tensor"."""
        space, _, rest = name.partition("::")
        self.name, _, overload = rest.partition(".")
        self.op = getattr(getattr(getattr(torch.ops, space), self.name), overload or "default")
        arguments = self.op._schema.arguments
        self.names = [each.name for each in arguments]
        self.writes = [bool(each.alias_info and each.alias_info.is_write) for each in arguments]
        self.written_names = {each.name for each in arguments if each.is_out}
        self.from_anywhere = _FROM_ANYWHERE.get(self.name.rstrip("_"), ())
        self.draws = torch.Tag.nondeterministic_seeded in self.op.tags
        told = {torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output}
        self.syncs = not told.isdisjoint(self.op.tags) and not self.from_anywhere
        self.tensor_places = [
            place
            for place, each in enumerate(arguments)
            if isinstance(each.type, torch.TensorType)
            and not torch._C._should_allow_numbers_as_tensors(self.name)
        ]
        self.run = operators.host_form_of(self.op)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with torch._C.DisableTorchFunction():
            if self.run is None:
                session.refuse(f"the operator {self.op}, which has no kernel for the CPU")
            operands = Operands()
            lower = operands.lower
            host_args = [*map(lower, args, self.writes)]
            host_kwargs = kwargs and {k: lower(v, k in self.written_names) for k, v in kwargs.items()}
            if len(operands.devices) == 1 and not self.from_anywhere and HOST not in operands.devices:
                (device,), syncs = operands.devices, self.syncs
            elif self.name.startswith("_foreach_") and not self.from_anywhere:
                return self.op.redispatch(torch._C.DispatchKeySet(torch._C.DispatchKey.CPU), *args, **kwargs)
            else:
                device, syncs = self._placement(operands, args, kwargs)
            if syncs and kwargs.get("output_size") is not None:
                syncs = False
            return self._launch(operands, host_args, host_kwargs, device, syncs)

    def _placement(self, operands: Operands, args: Any, kwargs: Any) -> tuple[int, bool]:
        """The device that it runs on, and whether the host waits for that."""
        gpus = [index for index in operands.devices if index != HOST]
        if streams.thread.is_unseen:
            return gpus[0], False
        if self.name == "copy_":
            is_direct = args[0].is_cuda or args[0].is_pinned()
            return gpus[-1], HOST in operands.devices and not (args[2:3] == (True,) and is_direct)
        own, syncs = Operands(), self.syncs
        for name, value, writes in zip(self.names, args, self.writes, strict=False):
            if name not in self.from_anywhere:
                own.lower(value, writes)
        for name, value in kwargs.items():
            own.lower(value, name in self.written_names)
        device, *others = own.devices or gpus
        if "indices" in self.from_anywhere:
            indices = [each for each in args[1] if each is not None]
            others += [each.get_device() for each in indices if each.is_cuda and each.get_device() != device]
            syncs = any(not each.is_cuda or each.dtype in (torch.bool, torch.uint8) for each in indices)
        if others:
            raise RuntimeError(
                "Expected all tensors to be on the same device, but found at least two devices, "
                f"{_name_of(device)} and {_name_of(others[0])}! (in {self.name})"
            )
        return (gpus[0], True) if device == HOST else (device, syncs)

    def _launch(self, operands: Operands, args: Any, kwargs: Any, device: int, syncs: bool) -> Any:
        is_seen = not streams.thread.is_unseen
        origin = self.name, streams.current(device), streams.own_line()
        if is_seen and len(operands.devices) == 1:
            streams.launch(operands.uses, origin, True, syncs)
        elif is_seen:
            _launch_across(operands, origin, syncs)
        for place in self.tensor_places:
            if place < len(args) and isinstance(args[place], int | float | complex):
                args[place] = _as_tensor(args[place], args)
        result = self._drawn(operands, args, kwargs, device) if self.draws else self._computed(operands, args, kwargs)
        for tensor, host in operands.written:
            if tensor.shape != host.shape:
                with streams.unseen() if not is_seen else contextlib.nullcontext():
                    tensor.resize_(host.shape).copy_(host.clone(), non_blocking=True)
        copies: list[Any] = []
        result = operands.lift(result, device, copies)
        if copies and is_seen:
            streams.launch(operands.uses, origin)
        make_copies(copies)
        return result

    def _drawn(self, operands: Operands, args: Any, kwargs: Any, device: int) -> Any:
        generator = kwargs.get("generator")
        if "generator" in self.names[: len(args)]:
            place = self.names.index("generator")
            generator, args[place] = args[place], None
        with _draws_from(generator, device):
            return self._computed(operands, args, {**kwargs, "generator": None} if generator and "generator" in kwargs else kwargs)

    def _computed(self, operands: Operands, args: Any, kwargs: Any) -> Any:
        assert self.run is not None
        try:
            return self.run(*args, **kwargs)
        except RuntimeError as error:
            if operands.written and "not resizable" in str(error):
                return self.run(*args, **operands.with_fresh_outputs(kwargs, self.written_names))
            if not any(getattr(t, "dtype", 0) in _NARROW for t in _pytree.tree_leaves((args, kwargs))):
                raise
            if "not implemented for" not in str(error):
                raise
        return _in_float32(self.run, args, kwargs, [host for _, host in operands.written])


def _as_tensor(number: complex, args: Any) -> Tensor:
    """Torch gives a Python kernel a plain number for a tensor that it had made from one."""
    like = next((each for each in args if isinstance(each, Tensor)), number)
    return torch.tensor(number, dtype=torch.result_type(like, number), device="cpu")


def _launch_across(operands: Operands, origin: streams.Origin, syncs: bool) -> None:
    """Work that uses several GPUs joins the current stream of each."""
    device = runtime.device()
    others = {streams.current(index) for index in operands.devices if index != HOST} - {origin[1]}
    for stream in others:
        device.mark(origin[1], device.mark(stream))
    mark = streams.launch(operands.uses, origin, True, syncs)
    for stream in others:
        device.mark(stream, mark)


def _is_view(name: str) -> bool:
    operator, _, overload = name.partition(".")
    results = torch._C._get_schema(operator, overload).returns
    return any(each.alias_info and not each.alias_info.is_write for each in results)


def _cover(names: list[str]) -> None:
    kernel_for = functools.cache(_Kernel)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that a kernel is replaced
        for name in names:
            if name.partition(".")[0] not in _LEFT_ALONE and not _is_view(name):
                library = _library_for(name.partition("::")[0])
                library.impl(name, "CUDA", lambda *args, _name=name, **kwargs: kernel_for(_name)(*args, **kwargs))


@functools.cache
def _library_for(space: str) -> Any:
    """It is kept, since its end would take the kernels away."""
    return torch._C._dispatch_library("IMPL", space, "", __file__, 0)


def _on_cuda() -> list[str]:
    return list(torch._C._dispatch_get_registrations_for_dispatch_key("CUDA"))


def _is_compiled_twice(name: str) -> bool:
    """An extension's operator with kernels of its own for both devices, as torchvision's have."""
    lines = torch._C._dispatch_dump(name).splitlines()
    kernels = [line for line in lines if line.startswith(("CPU:", "CUDA:"))]
    return len(kernels) == 2 and all("unboxed" in line for line in kernels)


def _load_library(original: Any, *args: Any) -> None:
    before = set(_on_cuda())
    original(*args)
    _cover([name for name in _on_cuda() if name not in before and _is_compiled_twice(name)])


def install() -> None:
    names = [
        name
        for name in _on_cuda()
        if name.startswith("aten::") or (not name.startswith("c10d::") and _is_compiled_twice(name))
    ]
    _cover([*dict.fromkeys([*names, *_HIDDEN_LAUNCHES])])
    replace(type(torch.ops), "load_library")(_load_library)


def turn_off_gpu_libraries() -> None:
    """cuDNN and the fused attention kernels, for good. Torch has plain forms of what they do."""
    torch._C._set_cudnn_enabled(False)
    replace(torch._C, "_set_cudnn_enabled")(lambda *_: None)
    type(torch.backends.cudnn).enabled = True
    for kind in ("flash", "mem_efficient", "cudnn"):
        getattr(torch._C, f"_set_sdp_use_{kind}")(False)
    for kind in ("flash", "mem_efficient", "cudnn", "math"):
        replace(torch._C, f"_set_sdp_use_{kind}")(lambda *_: None)
