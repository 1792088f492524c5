"""The commands as a user runs them: real processes against a real server."""

import asyncio
import getpass
import json
import os
import re
import shlex
import signal
import socket
import sys
import uuid
from asyncio.subprocess import DEVNULL, PIPE
from contextlib import suppress

import httpx
import pytest

from perdure.testing import Fault, Reply, ScriptedProvider, ToolCall
from perdure.worker.dev_server import dev_server

AGENTS = """
from perdure import Agent, tool
from perdure.tools import ask_user

def double(number: int) -> int:
    return number * 2

helper = Agent("helper", model="openai:scripted", tools=[double])

@tool(approval=True)
def pay(amount: int) -> str:
    return f"paid {amount}"

clerk = Agent("clerk", model="openai:scripted", tools=[pay], on_failure="pause")
manager = Agent(
    "manager", model="openai:scripted", tools=[clerk, clerk.as_tool(name="aside", background=True)]
)

@tool(external=True)
def postcode() -> str: ...

@tool(external=True)
def scan() -> None: ...

@tool(background=True)
def build() -> str:
    return "green"

asker = Agent("asker", model="openai:scripted", tools=[ask_user, postcode, scan, build, pay])
"""


class Shell:
    def __init__(self, folder, env):
        self.folder, self.env, self.processes = folder, env, []

    async def start(self, *arguments, stdin=DEVNULL, stderr=PIPE):
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "perdure", *arguments),
            cwd=self.folder,
            env=self.env,
            stdin=stdin,
            stdout=PIPE,
            stderr=stderr,
            start_new_session=True,
        )
        self.processes.append(process)
        return process

    async def run(self, *arguments, code=0):
        return await finish(await self.start(*arguments), code)


async def finish(process, code=0):
    out, err = (output.decode() for output in await process.communicate())
    assert process.returncode == code, err
    assert "Traceback" not in err
    return out, err


async def read_until(stream, text):
    return (await stream.readuntil(text.encode())).decode()


@pytest.fixture
async def scripted():
    async with ScriptedProvider() as provider:
        yield provider


@pytest.fixture
async def shell(tmp_path, temporal, scripted):
    (tmp_path / "agents.py").write_text(AGENTS)
    settings = {
        "TEMPORAL_ADDRESS": temporal.address,
        "PERDURE_TASK_QUEUE": uuid.uuid4().hex,
        "PERDURE_STORE": f"sqlite:///{tmp_path}/store.db",
        "XDG_DATA_HOME": str(tmp_path / "data"),
    }
    shell = Shell(tmp_path, {**os.environ, **scripted.env, **settings})
    yield shell
    for process in shell.processes:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.communicate()


@pytest.mark.slow
async def test_a_run_from_start_to_transcript(shell, scripted):
    hold = asyncio.Event()
    scripted.script = [
        Reply("Lost words", fault="cut"),
        Reply("Let me see.", [ToolCall("double", {"number": 21})], hold=hold),
        "It is 42.",
    ]
    id = uuid.uuid4().hex
    running = await shell.start("run", "helper", "Double 21", "--id", id)
    await read_until(running.stderr, "no worker is polling")
    running.send_signal(signal.SIGINT)
    assert f"perdure watch {id}" in (await finish(running, 130))[1]

    worker = await shell.start("worker", "agents.py")
    watching = await shell.start("watch", id)
    await scripted.wait_for(lambda: len(scripted.requests) == 2)
    assert "accepted" in (await shell.run("send", id, "Be brief"))[0]
    hold.set()
    out, err = await finish(watching)
    assert out == "Let me see.\nIt is 42.\n"
    assert re.search(r"retrying in .*network.*→ double .*← double: 42.*> user: Be brief", err, re.S)

    assert json.loads((await shell.run("status", id, "--json"))[0])["state"] == "completed"
    assert (await shell.run("transcript", id))[0].endswith("assistant:\n  It is 42.\n")
    table = (await shell.run("steps", id))[0]
    assert re.search(r"^1 +helper +openai:scripted .* 2 .*✗ network → double$", table, re.M)
    sent = (await shell.run("request", id, "--step", "2"))[0]
    assert sent.startswith('tools:\n  {"name": "double"') and sent.endswith("  Be brief\n")
    lines = (await shell.run("watch", id, "--json", "--after", "2"))[0].splitlines()
    updates = [json.loads(line) for line in lines]
    assert updates[0]["offset"] > 2
    assert updates[-1]["event"]["kind"] == "completed"

    _, err = await shell.run("run", "hleper", "Hi", code=1)
    assert err.splitlines()[-1].startswith("error: unknown_agent")
    worker.terminate()
    await finish(worker)


