"""Stores on disk: a SQL dump of one session, and what the release that wrote it read back."""

import asyncio
import json
import os
import re
import sqlite3
import subprocess
from contextlib import closing

from compatibility import SAVED
from compatibility.scenarios import calling, lookup
from perdure import Content
from perdure.protocol.names import conversation_key
from perdure.store.bodies import LONG_STRING_BYTES
from perdure.store.locations import sqlite_path
from perdure.store.store import Store
from perdure.testing import Fault, Reply
from postgres import _program
from support import agent

STORES = SAVED / "stores"
DATABASES = ("sqlite", "postgres")
SESSION, INPUT_ID = "saved-session", "first-turn"
FILE = Content.from_data(b"%PDF-1.7\n" + bytes(range(256)) * 64, "application/pdf", name="a.pdf")


def dump_file(version, database):
    return STORES / f"{version:04}-{database}.sql"


async def fill(rig):
    """Hold a session, and return the store as SQL and its contents as JSON."""
    assert len(FILE.uri) > LONG_STRING_BYTES
    answer = Reply("It's on its way; naïve 🙂", reasoning="Let me see")
    script = [Reply("Half an", fault="cut"), calling("lookup"), answer, Fault(401), "Goodbye."]
    handle, runs = await rig.serve(script, agent(lookup)), []
    for turn, id in ((["Where is this?", FILE], INPUT_ID), ("This fails", None), ("Bye", None)):
        run = await handle.start(turn, session=SESSION, input_id=id)
        await asyncio.gather(run.result(), return_exceptions=True)
        runs.append((await run._locate()).run)
    contents = await read(rig.store, runs)
    store = await Store.open(rig.store)
    # Else the session is fenced against a machine whose clock is behind this one's.
    await store.database.write(lambda tx: tx.execute("UPDATE conversations SET since = 1"))
    await store.database.write(lambda tx: tx.execute("UPDATE namespaces SET address = 'temporal'"))
    await store.close()
    sql = _dump_sqlite(rig.store) if rig.store.startswith("sqlite") else _dump_postgres(rig.store)
    return sql, json.dumps(contents, indent=1) + "\n"


async def read(url, runs):
    store, key = await Store.open(url), conversation_key("default", SESSION)
    (ended := asyncio.Future()).set_result(None)
    try:
        streams = {}
        for run in runs:
            rows = [row async for batch in store.follow(key, run, 0, ended) for row in batch]
            streams[run] = [(await store.update(row)).to_dict() for row in rows]
        transcript = [message.to_dict() for message in await store.transcript(key)]
    finally:
        await store.close()
    contents = {"identity": store.identity, "transcript": transcript, "streams": streams}
    return json.loads(json.dumps(contents).replace(FILE.uri, "<the whole file>"))


async def restore(file, url):
    if url.startswith("sqlite"):
        with closing(sqlite3.connect(sqlite_path(url))) as connection:
            connection.executescript(file.read_text("utf-8"))
    else:
        command = [_program("psql"), "-Xq", "-v", "ON_ERROR_STOP=1", "-f", file, url]
        await asyncio.to_thread(subprocess.run, command, check=True)


def _dump_sqlite(url):
    def legible(match):
        text = bytes.fromhex(match[1]).decode().replace("'", "''")
        text = re.sub(r"[\0-\x1f]", lambda control: f"'||char({ord(control[0])})||'", text)
        return f"CAST('{text}' AS BLOB)"

    with closing(sqlite3.connect(sqlite_path(url))) as connection:
        return re.sub(r"\bX'([0-9A-F]*)'", legible, "\n".join(connection.iterdump())) + "\n"


def _dump_postgres(url):
    command = [_program("pg_dump"), "--no-owner", "--inserts", url]
    env = {**os.environ, "PGOPTIONS": "-c bytea_output=escape"}
    sql = subprocess.run(command, check=True, capture_output=True, env=env).stdout.decode()
    # Settings and psql's own commands differ between releases of PostgreSQL.
    return re.sub(r"(?m)^(--.*|SET .*|\\.*|)\n", "", sql)
