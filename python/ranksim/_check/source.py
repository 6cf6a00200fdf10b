"""Writes values and the user's functions as Python source. Text only ever enters it through repr."""

import ast
import builtins
import dis
import inspect
import linecache
import math
import sys
import textwrap
import types
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from ranksim import _stacks
from ranksim._check.columns import is_instance

_MOST_ELEMENTS = 20_000


class Unwritable(Exception):
    """The text says what cannot be written, and why."""


def _global_names(code: types.CodeType) -> Iterator[str]:
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            yield instruction.argval
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _global_names(constant)


def _is_own(value: Any) -> bool:
    """Whether its source belongs in the script: it is a test's, or cannot be imported by name."""
    module = sys.modules.get(value.__module__)
    file = getattr(module, "__file__", None)
    if file is not None and _stacks.owner_of(file) is not _stacks.Owner.USER:
        return getattr(value, "__name__", "") == "<lambda>" or "<locals>" in getattr(
            value, "__qualname__", ""
        )
    return value.__module__ not in sys.builtin_module_names


class Writer:
    def __init__(self) -> None:
        self.imports = {"import torch", "import torch.distributed as dist"}
        self.definitions: list[str] = []
        self._bound: dict[str, object] = {"torch": torch, "dist": torch.distributed}
        self._elements = 0

    def bind(self, name: str, value: Any) -> None:
        """Makes the script give a name this value."""
        if name in self._bound:
            if self._bound[name] is not value:
                raise Unwritable(f"the name {name} stands for two different things")
            return
        self._bound[name] = value
        if isinstance(value, types.ModuleType):
            self._import_module(name, value)
        elif (expression := self.expression(value)) != name:
            self.definitions.append(f"{name} = {expression}")

    def reserve(self, name: str) -> None:
        """For a name that the rest of the script defines."""
        if name in self._bound:
            raise Unwritable(f"the code uses the name {name}, which the script needs")
        self._bound[name] = object()

    def _import_module(self, name: str, module: types.ModuleType) -> None:
        if module.__name__.partition(".")[0] in ("ranksim", "pytest"):
            raise Unwritable(f"the code uses {module.__name__}")
        self.imports.add(f"import {module.__name__}" + f" as {name}" * (name != module.__name__))

    def expression(self, value: Any) -> str:
        self._elements += 1
        if self._elements > _MOST_ELEMENTS:
            raise Unwritable("its data is too large")
        kind = type(value)
        if kind is float and not math.isfinite(value):
            return f"float({str(value)!r})"
        if value is None or kind in (bool, int, float, str, bytes, range, torch.dtype):
            return repr(value)
        if kind in (list, tuple, set):
            items = ", ".join(
                map(self.expression, sorted(value, key=repr) if kind is set else value)
            )
            if kind is tuple:
                return f"({items}{',' * (len(value) == 1)})"
            return f"[{items}]" if kind is list else f"set([{items}])"
        if kind is dict:
            return (
                "{"
                + ", ".join(f"{self.expression(k)}: {self.expression(v)}" for k, v in value.items())
                + "}"
            )
        if isinstance(value, torch.Tensor | np.ndarray | np.generic):
            return self._array(value)
        if is_instance(value, "pandas", "DataFrame"):
            columns = {name: series.to_numpy() for name, series in value.items()}
            arguments = map(self.expression, (columns, value.index.tolist()))
            return f"{self.expression(kind)}({', '.join(arguments)})"
        if kind is torch.utils.data.TensorDataset:
            return f"torch.utils.data.TensorDataset(*{self.expression(value.tensors)})"
        if kind.__name__ == "partial" and kind.__module__ == "functools":
            named = [f"**{self.expression(value.keywords)}"] if value.keywords else []
            return f"{self.expression(kind)}({', '.join([*map(self.expression, (value.func, *value.args)), *named])})"
        if isinstance(value, type | types.FunctionType | types.BuiltinFunctionType):
            return (
                self._own_code(value)
                if _is_own(value) and kind is not types.BuiltinFunctionType
                else self._imported(value)
            )
        raise Unwritable(f"it uses an object of the class {kind.__name__}")

    def _array(self, value: Any) -> str:
        items = self.expression(value.tolist())
        reshape = f".reshape({tuple(value.shape)})" if 0 in value.shape and value.ndim > 1 else ""
        if isinstance(value, torch.Tensor):
            return f"torch.tensor({items}, dtype={value.dtype}){reshape}"
        self.bind("np", np)
        return f"np.array({items}, dtype={str(value.dtype)!r}){reshape}" + "[()]" * isinstance(
            value, np.generic
        )

    def _imported(self, value: Any) -> str:
        name = str(value.__name__)
        if getattr(builtins, name, None) is value:
            return name
        parts = (value.__module__ or "").split(".")
        for length in range(1, len(parts) + 1):  # the shortest path is the public one
            module = ".".join(parts[:length])
            if vars(sys.modules.get(module, builtins)).get(name) is value and parts[0] not in (
                "ranksim",
                "pytest",
                "_pytest",
            ):
                if self._bound.setdefault(name, value) is not value:
                    raise Unwritable(f"the name {name} stands for two different things")
                self.imports.add(f"from {module} import {name}")
                return name
        raise Unwritable(f"{name} cannot be imported by its name")

    def _own_code(self, value: Any) -> str:
        name = str(value.__name__)
        if name == "<lambda>":
            source = _lambda_source(value)
        elif self._bound.get(f"def {name}") is value:
            return name
        elif self._bound.setdefault(name, value) is not value:
            raise Unwritable(f"the name {name} stands for two different things")
        else:
            self._bound[f"def {name}"] = value
            source = _source_of(value)
        scope = _scope_of(value)
        for used in dict.fromkeys(_global_names(compile(source, "", "exec", dont_inherit=True))):
            if used in scope and not used.startswith("__"):
                self.bind(used, scope[used])
            elif (
                not hasattr(builtins, used)
                and not used.startswith("__")
                and not hasattr(value, used)
            ):
                raise Unwritable(f"{name} uses {used}, whose value is not known")
        if name == "<lambda>":
            return source
        self.definitions.append(source)
        return name