@pytest.mark.slow
async def test_an_operator_decides_resumes_and_forks(shell, scripted):
    calls = [ToolCall("pay", {"amount": 5}, id="one"), ToolCall("pay", {"amount": 9}, id="two")]
    scripted.script = [Reply(calls=calls), Fault(429, "insufficient_quota"), "Paid.", "Forked."]
    id = uuid.uuid4().hex
    await shell.start("worker", "agents.py")
    running = await shell.start("run", "clerk", "Pay", "--id", id)
    asked = await read_until(running.stderr, "two --deny\n")
    assert 'needs approval: pay {"amount": 9}' in asked

    assert "2 calls wait" in (await shell.run("approve", id, code=1))[1]
    await shell.run(*shlex.split(asked.splitlines()[-1])[2:], "--reason", "too much", "--by", "ops")
    assert re.search(f"waiting +clerk .* {id}", (await shell.run("list", "--state", "Waiting"))[0])
    await shell.run("pause", id)
    await read_until(running.stderr, f"perdure resume {id}")
    out, _ = await shell.run("approve", id, "--arguments", '{"amount": 4}')
    assert out == f'Approved pay {{"amount": 4}}, as {getpass.getuser()}.\n'
    await shell.run("resume", id)
    assert "approved by" in await read_until(running.stderr, "paused (quota")
    assert f"perdure resume {id}" in (await shell.run("status", id))[0]
    await shell.run("resume", id, "--model", "openai:other")
    out, err = await finish(running)
    assert (out, scripted.requests[-1].model) == ("Paid.\n", "other")
    assert re.search(r"resumed.*tokens in", err, re.S)

    assert (await shell.run("run", "clerk", "Again", "--fork-from", id))[0] == "Forked.\n"
    assert scripted.requests[-1].user_texts == ["Pay", "Again"]
    out, _ = await shell.run("transcript", id)
    assert re.search(r"approved by .*paid 4.*denied by ops \(too much\)", out, re.S)


@pytest.mark.slow
async def test_cancel_ends_a_watcher_with_an_error(shell, scripted):
    scripted.script = [Reply("Never finished", fault="stall")]
    await shell.start("worker", "agents.py")
    running = await shell.start("run", "helper", "Hi")
    id = (await read_until(running.stderr, "\n")).split()[-1]
    await scripted.wait_for(lambda: scripted.requests)
    await shell.run("cancel", id)
    out, err = await finish(running, 1)
    assert out == ""
    assert "error: cancelled" in err


@pytest.mark.slow
async def test_text_files_reach_the_model_and_any_answer_is_printed(shell, scripted):
    scripted.script = ["Ulm → York"]
    (shell.folder / "server.log").write_text("disk full")
    (shell.folder / "cities.dat").write_bytes("Köln".encode("cp1252"))
    shell.env["PYTHONIOENCODING"] = "ascii"
    await shell.start("worker", "agents.py")
    asking = ("run", "helper", "Why?", "--file", "server.log", "--file")

    _, err = await shell.run(*asking, "cities.dat", code=1)
    assert "--file 'cities.dat;type=text/plain'" in err
    out, _ = await shell.run(*asking, "cities.dat;type=text/plain;charset=cp1252")
    assert out == "Ulm \\u2192 York\n"
    sent = json.dumps(scripted.requests[0].body, ensure_ascii=False)
    assert "disk full" in sent
    assert "Köln" in sent


