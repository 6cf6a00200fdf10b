"""The processes of one check. None of them serves another check."""

import contextlib
import dataclasses
import threading
from collections.abc import Iterator, Sequence
from typing import Any

from ranksim import _core
from ranksim._launch import functions, hash_seeds
from ranksim._launch.functions import Crew
from ranksim._options import Options
from ranksim._rank.jobs import Job


class Processes:
    """Crews of ranks, and a process apart from them for the reference. Threads may share them."""

    def __init__(
        self, sizes: Sequence[int], seeds: Sequence[int], options: Options, prints: bool = False
    ) -> None:
        """If it prints, only the ranks' first run does."""
        options = dataclasses.replace(options, strict=False)  # which is for the judgement
        self._printing = [Crew(max(sizes), seeds, options, prints=True)] if prints else []
        self._reference = Crew(1, seeds, options, prints=False)
        self._crews = [Crew(size, seeds, options, prints=False) for size in sorted(sizes)]
        self._busy: set[Crew] = set()
        self._freed = threading.Condition()
        self.forks_for_each_run = False

    def start_ranks(self) -> None:
        """Ahead of their first run."""
        for crew in self._crews:
            crew.start()

    def run(self, jobs: list[Job], is_reference: bool, seed: int, **plan: Any) -> _core.Trial:
        if self._printing and not is_reference:
            with self._printing.pop() as crew:
                return crew.run(jobs, seed, **plan)
        fitting = [self._reference] if is_reference else self._crews
        with self._one_of([crew for crew in fitting if crew.size >= len(jobs)]) as crew:
            return crew.run(jobs, seed, **plan)

    @contextlib.contextmanager
    def _one_of(self, crews: list[Crew]) -> Iterator[Crew]:
        with self._freed:
            self._freed.wait_for(lambda: not self._busy.issuperset(crews))
            crew = next(each for each in crews if each not in self._busy)
            self._busy.add(crew)
        try:
            yield crew
        finally:
            if self.forks_for_each_run or crew.cancelled.is_set():
                crew.dismiss()
            with self._freed:
                self._busy.remove(crew)
                self._freed.notify_all()

    def close(self) -> None:
        functions.dismiss([self._reference, *self._crews])

    def end(self) -> None:
        """For good, so that other threads' runs end too."""
        for crew in (self._reference, *self._crews):
            crew.cancelled.set()
        self.close()


class Hosts:
    def __init__(self, rank_counts: Sequence[int], options: Options, libraries: list[str]) -> None:
        self._options, self._libraries = options, libraries
        self.hash_seeds = hash_seeds.derived(0, 2)
        self._further_seeds: set[int] = set()
        # A crew keeps one core busy, and each of its processes costs as much as several cases.
        sizes = rank_counts[-1], rank_counts[-2:][0]
        self.warm = Processes(sizes, self.hash_seeds, options)

    def __enter__(self) -> "Hosts":
        functions.prepare(self.hash_seeds, self._libraries)
        return self

    def __exit__(self, *_: object) -> None:
        self.warm.end()
        functions.forker().retire(self._further_seeds)

    def preload(self, libraries: list[str]) -> None:
        if libraries:
            self.warm.close()
            self._libraries = [*self._libraries, *libraries]
            functions.prepare(self.hash_seeds, self._libraries)

    def seeds_for(self, wanted: Sequence[int]) -> Sequence[int]:
        """These, made ready, or else the usual ones."""
        if further := set(wanted) - {*self.hash_seeds, *self._further_seeds}:
            functions.prepare(further, self._libraries)
            self._further_seeds |= further
        return wanted or self.hash_seeds

    @contextlib.contextmanager
    def fresh(self, ranks: int, seeds: Sequence[int], prints: bool = False) -> Iterator[Processes]:
        processes = Processes([ranks], self.seeds_for(seeds), self._options, prints)
        with contextlib.closing(processes):
            yield processes
