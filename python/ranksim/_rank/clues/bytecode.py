"""What a function's bytecode says about its variables at one of its calls."""

import dis
import functools
import inspect
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import CodeType

RESULT = "<result>"  # stands for whatever the call returns

_FILING_METHODS = frozenset({"append", "setattr", "setdefault", "update"})
_LOADS = ("LOAD_FAST", "LOAD_NAME", "LOAD_DEREF", "LOAD_GLOBAL")
_STORES = ("STORE_FAST", "STORE_NAME", "STORE_DEREF", "STORE_GLOBAL")
_ENDINGS = ("STORE_", "POP_TOP", "POP_JUMP", "RETURN_", "MAP_ADD", "FOR_ITER", "JUMP")

# In instructions: a loop that waits is short, and shorter still if it does not sleep.
_LONGEST_SLEEPING_LOOP, _LONGEST_SPINNING_LOOP = 120, 50


@dataclass
class _Statement:
    start: int
    end: int = 0
    loaded: list[str] = field(default_factory=list)
    stored: str | None = None
    files_something: bool = False
    loop_end: int | None = None  # if it is the head of a for loop
    model: tuple[str, ...] = ()  # ("self", "net"), if it has `self.net.parameters`


@dataclass(frozen=True)
class CallContext:
    parameters: frozenset[str]

    # The variables that can bear on the call. A loop that has finished leaves its variable behind,
    # and that one cannot. With each, the variables whose values are filed under it afterwards.
    filed_under: dict[str, frozenset[str]]

    in_call: tuple[str, ...]  # the variables of the call's own statement
    partners: dict[str, tuple[str, ...]]  # in `for name, value in ...`, each has the other
    models: dict[str, tuple[str, ...]]  # in `for p in self.net.parameters()`, the path to the net
    global_names: tuple[str, ...]


def _steps(code: CodeType) -> list[tuple[int, str, object]]:
    """Offsets, operations and arguments, with instructions that do two things taken apart."""
    steps: list[tuple[int, str, object]] = []
    for each in dis.get_instructions(code):
        if "FAST" in each.opname and isinstance(each.argval, tuple):
            first = "STORE_FAST" if each.opname.startswith("STORE") else "LOAD_FAST"
            second = "STORE_FAST" if each.opname.endswith("STORE_FAST") else "LOAD_FAST"
            steps += [(each.offset, first, each.argval[0]), (each.offset, second, each.argval[1])]
        else:
            steps.append((each.offset, each.opname, each.argval))
    return steps


@functools.cache
def _statements(code: CodeType) -> list[_Statement]:
    statements = [_Statement(0)]
    path: tuple[str, ...] = ()  # a variable and the attributes that have just been taken from it
    for offset, operation, argument in _steps(code):
        current = statements[-1]
        if operation.startswith(_LOADS):
            current.loaded.append(str(argument))
            path = (str(argument),)
        elif path and operation in ("LOAD_ATTR", "LOAD_METHOD"):
            current.model = path if argument == "parameters" else current.model
            path = (*path, str(argument))
        elif operation != "EXTENDED_ARG":
            path = ()
        if operation in ("STORE_SUBSCR", "MAP_ADD") or (
            operation.startswith("LOAD_") and str(argument) in _FILING_METHODS
        ):
            current.files_something = True
        if operation in _STORES:
            current.stored = str(argument)
        if operation == "FOR_ITER" and isinstance(argument, int):
            current.loop_end = argument
        if operation.startswith(_ENDINGS):
            current.end = offset
            statements.append(_Statement(offset + 1))
    return statements[:-1]


def _loop_variables(before: list[_Statement], offset: int) -> list[str]:
    """What the loops that hold the offset have assigned, leaving out the loops within them."""
    names: list[str] = []
    in_loop, skip_until = False, 0
    for statement in before:
        if statement.end < skip_until:
            continue
        if statement.loop_end is not None and statement.loop_end <= offset:
            skip_until = statement.loop_end
        elif statement.loop_end is not None:
            in_loop = True
        elif in_loop and statement.stored:
            names.append(statement.stored)
    return names


def _loops(before: list[_Statement]) -> Iterator[tuple[_Statement, tuple[str, ...]]]:
    """Each head of a for loop, with the variables that it sets."""
    for index, statement in enumerate(before):
        if statement.loop_end is not None:
            targets = itertools.takewhile(
                lambda each: each.stored and not each.loaded, before[index + 1 :]
            )
            yield statement, tuple(str(each.stored) for each in targets)


@functools.cache
def context_at(code: CodeType, offset: int) -> CallContext:
    statements = _statements(code)
    before = [each for each in statements if each.end < offset]
    onward = statements[len(before) :]
    parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    if not code.co_flags & inspect.CO_OPTIMIZED:
        parameters = ()
    in_call = tuple(onward[0].loaded) if onward else ()
    names = [*parameters, *_loop_variables(before, offset), *in_call]
    filed: dict[str, set[str]] = {name: set() for name in names}

    sources: dict[str, set[str]] = {}  # of the variables that are assigned after the call
    for statement in onward:
        used = {RESULT} if statement is onward[0] else set()
        for name in statement.loaded:
            used |= sources.get(name, {name})
        if statement.files_something:
            for name in filed.keys() & set(statement.loaded) - sources.keys():
                filed[name] |= used
        if statement.stored:
            sources[statement.stored] = used
    return CallContext(
        frozenset(parameters),
        {name: frozenset(used) for name, used in filed.items()},
        in_call,
        {name: targets for _, targets in _loops(before) for name in targets},
        {name: head.model for head, targets in _loops(before) for name in targets},
        code.co_names,
    )


@functools.cache
def _waiting_lines(code: CodeType) -> frozenset[int]:
    steps = _steps(code)
    line_at = {at: line for start, end, line in code.co_lines() for at in range(start, end, 2)}
    found: set[int] = set()
    for end, operation, start in steps:
        if "JUMP" not in operation or not isinstance(start, int) or start > end:
            continue
        lines = [line for at, *_ in steps if start <= at <= end and (line := line_at.get(at))]
        span = range(min(lines, default=0), max(lines, default=-1) + 1)
        body = [(name, argument) for at, name, argument in steps if line_at.get(at) in span]
        sleeps = any(argument in ("sleep", "wait") for _, argument in body if type(argument) is str)
        is_for = (
            next(name for at, name, _ in steps if at >= start and name != "EXTENDED_ARG")
            == "FOR_ITER"
        )
        # A break or a return leaves a for loop by dropping its iterator, as no other line begins to.
        can_leave = not is_for or any(
            name.startswith("RETURN") or (name == "POP_TOP" and line_at[at] != line_at.get(at - 2))
            for at, name, _ in steps
            if line_at.get(at) in span and at > start and (at < end or line_at[at] != span.start)
        )
        longest = _LONGEST_SLEEPING_LOOP if sleeps else 0 if is_for else _LONGEST_SPINNING_LOOP
        if can_leave and len(body) <= longest:
            found.update(span)
    return frozenset(found)


def is_in_waiting_loop(code: CodeType, line: int) -> bool:
    """A short loop that goes on until something holds. A first look that succeeds shows no waiting,
    so only the code can tell it from a single test."""
    return line in _waiting_lines(code)