@pytest.mark.slow
async def test_an_unknown_run_is_one_line_and_loads_no_provider(shell):
    shell.env["PYTHONPROFILEIMPORTTIME"] = "1"
    _, err = await shell.run("status", "no-such-run", code=1)
    [line] = [line for line in err.splitlines() if not line.startswith("import time:")]
    assert "no-such-run" in line
    assert "temporalio" in err
    assert not re.search(r"\bopenai\b", err)


@pytest.mark.slow
async def test_an_id_that_is_not_utf_8_gets_a_reason(shell):
    _, err = await shell.run("status", b"caf\xe9", code=1)
    assert "not UTF-8" in err


@pytest.mark.slow
async def test_json_logs_take_in_what_temporals_core_says(shell):
    async with dev_server() as server:
        worker = await shell.start("worker", "agents.py", "--json", "--address", server.address)
        await read_until(worker.stderr, "\n")
    while "gRPC call" not in json.loads(await worker.stderr.readline())["event"]:
        pass
    worker.kill()
    assert (await worker.communicate())[0] == b""


@pytest.mark.slow
async def test_a_worker_whose_store_will_not_open_exits(shell):
    shell.env["PERDURE_STORE"] = f"sqlite:///{shell.folder}/agents.py/store.db"
    _, err = await shell.run("worker", "agents.py", code=1)
    assert "agents.py/store.db" in err.splitlines()[-1]


@pytest.mark.slow
async def test_dev_finishes_its_call_on_ctrl_c_and_keeps_its_runs(shell, scripted):
    hold = asyncio.Event()
    scripted.script = [Reply("Still here.", hold=hold)]
    with (
        socket.create_server(("127.0.0.1", 0)) as one,
        socket.create_server(("127.0.0.1", 0)) as two,
    ):
        port, ui_port = (str(probe.getsockname()[1]) for probe in (one, two))
    shell.env["TEMPORAL_ADDRESS"] = f"127.0.0.1:{port}"
    arguments = ("dev", "agents.py", "--port", port, "--ui-port", ui_port)

    dev = await shell.start(*arguments)
    [url] = re.findall(r"http://\S+", await read_until(dev.stdout, "Try"))
    async with httpx.AsyncClient(trust_env=False, timeout=60) as browser:
        assert (await browser.get(url)).is_success
    id = (await shell.run("run", "helper", "Hi", "--detach"))[0].strip()
    await scripted.wait_for(lambda: scripted.requests)
    os.killpg(dev.pid, signal.SIGINT)
    await read_until(dev.stderr, "finishing the calls")
    hold.set()
    await finish(dev)

    dev = await shell.start(*arguments)
    await read_until(dev.stdout, "Try")
    assert (await shell.run("watch", id))[0] == "Still here.\n"
    assert len(scripted.requests) == 1


@pytest.mark.slow
async def test_the_demo_survives_and_leaves_nothing_behind(shell):
    scratch = shell.folder / "scratch"
    scratch.mkdir()
    shell.env["TMPDIR"] = str(scratch)
    demo = await shell.start("demo")
    out, err = await finish(demo)
    story = r"scripted.*retrying.*rate_limit.*order 8.*kill -9.*withdrew.*equals its result"
    assert re.search(story, err, re.S)
    assert out.count("Order 7, the kettle") == 1
    assert not list(scratch.glob("perdure-*"))
    for pid in re.findall(r"pid (\d+)", err):
        with pytest.raises(ProcessLookupError):
            os.kill(int(pid), 0)


def question(text, id, *choices):
    return ToolCall("ask_user", {"question": text, "choices": choices}, id=id)


