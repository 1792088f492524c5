"""The event loop of the commands that serve, except on Windows, which has no uvloop."""

import os
from collections.abc import Callable
from typing import Any

import uvloop


class ServingLoop(uvloop.Loop):
    """uvloop's loop, which watches its own copy of a file descriptor that is given as a number.

    libuv aborts the process, without a message, if a descriptor is closed between `add_reader` and
    the loop's next poll. The standard loop allows that, and it happens when one task closes a
    connection on which another has just begun to wait. uvloop itself keeps a socket object open.
    """

    def __init__(self) -> None:
        super().__init__()
        self._readers = _Watches(super().add_reader, super().remove_reader)
        self._writers = _Watches(super().add_writer, super().remove_writer)

    def add_reader(self, fd: Any, callback: Any, *args: Any) -> None:  # type: ignore[override]
        self._readers.add(fd, callback, *args)

    def remove_reader(self, fd: Any) -> Any:
        return self._readers.remove(fd)

    def add_writer(self, fd: Any, callback: Any, *args: Any) -> None:  # type: ignore[override]
        self._writers.add(fd, callback, *args)

    def remove_writer(self, fd: Any) -> Any:
        return self._writers.remove(fd)


class _Watches:
    """A loop's readers or its writers, with the copy of each descriptor."""

    def __init__(self, add: Callable[..., None], remove: Callable[[Any], object]) -> None:
        self._add, self._remove = add, remove
        self._copies: dict[int, int] = {}

    def add(self, fd: Any, *call: Any) -> None:
        self.remove(fd)
        if not isinstance(fd, int):
            return self._add(fd, *call)
        copy = os.dup(fd)
        try:
            self._add(copy, *call)
        except BaseException:
            os.close(copy)
            raise
        self._copies[fd] = copy
        return None

    def remove(self, fd: Any) -> object:
        copy = self._copies.pop(fd if isinstance(fd, int) else fd.fileno(), None)
        if copy is None:
            return self._remove(fd)
        try:
            return self._remove(copy)
        finally:
            os.close(copy)
