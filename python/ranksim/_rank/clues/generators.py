"""Seeds a rank's random generators, and reads their states."""

import ctypes
import functools
import hashlib
import pickle
import random
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ranksim import _core, _stacks

_WORDS = 624  # in the state of a Mersenne Twister
_MOST_BLOCKS = 2000  # that are replayed to count a generator's draws

# As it loads. If that counted, each rank that imports scikit-learn late would have to load it itself.
_DRAWS_FOR_DOCSTRINGS = "scipy.stats."


@dataclass
class _Seeds:
    given: dict[str, object]  # by module; these generators do not remember their seeds

    # For NumPy's generators that are made without one. There is none until this process is a rank.
    seed: int | None = None
    draws: int = 0
    drawn_on_gpus: int = 0  # a digest, since their offsets do not show how much

    def bits(self, count: int) -> int:
        if _stacks.loading_module(sys._getframe()).startswith(_DRAWS_FOR_DOCSTRINGS):
            return 0
        self.draws += 1
        seed = None if self.seed is None else _core.derive_seed(self.seed, self.draws)
        return random.Random(seed).getrandbits(count)


_seeds = _Seeds({})


def seed_all(seed: int) -> None:
    """Leaves each generator in a state of its own, as a fresh process would have."""
    torch.default_generator.manual_seed(_core.derive_seed(seed, 0) >> 1)
    np.random.seed(_core.derive_seed(seed, 1) >> 32)
    random.seed(_core.derive_seed(seed, 2))
    _seeds.seed, _seeds.draws = _core.derive_seed(seed, 3), 0
    _seeds.given.clear()
    seed_gpus()


def seed_gpus() -> None:
    """Torch makes their generators when a GPU is first used."""
    for index, generator in enumerate(torch.cuda.default_generators if _seeds.seed else ()):
        generator.manual_seed(_core.derive_seed(_seeds.seed or 0, 2**32 + index) >> 1)


def note_gpu_draw(generator: torch.Generator, state: torch.Tensor) -> None:
    """The state is that of the host's generator, which has drawn in this one's place."""
    if any(generator is each for each in torch.cuda.default_generators):
        _seeds.drawn_on_gpus = digest((_seeds.drawn_on_gpus, state.numpy().tobytes()))


def fingerprint() -> tuple[Any, ...]:
    """Changes when a global generator is drawn from."""
    torch_state = torch.default_generator.get_state().numpy().tobytes()
    return torch_state, _numpy_state(), random.getstate(), _seeds.draws, _seeds.drawn_on_gpus


def drawn_outside_torch(before: tuple[Any, ...], after: tuple[Any, ...]) -> list[object]:
    """Between two fingerprints: the states of NumPy's and Python's generators, if they have moved.
    One that has only been seeded stands at the end of its words."""
    places = int.from_bytes(after[1][-4:], "little"), after[2][1][-1]
    return [after[i] for i, at in enumerate(places, 1) if after[i] != before[i] and at != _WORDS]


def _numpy_state() -> bytes:
    bits = np.random.get_bit_generator()
    if type(bits) is not np.random.MT19937:
        return pickle.dumps(bits.state)
    # Its words and its place among them. Asking for its state takes a hundred times as long.
    return ctypes.string_at(bits.ctypes.state_address, 4 * _WORDS + 4)


def install() -> None:
    vars(np.random.bit_generator)["randbits"] = _seeds.bits
    vars(random)["seed"] = _remembering("random", random.seed)
    vars(np.random)["seed"] = _remembering("NumPy", np.random.seed)


def _remembering(name: str, seed: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(seed)
    def remember(*args: Any, **kwargs: Any) -> None:
        seed(*args, **kwargs)
        _seeds.given[name] = next(iter([*args, *kwargs.values()]), None)

    return remember


def digest(state: object) -> int:
    return int.from_bytes(hashlib.blake2b(pickle.dumps(state), digest_size=8).digest(), "big")


def _torch_words(generator: torch.Generator) -> tuple[bytes, int]:
    """The twister's words, and how many of them have been used."""
    state = generator.get_state().numpy().tobytes()
    return state[24 : 24 + 8 * _WORDS], int.from_bytes(state[16:24], "little")


def _count_draws(generator: torch.Generator) -> int | None:
    words, used = _torch_words(generator)
    replay = torch.Generator().manual_seed(generator.initial_seed())
    block = torch.empty(_WORDS, dtype=torch.int32, device="cpu")
    for blocks in range(_MOST_BLOCKS):
        if _torch_words(replay)[0] == words:
            return max(blocks - 1, 0) * _WORDS + used
        block.random_(generator=replay)
    return None


def state_of(generator: object) -> tuple[int, int, str]:
    """Two numbers that are equal for equal states, and the state in words."""
    if isinstance(generator, torch._C.Generator):
        seed = generator.initial_seed()
        state = digest(generator.get_state().numpy().tobytes())
        return seed, state, f"seed {seed}, {_describe_torch(generator)}"
    if generator is np.random or isinstance(generator, np.random.RandomState):
        state = digest(generator.get_state())
    elif isinstance(generator, np.random.Generator):
        state = digest(generator.bit_generator.state)
    elif generator is random or isinstance(generator, random.Random):
        state = digest(generator.getstate())
    else:
        raise TypeError(f"expected a generator of torch, NumPy or random, not {generator!r}")
    return 0, state, f"state {state >> 32:08x}"


def _describe_torch(generator: torch.Generator) -> str:
    with torch._C.DisableTorchFunction():
        is_host = generator.device.type == "cpu"
        draws = _count_draws(generator) if is_host else generator.get_offset()
        if draws is None:
            return f"state {digest(generator.get_state().numpy().tobytes()) >> 32:08x}"
    return f"offset {draws}"


def describe_all() -> list[tuple[str, str, str]]:
    """The name, seed and state of each global generator."""
    default = torch.default_generator
    described = [("torch", str(default.initial_seed()), _describe_torch(default))]
    if torch.cuda.is_initialized() and not torch.cuda._is_in_bad_fork():
        own = torch.cuda.default_generators[torch.cuda.current_device()]
        described.append(("torch.cuda", str(own.initial_seed()), _describe_torch(own)))
    for name, module in (("NumPy", np.random), ("random", random)):
        if _seeds.given.get(name) is not None:
            described.append((name, repr(_seeds.given[name])[:40], state_of(module)[2]))
    return described
