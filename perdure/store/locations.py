"""Where the store is."""

from importlib.util import find_spec
from pathlib import Path

from platformdirs import user_data_path

from perdure.protocol.errors import PerdureError
from perdure.store.database import Database
from perdure.store.sqlite import SqliteDatabase
from perdure.variables import variable

_SQLITE = "sqlite:///"


def store_url(url: str | None = None) -> str:
    """The given URL, else PERDURE_STORE, else a file in the user's data folder."""
    return url or variable("PERDURE_STORE") or default_url()


def default_url() -> str:
    return f"{_SQLITE}{user_data_path('perdure') / 'store.db'}"


def sqlite_path(url: str) -> Path | None:
    if not url.startswith(_SQLITE):
        return None
    return Path(url.removeprefix(_SQLITE)).expanduser().absolute()


def open_database(url: str) -> Database:
    if (path := sqlite_path(url)) and path.name != ":memory:":
        return SqliteDatabase(path)
    if url.startswith(("postgresql://", "postgres://")):
        if not (find_spec("psycopg") and find_spec("psycopg_pool")):
            raise PerdureError("invalid_input", "a PostgreSQL store needs `perdure[postgres]`")
        from perdure.store.postgres import PostgresDatabase

        return PostgresDatabase(url)
    # The URL isn't repeated, since it may hold a password.
    raise PerdureError(
        "invalid_input",
        "the store must be sqlite:///relative/file.db, sqlite:////absolute/file.db "
        "or postgresql://user@host/database",
    )
