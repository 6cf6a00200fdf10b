"""Which back ends a new group gets, as in PyTorch, and on which GPU."""

import functools
import os
from dataclasses import dataclass

import torch
import torch.distributed.distributed_c10d as c10d

from ranksim import _core
from ranksim._rank import session
from ranksim._rank.device import gpus
from ranksim._rank.dist import versions
from ranksim._rank.dist.calls import Calls
from ranksim._rank.dist.device_calls import NcclCalls, StagedCalls
from ranksim._rank.dist.group import Backends, SimulatedGroup

_NCCL_NAMES = {"nccl", "nccl2", "nccl-lazy", "nccl-legacy"}


@functools.cache
def _names_in(text: str) -> dict[str, str]:
    """The back end for each type of device."""
    names = c10d.BackendConfig(text).get_device_backend_map()
    return {device: str(name) for device, name in names.items() if device in ("cpu", "cuda")}


@dataclass(frozen=True)
class Request:
    text: str  # as "cpu:gloo,cuda:nccl"
    names: dict[str, str]  # by type of device
    is_deferred: bool  # the program asks that it connect on first use

    # No back end is named and no GPU has been used, so the job may be meant for a machine with none.
    is_tentative: bool

    @staticmethod
    def of(text: str, is_deferred: bool = False) -> "Request":
        words = {part.rpartition(":")[2] for part in text.split(",")}
        if not words <= {"undefined", "gloo", *_NCCL_NAMES}:
            session.refuse(f"the back end {text!r}")
        is_tentative = text == "undefined" and not session.active().run.world.began_on_gpu
        names = _names_in("cpu:gloo,cuda:nccl" if is_tentative else text)
        if obstacle := names.get("cuda") in _NCCL_NAMES and gpus.obstacle():
            if "cpu" not in names:
                session.refuse(obstacle)
            names = {"cpu": names["cpu"]}
        return Request(text, names, is_deferred, is_tentative)

    @property
    def library(self) -> str:
        has_nccl = self.names.get("cuda") in _NCCL_NAMES and not self.is_tentative
        return "nccl" if has_nccl else "gloo"

    def rules(self, library: str | None = None) -> _core.RuleSet:
        """--rules is for the library of the default group."""
        library, link = library or self.library, session.active()
        asked = link.settings.rules if library == link.run.world.backend else None
        return _core.rule_set(asked or library)

    def is_eager(self) -> bool:
        """Whether it is PyTorch's newer group for NCCL, which picks a GPU and connects when it is made."""
        name = self.names.get("cuda")
        if self.is_tentative:
            return False
        if name in ("nccl2", "nccl-lazy", "nccl-legacy"):
            return name != "nccl-legacy"
        is_wanted = os.environ.get("TORCH_DIST_USE_NCCL2") != "0"
        return versions.RELEASE >= versions.FIRST_WITH_EAGER_NCCL and is_wanted

    def connects_at_once(self) -> bool:
        is_told = self.is_eager() or session.active().run.world.device_is_given
        return self.rules().torch.has_communicators and is_told and not self.is_deferred

    def own_device(self, rank: int) -> torch.device | None:
        """The one that it takes if it is given none."""
        if self.library != "nccl" or not self.is_eager():
            return None
        return gpus.for_rank(int(os.environ.get("LOCAL_RANK", rank)))


def _open(key: str, members: list[int], rules: _core.RuleSet, shown: str) -> tuple[int, int, int]:
    link = session.active()
    assert link.rank is not None
    ranks = [link.run.world.ranks[each] for each in members]
    group = link.client.open_group(f"{link.run.world.generation}/{key}", shown, ranks, rules.name)
    link.run.ranks_by_group[group] = tuple(ranks)
    return group, ranks.index(link.rank), len(ranks)


def open_calls(key: str, members: list[int], rules: _core.RuleSet, shown: str) -> Calls:
    """`shown` is the group's name in reports, or empty for a list of its ranks."""
    return Calls(*_open(key, members, rules, shown), rules)


def open_all(
    request: Request, key: str, members: list[int], shown: str, is_connected: bool
) -> Backends:
    guess = gpus.describe_guess()
    if guess and request.library == "nccl" and (gpus.asked.lowest_guess or 0) < len(members):
        session.refuse(guess)
    made: Backends = {}
    places: dict[str, tuple[int, int, int]] = {}
    # A report gives the rules of the first that is opened.
    for device in sorted(request.names, reverse=not request.is_tentative):
        library = "nccl" if request.names[device] in _NCCL_NAMES else "gloo"
        rules = request.rules(library)
        if library not in places:
            places[library] = _open(f"{key}/{library}", members, rules, shown)
        name = shown or _core.name_group(members)
        if device == "cpu":
            calls = Calls(*places[library], rules)
            calls.gives_way_to_gpus = (
                request.is_tentative and gpus.are_shown() and "cpu" not in _names_in("undefined")
            )
        elif library == "nccl" and rules.has_device_queue:
            calls = NcclCalls(*places[library], rules, name)
            calls.is_lazy = not (is_connected or request.connects_at_once())
            calls.pairs_peers = calls.is_lazy or request.names[device] == "nccl-lazy"
        else:
            calls = StagedCalls(*places[library], rules, name)
        calls.is_connected = is_connected
        made[device] = library, calls
    return dict(sorted(made.items()))


def bind(group: SimulatedGroup, device: torch.device | None, claims: bool = True) -> None:
    if device is None or device.type != "cuda":
        return
    group.bound_device_id = device
    if isinstance(calls := group._get_backend(device).calls, NcclCalls):
        calls.bind(device, claims)
