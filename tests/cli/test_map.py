"""`perdure map` and `perdure job`, against a real worker."""

import asyncio
import json
import os
import pty
import re
import shlex
import signal
import sys
from asyncio.subprocess import DEVNULL
from contextlib import suppress
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from perdure.cli import app
from perdure.cli.mapping import Pace, job_id, progress_text
from perdure.protocol.usage import Usage
from perdure.testing import Fault, Reply
from support import agent, eventually, kill


@pytest.fixture
def perdure(rig, monkeypatch, timings):
    """A function that runs a command in this process, and returns all that it has printed."""
    for name, value in rig.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(rig.folder)
    timings.job_look = timings.job_linger = 0.1
    monkeypatch.setattr("gc.freeze", lambda: None)  # It would outlast the test.

    async def perdure(line, code=0):
        result = await asyncio.to_thread(CliRunner().invoke, app, shlex.split(line))
        assert result.exit_code == code, (result.output, result.exception)
        return result.output

    return perdure


def write_rows(rig, count):
    rows = "".join(f"{n},text {n}\n" for n in range(count))
    (rig.folder / "in.csv").write_text(f"id,text\n{rows}")


def results(rig):
    return [json.loads(line) for line in (rig.folder / "out.jsonl").read_text().splitlines()]


def started(output):
    return re.search(r"Started job (\S+)\.", output)[1]


async def test_the_same_command_picks_up_and_pays_for_nothing_twice(rig, perdure):
    broken, command = {"text 1"}, "map agent in.csv -o out.jsonl --label tenant=acme"
    await rig.serve(lambda r: Fault(400) if r.user_texts[0] in broken else r.user_texts[0].upper())
    write_rows(rig, 3)

    output = await perdure(command, code=3)
    id = started(output)
    assert "2 completed, 1 failed" in output and f"perdure job retry {id}" in output
    assert "left" not in output and "\x1b" not in output
    assert [(row["key"], row["answer"], bool(row["error"])) for row in results(rig)] == [
        ("0", "TEXT 0", False),
        ("1", None, True),
        ("2", "TEXT 2", False),
    ]

    broken.clear()
    assert "again: 1." in await perdure(f"job retry {id}")
    await perdure(command)
    assert [row["answer"] for row in results(rig)] == ["TEXT 0", "TEXT 1", "TEXT 2"]
    assert "has run already" in await perdure(command.replace("out.jsonl", "out.csv"))
    assert "TEXT 1" in (rig.folder / "out.csv").read_text("utf-8")
    assert "--overwrite" in await perdure(f"{command} --instructions Other", code=1)
    assert len(rig.provider.requests) == 4

    status = json.loads(await perdure(f"job status {id} --json"))
    assert (status["completed"], status["labels"]["tenant"]) == (3, "acme")


async def test_a_bad_row_starts_nothing(rig, perdure):
    (rig.folder / "in.jsonl").write_text('"fine"\n{"input": \x1b}\n\n""\n')
    output = await perdure("map agent in.jsonl -o out.csv --id bad-rows", code=1)
    assert re.findall(r"in\.jsonl, line (\d)", output) == ["2", "4"]
    assert "not_found" in await perdure("job status bad-rows", code=1)
    assert not (rig.folder / "out.csv").exists()


@pytest.mark.slow
async def test_a_job_that_pauses_at_its_limit_goes_on_with_a_higher_one(rig, perdure):
    usage = Usage(input_token_count=100_000, output_token_count=10)
    await rig.serve(lambda _: Reply("Done", usage=usage), agent(model="openai:gpt-5.4"))
    write_rows(rig, 4)
    command = "map agent in.csv -o out.jsonl --concurrency 1 --max-cost"

    output = await perdure(f"{command} 0.4", code=4)
    assert "is paused" in output and "higher --max-cost" in output
    assert not (rig.folder / "out.jsonl").exists()
    assert "limit_exceeded" in await perdure(f"job status {started(output)}")

    await perdure(f"{command} 0.4 --partial", code=4)
    first, *_, last = results(rig)
    assert (first["answer"], last["error"]["kind"]) == ("Done", "unfinished")

    await perdure(f"{command} 40")
    assert [(row["answer"], row["cost"] > 0.2) for row in results(rig)] == [("Done", True)] * 4
    assert len(rig.provider.requests) == 4


@pytest.mark.slow
async def test_a_job_that_pauses_for_a_wrong_key_goes_on_when_it_is_right(rig, perdure):
    await rig.serve(lambda _: Fault(401))
    write_rows(rig, 12)
    command = "map agent in.csv -o out.jsonl --concurrency 5"
    assert "auth" in await perdure(command, code=4)
    rig.provider.script = lambda _: "Done"
    await perdure(command)
    assert [row["answer"] for row in results(rig)] == ["Done"] * 12


