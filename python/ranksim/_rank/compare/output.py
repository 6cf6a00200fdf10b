"""Tells of each line that rank 0 prints, logs or writes to a text file."""

import contextlib
import io
import logging
import re
import sys
from collections.abc import Callable, Sequence
from typing import Any

from ranksim import _stacks
from ranksim._rank import events, observations
from ranksim._rank.observe.loaders import Loaders
from ranksim._rank.patching import replace, set_builtin_attribute, when_imported

_MAY_HAVE_NUMBER = re.compile(r"\d|nan|inf", re.IGNORECASE)
_LINE_END = re.compile(r"[\r\n]")
_LONGEST_LINE = 4096


class Output:
    def __init__(self, expected: Sequence[str], skipped: Sequence[str], loaders: Loaders) -> None:
        self._expected, self._skipped = [*map(re.compile, expected)], [*map(re.compile, skipped)]
        self._loaders = loaders
        self._is_logging = False
        self._unfinished: dict[int, tuple[str, _stacks.Stack]] = {}  # by stream
        self.before_line: list[Callable[[], None]] = []

    def start(self) -> None:
        real_write = io.TextIOWrapper.write

        def write(stream: Any, text: str) -> int:
            written = real_write(stream, text)
            self._write(id(stream), text)
            return written

        set_builtin_attribute(io.TextIOWrapper, "write", write)
        replace(logging.Logger, "callHandlers")(self._log)
        when_imported("torch.utils.tensorboard.writer", self._tap_tensorboard)
        events.endings.append(self._finish_all)

    def _write(self, key: int, text: str) -> None:
        if self._is_logging or observations.own_rank() != 0:
            return
        for other in [each for each in self._unfinished if each != key]:
            self._finish(other)
        start, stack = self._unfinished.pop(key, ("", []))
        stack = stack or _stacks.program_stack(sys._getframe())
        *lines, rest = _LINE_END.split(start + text)
        for line in lines:
            self._tell(line, stack)
        if rest:
            self._unfinished[key] = rest[:_LONGEST_LINE], stack

    def _finish(self, key: int) -> None:
        if key in self._unfinished:
            self._tell(*self._unfinished.pop(key))

    def _finish_all(self) -> None:
        for key in list(self._unfinished):
            self._finish(key)

    def _log(self, original: Any, logger: object, record: logging.LogRecord) -> None:
        """Without the time and whatever else a handler adds, and once for all handlers."""
        if self._is_logging or observations.own_rank() != 0:
            return original(logger, record)  # type: ignore[no-any-return]
        with contextlib.suppress(Exception):  # the handlers will complain of it
            self._write(id(self), record.getMessage() + "\n")
        self._is_logging = True
        try:
            original(logger, record)
        finally:
            self._is_logging = False

    def _tap_tensorboard(self) -> None:
        @replace(sys.modules["torch.utils.tensorboard.writer"].SummaryWriter, "add_scalar")
        def add(
            original: Any, writer: object, tag: str, scalar_value: Any, *a: Any, **k: Any
        ) -> None:
            original(writer, tag, scalar_value, *a, **k)
            self._write(id(self), f"{tag} {float(scalar_value)}\n")

    def _tell(self, line: str, stack: _stacks.Stack) -> None:
        if not _MAY_HAVE_NUMBER.search(line) or any(each.search(line) for each in self._skipped):
            return
        for listener in self.before_line:
            listener()
        observations.tell(
            observations.Printed(
                _stacks.text_of(line[:_LONGEST_LINE]),
                any(each.search(line) for each in self._expected),
                self._loaders.batches,
                self._loaders.is_midway(),
                stack,
            )
        )
