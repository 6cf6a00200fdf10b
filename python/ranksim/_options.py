"""The settings that commands and functions share, and their checks."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

from ranksim import _core


@dataclass(frozen=True)
class Options:
    seed: int = 0
    rules: str | None = None
    backend: str = "sim"
    strict: bool = False
    timeout_s: float = 60

    @staticmethod
    def checked(
        seed: object = 0,
        rules: str | None = None,
        backend: str = "sim",
        strict: bool = False,
        timeout: object = 60,
    ) -> "Options":
        """Takes numbers or their text. Raises InputError, which is a ValueError."""
        backend = _core.parse_backend(backend)
        rules = rules and _core.parse_rules(rules)
        if backend != "sim" and rules not in (None, backend):
            raise _core.InputError(
                "on a real back end, the rules are that back end's; leave them out"
            )
        return Options(
            seed=_core.parse_count("--seed", str(seed), 0, 2**64 - 1),
            rules=rules if backend == "sim" else backend,
            backend=backend,
            strict=bool(strict),
            timeout_s=_core.parse_seconds("--timeout", str(timeout)),
        )


@contextlib.contextmanager
def as_keywords() -> Iterator[None]:
    """Errors name a function's keyword, in place of the flag."""
    try:
        yield
    except _core.InputError as error:
        raise _core.InputError(str(error).removeprefix("--")) from None


def rank_range(ranks: object) -> tuple[int, int]:
    """From 4, "2-8", (2, 8) or range(2, 9)."""
    if isinstance(ranks, range) and ranks.step == 1:
        ranks = (ranks.start, ranks.stop - 1)
    if isinstance(ranks, tuple | list | range) and len(ranks) not in (1, 2):
        raise _core.InputError(f"ranks takes a count or (fewest, most), not {ranks!r}")
    text = "-".join(map(str, ranks)) if isinstance(ranks, tuple | list) else str(ranks)
    fewest, most = _core.parse_rank_range(text)
    if fewest > most:
        raise _core.InputError(f"the rank counts {text} are the wrong way round")
    _core.check_process_ranks(most)
    return fewest, most