@pytest.mark.slow
async def test_a_job_is_paused_cancelled_resumed_and_deleted(rig, perdure):
    async def reaches(state):
        return (await rig.client.get_job(id).status()).state == state

    go = asyncio.Event()
    await rig.serve(lambda _: Reply("Done", hold=go))
    write_rows(rig, 2)
    command = "map agent in.csv -o out.jsonl --concurrency 1"
    id = started(await perdure(f"{command} --detach"))
    await eventually(lambda: rig.provider.requests)

    await perdure(f"job pause {id}")
    await eventually(lambda: reaches("paused"))
    await perdure(f"job cancel {id}")
    await eventually(lambda: reaches("cancelled"))
    assert f"perdure job resume {id}" in await perdure(command, code=4)
    assert not (rig.folder / "out.jsonl").exists()

    go.set()
    await perdure(f"job resume {id}")
    await perdure(command)
    assert [row["answer"] for row in results(rig)] == ["Done"] * 2
    await perdure(f"job delete {id}")
    assert "not_found" in await perdure(f"job status {id}", code=1)


@pytest.mark.slow
async def test_a_terminal_shows_progress_and_ctrl_c_leaves_the_job_running(rig, perdure):
    def shows(pattern):
        with suppress(OSError):
            screen_bytes.extend(os.read(screen, 65536))
        return re.search(pattern, screen_bytes.decode(errors="replace"))

    holds, screen_bytes = [asyncio.Event(), asyncio.Event()], bytearray()
    await rig.serve([Reply("Done", hold=hold) for hold in holds], agent(model="openai:gpt-5.4"))
    write_rows(rig, 2)
    command = "map agent in.csv -o out.jsonl --concurrency 1"
    screen, terminal = pty.openpty()
    os.set_blocking(screen, False)
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "perdure", *command.split()),
        env=rig.env | {"TERM": "xterm", "COLUMNS": "100"},
        stdin=DEVNULL,
        stderr=terminal,
    )
    try:
        await eventually(lambda: shows("0/2, .*time left unknown"))
        holds[0].set()
        await eventually(lambda: shows(r"1/2, \$0\.\d+, \d:\d\d:\d\d left"))
        process.send_signal(signal.SIGINT)
        await eventually(lambda: shows("run the same command again"))
        assert await process.wait() == 130
    finally:
        await kill(process)
        os.close(terminal)
        os.close(screen)
    assert not (rig.folder / "out.jsonl").exists()

    holds[1].set()
    await perdure(command)
    assert len(results(rig)) == len(rig.provider.requests) == 2


def test_the_time_left_goes_by_what_has_ended_since_the_command_began():
    counts = {"total": 1000, "completed": 590, "failed": 10, "waiting": 0}
    status = SimpleNamespace(**counts, cost=None, known_cost=2)
    text = "600/1,000, 10 failed, at least $2.0000, "
    assert progress_text(status, Pace(40, 500), now=100) == f"{text}0:04:00 left"
    assert progress_text(status, Pace(40, 600), now=100) == f"{text}time left unknown"


def test_the_id_follows_from_the_work_but_not_from_the_cost_limit():
    plain = {"agent": "a"}
    assert job_id(plain, None, "x") == job_id(plain | {"limits": {"max_cost": 5}}, None, "x")
    others = [{"agent": "b"}, {"limits": {"max_steps": 5}}, {"labels": {"tenant": "acme"}}]
    ids = {job_id(plain | other, None, "x") for other in [{}, *others]}
    assert len(ids | {job_id(plain, None, "y"), job_id(plain, ["repo"], "x")}) == 6


async def test_a_job_that_no_worker_has_taken_says_what_it_waits_for(rig, perdure, monkeypatch):
    notes = []
    monkeypatch.delenv("PERDURE_STORE")
    monkeypatch.setenv("XDG_DATA_HOME", str(rig.folder / "empty"))
    monkeypatch.setattr("perdure.cli.following.PATIENCE", 0.05)
    monkeypatch.setattr("perdure.cli.following.note", lambda text, *_: notes.append(text))
    write_rows(rig, 1)
    mapping = asyncio.create_task(perdure("map agent in.csv -o out.jsonl"))
    await eventually(lambda: notes or mapping.done())
    assert "no worker is polling" in notes[0]

    await rig.serve(["A"])
    assert "1 completed" in await mapping
