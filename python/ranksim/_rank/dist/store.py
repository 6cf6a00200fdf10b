"""torch's key-value store, kept by the simulator so that all ranks share it."""

from datetime import timedelta
from typing import Any

import torch.distributed as dist

from ranksim._core import Verb
from ranksim._rank import session


def _as_bytes(value: str | bytes) -> bytes:
    return value.encode() if isinstance(value, str) else bytes(value)


class SimulatedStore(dist.Store):
    def __init__(self, prefix: str) -> None:
        super().__init__()
        self._prefix = prefix
        session.active().stores.append(self)

    def _step(
        self,
        verb: Verb,
        key: str,
        value: str | bytes = b"",
        expected: str | bytes = b"",
        amount: int = 0,
        timeout: timedelta | None = None,
    ) -> tuple[int, bytes]:
        seconds = (timeout or self.timeout).total_seconds()
        return session.active().client.store(
            verb, self._prefix + key, _as_bytes(value), _as_bytes(expected), amount, seconds
        )

    def set(self, key: str, value: str | bytes) -> None:
        self._step(Verb.SET, key, value)

    def append(self, key: str, value: str | bytes) -> None:
        self._step(Verb.APPEND, key, value)

    def add(self, key: str, amount: int) -> int:
        return self._step(Verb.ADD, key, amount=amount)[0]

    def compare_set(self, key: str, expected: str | bytes, desired: str | bytes) -> bytes:
        return self._step(Verb.COMPARE_SET, key, desired, expected)[1]

    def delete_key(self, key: str) -> bool:
        return bool(self._step(Verb.ERASE, key)[0])

    def get(self, key: str, timeout: timedelta | None = None) -> bytes:
        found, value = self._step(Verb.GET, key, timeout=timeout)
        if not found:
            raise dist.DistStoreError(f"timed out waiting for the key {key!r}, which no rank set")
        return value

    def wait(self, keys: list[str], timeout: timedelta | None = None) -> None:
        for key in keys:
            self.get(key, timeout)

    def check(self, keys: list[str]) -> bool:
        return all(self._step(Verb.HAS, key)[0] for key in keys)

    def list_keys(self) -> list[str]:
        keys = self._step(Verb.LIST, "")[1].decode().split("\0")
        return [key.removeprefix(self._prefix) for key in keys if key.startswith(self._prefix)]

    def num_keys(self) -> int:
        return len(self.list_keys())

    def multi_get(self, keys: list[str]) -> list[bytes]:
        return [self.get(key) for key in keys]

    def multi_set(self, keys: list[str], values: list[Any]) -> None:
        for key, value in zip(keys, values, strict=True):
            self.set(key, value)

    def has_extended_api(self) -> bool:
        return True

    def clone(self) -> "SimulatedStore":
        return self

    def queue_push(self, *_: object, **__: object) -> None:
        session.active().unsupported("a queue in the store")

    queue_pop = queue_len = queue_push

    # The names under which C++ looks for them.
    deleteKey = delete_key
    getNumKeys = num_keys
