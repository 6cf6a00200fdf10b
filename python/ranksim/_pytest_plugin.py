"""The pytest plugin. It imports nothing of ours, so that it costs other tests nothing."""

import os
import sys
from collections.abc import Generator
from typing import Any

import pytest

from ranksim import _defaults

_FLAGS = {
    "cases": ("N", "how many cases each check tries (default 100)"),
    "seed": ("N", "the seed of each check (default 0)"),
    "backend": ("sim|gloo|nccl", "also run each check's cases on a real library"),
}


def pytest_addoption(parser: Any) -> None:
    group = parser.getgroup("ranksim")
    for name, (placeholder, purpose) in _FLAGS.items():
        group.addoption(f"--ranksim-{name}", metavar=placeholder, help=purpose)


def pytest_configure(config: Any) -> None:
    given = {name: config.getoption(f"ranksim_{name}") for name in _FLAGS}
    _defaults.values.update({name: text for name, text in given.items() if text is not None})
    _defaults.values["out"] = str(config.rootpath / ".ranksim")
    _defaults.progress_descriptor = os.dup(2)
    if any(text is not None for text in given.values()):
        from ranksim import _options

        try:
            _options.from_keywords(given)
        except ValueError as error:
            raise pytest.UsageError(f"--ranksim-{error}") from None


def pytest_unconfigure() -> None:
    _defaults.values.clear()
    if _defaults.progress_descriptor != 2:
        os.close(_defaults.progress_descriptor)
    _defaults.progress_descriptor = 2


@pytest.hookimpl(hookwrapper=True)  # type: ignore[untyped-decorator, unused-ignore]
def pytest_runtest_makereport(call: Any) -> Generator[None, Any, None]:
    """A traceback would show only the line that called the check."""
    result = (yield).get_result()
    if _defaults.remarks:  # on the report, which xdist carries over
        result.ranksim_remarks = list(_defaults.remarks)
        _defaults.remarks.clear()
    ours = sys.modules.get("ranksim._report")
    if (
        ours
        and call.excinfo
        and result.failed
        and call.excinfo.errisinstance((ours.Failure, ours.Undecided))
    ):
        result.longrepr = str(call.excinfo.value)


def pytest_terminal_summary(terminalreporter: Any) -> None:
    """Nobody reads the report of a check that passed."""
    reports = [each for group in terminalreporter.stats.values() for each in group]
    remarked = [each for each in reports if hasattr(each, "ranksim_remarks")]
    if remarked:
        terminalreporter.section("ranksim: clean, with remarks", yellow=True)
    for report in remarked:
        terminalreporter.line("\n".join((report.nodeid, *report.ranksim_remarks, "")))