@pytest.mark.slow
async def test_calls_are_answered_from_another_shell(shell, scripted):
    calls = [question("Which?", "q", "Red", "Blue"), ToolCall("postcode", id="p")]
    calls += [ToolCall("scan", id="s"), ToolCall("scan", id="t"), ToolCall("pay", {"amount": 1})]
    again = [ToolCall("pay", {"amount": 2}), ToolCall("build")]
    scripted.script = [Reply(calls=calls), Reply(calls=again), "Done.", "Done."]
    (shell.folder / "page.txt").write_text("Dear reader")
    id = uuid.uuid4().hex
    await shell.start("worker", "agents.py")
    running = await shell.start("run", "asker", "Go", "--id", id)
    await read_until(running.stderr, f"2. Blue\n  Answer:   perdure respond {id} q ANSWER")
    out, _ = await shell.run("approve", id, "--remember", "run")
    assert out.endswith("The tool needs no more approvals in this run.\n")
    assert f"perdure respond {id} p RESULT" in (await shell.run("status", id))[0]
    assert "not valid JSON" in (await shell.run("respond", id, "s", "{'a': 1}", code=1))[1]
    await asyncio.gather(
        shell.run("respond", id, "q", "2"),
        shell.run("respond", id, "p", "12345"),
        shell.run("respond", id, "s", "One page", "--file", "page.txt"),
        shell.run("respond", id, "t", "--error", "Paper jam"),
    )
    assert "← build (background): green" in (await finish(running))[1]

    results = scripted.requests[1].tool_results
    assert (results[:2], results[3]) == (["Blue", "12345"], "Error: Paper jam")
    assert "Dear reader" in json.dumps(scripted.requests[1].body)
    out, _ = await shell.run("transcript", id)
    assert "approved for the run" in out and "tool:\n  ← build (background): green" in out


@pytest.mark.slow
async def test_a_sub_agents_approval_is_remembered_only_for_its_run(shell, scripted):
    def script(request):
        done = len(request.tool_results)
        if request.tools == ["pay"]:
            return "Paid" if done == 2 else Reply(calls=[ToolCall("pay", {"amount": done})])
        calls = [ToolCall(name, {"input": "Pay twice"}) for name in ("clerk", "aside")[done:][:1]]
        return Reply(calls=calls) if calls else "Done"

    scripted.script = script
    id = uuid.uuid4().hex
    await shell.start("worker", "agents.py")
    running = await shell.start("run", "manager", "Go", "--id", id)
    for _ in range(2):
        await read_until(running.stderr, "needs approval")
        out, _ = await shell.run("approve", id, "--remember", "session")
        assert "in this run of the sub-agent" in out and "session" not in out
    await finish(running)


@pytest.mark.slow
async def test_run_asks_at_a_terminal(shell, scripted, rig):
    calls = [question("Which?", "a", "Red", "Blue")]
    later = [Reply(calls=[question(text, text)]) for text in ("Who?", "Why?", "When?")]
    scripted.script = [Reply(calls=calls), *later, "Done."]
    ours, theirs = os.openpty()
    screen = asyncio.StreamReader()
    transport, _ = await asyncio.get_running_loop().connect_read_pipe(
        lambda: asyncio.StreamReaderProtocol(screen), os.fdopen(ours, "rb", 0)
    )
    run = rig.client.get_run(uuid.uuid4().hex)
    await shell.start("worker", "agents.py")
    os.write(ours, b"typed too early\n")
    running = await shell.start("run", "asker", "Go", "--id", run.id, stdin=theirs, stderr=theirs)

    for typed in (b"\n", b" 2 \n"):
        assert "2. Blue" in await read_until(screen, "then Enter.")
        os.write(ours, typed)
    assert "? Who?" in await read_until(screen, "then Enter.")
    await run.respond("Who?", "Somebody else")
    assert "? Why?" in await read_until(screen, "then Enter.")
    os.write(ours, b"Because\nit is so\n")
    assert "? When?" in await read_until(screen, "then Enter.")
    os.write(ours, b"\x04")
    await read_until(screen, "perdure respond")
    await run.respond("When?", "Now")

    assert (await running.communicate())[0] == b"Done.\n"
    answers = [request.tool_results[-1] for request in scripted.requests[1:]]
    assert answers == ["Blue", "Somebody else", "Because\nit is so", "Now"]
    transport.close()
    os.close(theirs)


@pytest.mark.slow
async def test_a_worker_that_has_just_died_is_missed_though_temporal_lists_it(shell, scripted):
    scripted.script = ["Hello"]
    worker = await shell.start("worker", "agents.py", stderr=DEVNULL)
    await shell.run("run", "helper", "Hi")
    worker.kill()
    await worker.wait()
    id = uuid.uuid4().hex
    running = await shell.start("run", "helper", "Hi", "--id", id)
    await read_until(running.stderr, "has taken the run's task")
