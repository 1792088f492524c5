"""What the stage `commits` changes in a worker of Perdure's."""

from collections.abc import Callable
from io import FileIO
from typing import TypeVar
from unittest.mock import patch

from perdure.store.database import Transaction
from perdure.store.postgres import _Session

T = TypeVar("T")


def log_commits(path: str, *, wakes_readers: bool) -> None:
    """Add a byte to the file for each transaction that this process commits."""
    log, transact = FileIO(path, "a"), _Session.transact

    def logged(session: _Session, work: Callable[[Transaction], T]) -> T:
        result = transact(session, work)
        log.write(b".")
        return result

    patch.object(_Session, "transact", logged).start()
    if not wakes_readers:
        patch.object(_Session, "announce", lambda *_: None).start()