def _scope_of(value: Any) -> dict[str, Any]:
    """The names that a function, or the methods of a class, can see."""
    members = [*vars(value).values(), *value.__bases__] if isinstance(value, type) else [value]
    scope = dict(vars(sys.modules[value.__module__])) if value.__module__ in sys.modules else {}
    for member in members:
        function = inspect.unwrap(getattr(member, "__func__", getattr(member, "fget", member)))
        if isinstance(member, type):
            scope.setdefault(member.__name__, member)
        elif isinstance(function, types.FunctionType):
            if function.__module__ == value.__module__:
                scope.update(function.__globals__)
            cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
            scope.update({name: cell.cell_contents for name, cell in cells})
    return scope


def _source_of(value: Any) -> str:
    try:
        source = textwrap.dedent(inspect.getsource(value))
        compile(source, "", "exec", dont_inherit=True)
    except (OSError, TypeError, SyntaxError):
        raise Unwritable(f"the source of {value.__name__} is not at hand") from None
    return source.rstrip()


def _lambda_source(function: Any) -> str:
    code = function.__code__
    try:
        tree = ast.parse("".join(linecache.getlines(code.co_filename)))
    except SyntaxError:
        tree = ast.parse("")

    def is_it(node: ast.Lambda) -> bool:
        """Several may begin on one line."""
        compiled = next(
            c
            for c in compile(ast.unparse(node), "", "eval").co_consts
            if isinstance(c, types.CodeType)
        )
        return _outline(compiled) == _outline(code)

    nodes = [
        n for n in ast.walk(tree) if isinstance(n, ast.Lambda) and n.lineno == code.co_firstlineno
    ]
    nodes = nodes if len(nodes) == 1 else [node for node in nodes if is_it(node)]
    if len({ast.dump(node) for node in nodes}) != 1:
        raise Unwritable("the source of its lambda is not at hand")
    if function.__defaults__:
        raise Unwritable("its lambda has default arguments")
    return ast.unparse(nodes[0])


def _outline(code: types.CodeType) -> tuple[set[str], list[object]]:
    constants = [each for each in code.co_consts if not isinstance(each, types.CodeType)]
    return {*code.co_names, *code.co_freevars}, constants
