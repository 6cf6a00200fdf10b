"""The settings that commands and functions share, and their checks."""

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


def rank_range(ranks: object) -> tuple[int, int]:
    """From 4, "2-8", (2, 8) or range(2, 9)."""
    if isinstance(ranks, range) and ranks.step == 1:
        ranks = (ranks.start, ranks.stop - 1)
    text = "-".join(map(str, ranks)) if isinstance(ranks, tuple | list) else str(ranks)
    fewest, most = _core.parse_rank_range(text)
    if fewest > most:
        raise _core.InputError(f"the rank counts {text} are the wrong way round")
    _core.check_process_ranks(most)
    return fewest, most
