"""Which scripts a case file may choose by itself. Cases are passed round, so they are only data."""

import os
import sys
from pathlib import Path

from ranksim._protocol import Form, Script
from ranksim._script import runner

_MARKS_OF_A_PROJECT = (".git", "pyproject.toml")
_MARKS_OF_AN_ENVIRONMENT = ("pyvenv.cfg", "conda-meta")
_PARTS_OF_AN_ENVIRONMENT = ("bin", "include", "lib", "lib64", "libexec", "pkgs", "share")
_FOLDERS_OF_PACKAGES = ("site-packages", "dist-packages", "node_modules", ".eggs")
_FOLDERS_OF_THE_SYSTEM = (
    "/usr/bin",
    "/usr/lib",
    "/usr/share",
    "/usr/local/bin",
    "/usr/local/lib",
    "/dev",
    "/proc",
)


def _holds(folder: Path, *names: str) -> bool:
    return any(os.path.exists(folder / name) for name in names)


def _project() -> Path:
    here = Path.cwd()
    return next(
        (each for each in (here, *here.parents) if _holds(each, *_MARKS_OF_A_PROJECT)), here
    )


def _is_installed(file: Path, project: Path) -> bool:
    pythons = {Path(each).resolve() for each in (sys.prefix, sys.base_prefix)}

    def is_environment(folder: Path) -> bool:
        return folder in pythons or _holds(folder, *_MARKS_OF_AN_ENVIRONMENT)

    def holds_installed(folder: Path) -> bool:
        return (
            folder.name in _FOLDERS_OF_PACKAGES
            or folder.suffix == ".egg"
            or str(folder) in _FOLDERS_OF_THE_SYSTEM
            or (is_environment(folder) and not project.is_relative_to(folder))
            # The project may itself be an environment's folder, or lie in one.
            or (is_environment(folder.parent) and folder.name in _PARTS_OF_AN_ENVIRONMENT)
            or all(_holds(folder, name) for name in ("os.py", "runpy.py"))  # a standard library
            or _is_listed_by_pip(file, folder)
        )

    return any(map(holds_installed, file.parents))


def _is_listed_by_pip(file: Path, folder: Path) -> bool:
    """As after pip install --target, into a folder of any name."""
    entry = os.fsencode(file.relative_to(folder)) + b","
    records = (each for each in folder.glob("*.dist-info/RECORD") if os.access(each, os.R_OK))
    return any(
        line.startswith(entry) for each in records for line in each.read_bytes().splitlines()
    )


def objection_to(script: Script, case_file: str | None = None) -> str | None:
    """Why a case may not run it unasked, in words that follow its name."""
    if script.form is Form.PROGRAM:
        return "is a program, and no Python script"
    if script.form is Form.MODULE and script.name.partition(".")[0] in sys.stdlib_module_names:
        return "is installed software"
    name = runner.file_of(script)
    if name is None:
        return "is no module of this project"
    file, project = Path(os.path.realpath(name)), _project()
    if _is_installed(file, project):
        return "is installed software"
    if not file.is_relative_to(project):
        return "lies outside this project"
    if file.suffix != ".py" or not file.is_file() or (case_file and file.samefile(case_file)):
        return "is no Python file"
    return None
