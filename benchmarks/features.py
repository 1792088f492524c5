"""The features that the stage `wide` times.

A feature is a function of a `Site` and of its input's size. It makes that input, uses the feature
once through each interface that has it, and checks what it got.
"""

import asyncio
import io
import json
import tarfile
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import perdure
from benchmarks.interfaces import (
    AGENTS,
    CLI,
    GATEWAY,
    PYTHON,
    WAYS,
    Site,
    gateway,
    listening,
    new_id,
)
from benchmarks.mcp_server import MCP_TOOLS
from benchmarks.processes import free_port, until
from benchmarks.script import Job, filler

Use = Callable[[Site, int], Awaitable[None]]


@dataclass(frozen=True)
class Feature:
    """Something to time, with the sizes of its small and its large input, if it takes one."""

    use: Use
    title: str
    unit: str
    sizes: tuple[int, ...]


FEATURES: dict[str, Feature] = {}
"""By the name of the function, in the order in which they run."""
MESSAGES = ("messages", 500, 10_000)
TOKENS = ("tokens", 500, 10_000)
STEPS = ("steps", 10, 150)
RUNS = ("runs", 5, 50)
ITEMS = ("items", 4, 40)
FILES = ("files", 100, 2000)
KB = ("KB", 200, 10_000)


def feature(title: str, unit: str = "", *sizes: int) -> Callable[[Use], Use]:
    def register(use: Use) -> Use:
        FEATURES[use.__name__] = Feature(use, title, unit, sizes or (0,))
        return use

    return register


def expect(wanted: object, *found: object) -> None:
    if any(each != wanted for each in found):
        raise RuntimeError(f"expected {wanted}, and got {found}")


# Inputs.


def history(size: int) -> list[dict[str, str]]:
    roles = ("user", "assistant")
    return [{"role": roles[n % 2], "content": f"{n} {filler(200)}"} for n in range(size)]


async def session(site: Site, size: int, copy: str = "") -> str:
    """The id of a session with this many messages. One that is to change must be a named `copy`."""
    if (key := ("session", size, copy)) not in site.made:
        run = await site.client.agent("bench").add_messages(history(size), session=new_id())
        site.made[key] = run.id
    return site.made[key]


async def finished(site: Site, job: Job, **settings: Any) -> str:
    """The id of a new run that has done this job."""
    run = await site.client.agent("bench").start(job.prompt(), **settings)
    job.check((await run.result()).answer)
    return run.id


async def long_run(site: Site, steps: int) -> str:
    if (key := ("run", steps)) not in site.made:
        site.made[key] = await finished(site, Job(steps=steps - 1, result_bytes=2000))
    return site.made[key]


async def tenant(site: Site, size: int, copy: str = "") -> str:
    """The value of the label `tenant`, which this many runs have."""
    if (key := ("tenant", size, copy)) not in site.made:
        labels = {"tenant": new_id()}
        await asyncio.gather(*(finished(site, Job(), labels=labels) for _ in range(size)))

        async def is_indexed() -> bool:
            runs = await site.client.list_runs(state="completed", labels=labels, limit=size)
            return len(runs) == size

        await until(is_indexed)
        site.made[key] = labels["tenant"]
    return site.made[key]


async def run_each_way(
    site: Site, job: Job, agent: str = "bench", *, fork: str = "", file: Path | None = None
) -> None:
    """Start a run through each interface, and wait for its answer."""
    settings: dict[str, Any] = {"fork_from": {"id": fork}} if fork else {}
    contents = [job.prompt(), *([perdure.Content.from_file(file)] if file else [])]
    message = perdure.Message("user", contents)
    job.check((await site.python(site.client.agent(agent).run(message, **settings))).answer)
    options = [*(["--fork-from", fork] if fork else []), *(["--file", file] if file else [])]
    job.check(await site.cli("run", agent, job.prompt(), *options))
    body = {"agent": agent, "input": message.to_dict(), **settings}
    job.check((await run_by_http(site, body))["answer"])


async def run_by_http(site: Site, body: dict[str, Any]) -> Any:
    async with site.timing(GATEWAY):
        id = (await site.http("/runs", body)).json()["id"]
        return (await site.http(f"/runs/{id}/result")).json()


async def streamed(site: Site, path: str, body: dict[str, Any]) -> list[Any]:
    """Post a body, and return the JSON of the server-sent events that answer it."""
    lines = (await site.http(path, body)).text.splitlines()
    return [json.loads(line[6:]) for line in lines if line.startswith("data: {")]


async def ask_by_completions(site: Site, job: Job, earlier: Sequence[object] = ()) -> None:
    messages = [*earlier, {"role": "user", "content": job.prompt()}]
    body = {"model": "bench", "messages": messages, "stream": True}
    chunks = await streamed(site, "/v1/chat/completions", body)
    job.check("".join(c["delta"].get("content") or "" for each in chunks for c in each["choices"]))


async def ask_by_responses(
    site: Site, job: Job, earlier: Sequence[object] = (), **fields: str
) -> Any:
    """Return the response."""
    input = [*earlier, {"role": "user", "content": job.prompt()}]
    body = {"model": "bench", "input": input, "stream": True, **fields}
    events = await streamed(site, "/v1/responses", body)
    job.check("".join(e["delta"] for e in events if e["type"] == "response.output_text.delta"))
    return events[-1]["response"]


async def ask_by_a2a(site: Site, job: Job, **fields: str) -> None:
    message = {"messageId": new_id(), "role": "ROLE_USER", "parts": [{"text": job.prompt()}]}
    call = {"method": "SendStreamingMessage", "params": {"message": message | fields}}
    events = await streamed(site, "/agents/bench/a2a", {"jsonrpc": "2.0", "id": 1, **call})
    updates = [e["result"]["artifactUpdate"] for e in events if "artifactUpdate" in e["result"]]
    job.check("".join(part["text"] for each in updates for part in each["artifact"]["parts"]))


async def send_each_way(site: Site, texts: list[str], ways: tuple[str, ...]) -> None:
    """Send texts to a run whose model call is held, and wait until it has answered them."""
    senders: dict[str, Callable[[perdure.Run, str], Awaitable[object]]] = {
        PYTHON: lambda run, text: run.send(text),
        CLI: lambda run, text: site.cli("send", run.id, "-", input=text),
        GATEWAY: lambda run, text: site.http(f"/runs/{run.id}/send", {"input": text}),
    }
    for way in ways:
        job = Job(gate=new_id(), held=True)
        run = await site.client.agent("bench").start(job.prompt())
        await site.lab.arrival(job.gate, 1)
        async with site.timing(way):
            for text in texts:
                await senders[way](run, text)
            await site.lab.gate(job.gate, "open")
            await run.result()
        expect(1 + len(texts), sum(message.role == "user" for message in await run.transcript()))


# Starting.


@feature("Start-up: `import perdure`, `--help`, `serve`")
async def start_up(site: Site, _: int) -> None:
    await site.python(site.program("-c", "import perdure"))
    await site.cli("--help")
    async with site.timing(GATEWAY):
        with gateway(site.env, port := free_port(), "perdure"):
            await listening(port)


@feature("Start-up of a worker", "tools", 10, 300)
async def worker_start_up(site: Site, size: int) -> None:
    program = ["perdure", "worker", AGENTS]
    worker = site.lab.worker(site.system, program=program, BENCH_TOOLS=str(size))
    async with site.timing(CLI), worker:
        pass


@feature("The first runs of a worker")
async def first_runs(site: Site, _: int) -> None:
    await run_each_way(site, Job(steps=1))


@feature("A long answer", *TOKENS)
async def long_answer(site: Site, size: int) -> None:
    await run_each_way(site, Job(tokens=size))


@feature("The first request by Chat Completions")
async def first_completion(site: Site, _: int) -> None:
    await ask_by_completions(site, Job())


@feature("The first request by Responses")
async def first_response(site: Site, _: int) -> None:
    await ask_by_responses(site, Job())


@feature("The first request by A2A")
async def first_task(site: Site, _: int) -> None:
    await ask_by_a2a(site, Job())


@feature("A long answer, by Chat Completions", *TOKENS)
async def completions_answer(site: Site, size: int) -> None:
    await ask_by_completions(site, Job(tokens=size))


@feature("A long answer, by Responses", *TOKENS)
async def responses_answer(site: Site, size: int) -> None:
    await ask_by_responses(site, Job(tokens=size))


@feature("A long answer, by A2A", *TOKENS)
async def a2a_answer(site: Site, size: int) -> None:
    await ask_by_a2a(site, Job(tokens=size))


@feature("`send`, one after another", "messages", 10, 100)
async def send(site: Site, size: int) -> None:
    await send_each_way(site, [f"Note {n}" for n in range(size)], (PYTHON, GATEWAY))


@feature("`send` a long text", "KB", 50, 5000)
async def send_long(site: Site, size: int) -> None:
    await send_each_way(site, [filler(1000 * size)], WAYS)


# Long conversations.


@feature("Import", *MESSAGES)
async def import_history(site: Site, size: int) -> None:
    messages = history(size)
    site.made.pop(("session", size, ""), None)  # Another feature may have imported it already.
    ids = [await site.python(session(site, size)), new_id(), new_id()]
    await site.cli("add", "bench", "--session", ids[1], "--history=-", input=json.dumps(messages))
    body = {"agent": "bench", "id": ids[2], "session": True, "add_only": True, "input": messages}
    await run_by_http(site, body)
    expect(size, *[len(await site.client.get_run(id).transcript()) for id in ids[1:]])
    site.made["session", size, CLI], site.made["session", size, GATEWAY] = ids[1:]


@feature("Transcript", *MESSAGES)
async def transcript(site: Site, size: int) -> None:
    id = await session(site, size)
    expect(size, len(await site.python(site.client.get_run(id).transcript())))
    expect(size, len(json.loads(await site.cli("transcript", id, "--json"))))
    expect(size, len((await site.http(f"/runs/{id}/transcript")).json()))


@feature("Transcript, for a client without the store", *MESSAGES)
async def relayed_transcript(site: Site, size: int) -> None:
    id, queue = await session(site, size), site.client.task_queue
    async with perdure.Client(site.client.temporal, task_queue=queue, store=False) as client:
        expect(size, len(await site.python(client.get_run(id).transcript())))


@feature("Fork, and answer", *MESSAGES)
async def fork(site: Site, size: int) -> None:
    await run_each_way(site, Job(), fork=await session(site, size))


@feature("A chat's history", *MESSAGES)
async def chat_history(site: Site, size: int) -> None:
    id = await session(site, size, GATEWAY)
    expect(size, len((await site.http(f"/agents/bench/chat/{id}")).json()))


@feature("A chat's next turn, by `useChat`", *MESSAGES)
async def chat_turn(site: Site, size: int) -> None:
    message = {"id": new_id(), "role": "user", "parts": [{"type": "text", "text": Job().prompt()}]}
    body = {"id": await session(site, size, GATEWAY), "messages": [message]}
    expect(True, Job().words[-1] in (await site.http("/agents/bench/chat", body)).text)


@feature("A chat's next turn, by AG-UI", *MESSAGES)
async def ag_ui_turn(site: Site, size: int) -> None:
    message = {"id": new_id(), "role": "user", "content": Job().prompt()}
    body = {"threadId": await session(site, size, GATEWAY), "runId": "1", "messages": [message]}
    rest = {"state": {}, "tools": [], "context": [], "forwardedProps": {}}
    expect(True, "RUN_FINISHED" in (await site.http("/agents/bench/ag-ui", body | rest)).text)


@feature("A chat's next turn, by A2A", *MESSAGES)
async def a2a_turn(site: Site, size: int) -> None:
    await ask_by_a2a(site, Job(), contextId=await session(site, size, GATEWAY))


@feature("A posted history, by Chat Completions", *MESSAGES)
async def completions_history(site: Site, size: int) -> None:
    await ask_by_completions(site, Job(), history(size))


@feature("A posted history and a follow-up, by Responses", *MESSAGES)
async def responses_history(site: Site, size: int) -> None:
    earlier = history(size)
    async with site.timing(GATEWAY):
        first = await ask_by_responses(site, Job(), earlier)
        await ask_by_responses(site, Job(), previous_response_id=first["id"])


@feature("A history of references, by Responses", "answers", 5, 100)
async def responses_references(site: Site, size: int) -> None:
    earlier: list[object] = []
    for _ in range(size):
        [answer] = (await ask_by_responses(site, Job()))["output"]
        reference = {"type": "item_reference", "id": answer["id"]}
        earlier += [{"role": "user", "content": "Hi"}, reference]
    await ask_by_responses(site, Job(), earlier)


@feature("Delete a conversation", *MESSAGES)
async def delete(site: Site, size: int) -> None:
    first, second = await session(site, size, CLI), await session(site, size, GATEWAY)
    await site.python(site.client.delete(first))
    await site.cli("delete", second)
    del site.made["session", size, CLI], site.made["session", size, GATEWAY]
    expect(set(), {first, second} & {c.id for c in await site.client.conversations(limit=1000)})


# Long runs.


@feature("Steps", *STEPS)
async def steps(site: Site, size: int) -> None:
    id = await long_run(site, size)
    expect(size, len(await site.python(site.client.get_run(id).steps())))
    expect(size, len(json.loads(await site.cli("steps", id, "--json"))))


@feature("A finished run's updates", *STEPS)
async def updates(site: Site, size: int) -> None:
    id = await long_run(site, size)
    async with site.timing(PYTHON):
        count = len([update async for update in site.client.get_run(id).stream()])
    expect(count, len((await site.cli("watch", id, "--json")).splitlines()))
    expect(count, (await site.http(f"/runs/{id}/updates")).text.count("\ndata: "))


@feature("Export", *STEPS)
async def export(site: Site, size: int) -> None:
    expect(size, len(json.loads(await site.cli("export", await long_run(site, size)))["steps"]))


@feature("Replay on a worker", *STEPS)
async def replay(site: Site, size: int) -> None:
    report = json.loads(await site.cli("replay", await long_run(site, size), "--json"))
    expect(size, report["replayed"]["steps"])


# Many runs.


@feature("List runs", *RUNS)
async def list_runs(site: Site, size: int) -> None:
    name = await tenant(site, size)
    expect(size, len(await site.python(site.client.list_runs(labels={"tenant": name}, limit=size))))
    listed = await site.cli("list", f"--label=tenant={name}", f"--limit={size}", "--json")
    expect(size, len(json.loads(listed)))


@feature("List conversations", *RUNS)
async def list_conversations(site: Site, size: int) -> None:
    await tenant(site, size)
    expect(size, len(await site.python(site.client.conversations(limit=size))))
    expect(size, len(json.loads(await site.cli("conversations", f"--limit={size}", "--json"))))
    expect(size, len((await site.http(f"/agents/bench/chats?limit={size}")).json()["chats"]))


@feature("Usage", *RUNS)
async def usage(site: Site, size: int) -> None:
    name = await tenant(site, size)
    total = partial(site.client.usage, labels={"tenant": name})
    expect(size, len(await site.python(total(by="conversation"))))
    totals = await site.cli("usage", f"--label=tenant={name}", "--by=conversation", "--json")
    expect(size, len(json.loads(totals)))


@feature("Delete a tenant", *RUNS)
async def delete_tenant(site: Site, size: int) -> None:
    first, second = await tenant(site, size), await tenant(site, size, CLI)
    await site.python(site.client.delete(labels={"tenant": first}))
    await site.cli("delete", f"--label=tenant={second}")
    del site.made["tenant", size, ""], site.made["tenant", size, CLI]
    expect([], *[await site.client.conversations(labels={"tenant": t}) for t in (first, second)])


# Jobs and budgets.


async def mapped(site: Site, size: int) -> str:
    """The id of a job of this many items that has completed. They have it as their `tenant`."""
    if (key := ("job", size)) not in site.made:
        id, inputs = new_id(), [Job().prompt()] * size
        job = await site.client.agent("bench").map(inputs, id=id, labels={"tenant": id})
        expect(size, (await job.wait()).completed)
        site.made[key] = id
    return site.made[key]


@feature("`map`, to the job's end", *ITEMS)
async def map_inputs(site: Site, size: int) -> None:
    site.made.pop(("job", size), None)
    await site.python(mapped(site, size))
    input, output = site.new_path(".jsonl"), site.new_path(".jsonl")
    input.write_text(f"{json.dumps({'input': Job().prompt()})}\n" * size)
    await site.cli("map", "bench", input, "-o", output, "--id", new_id())
    answers = [json.loads(line)["answer"] for line in output.read_text().splitlines()]
    expect(size, len(answers))
    for answer in answers:
        Job().check(answer)


@feature("A job's results", *ITEMS)
async def job_results(site: Site, size: int) -> None:
    job = site.client.get_job(await mapped(site, size))
    async with site.timing(PYTHON):
        expect(size, len([item async for item in job.results() if item.response]))


@feature("Set a budget on what runs have spent", *ITEMS)
async def budgets(site: Site, size: int) -> None:
    labels = {"tenant": await mapped(site, size)}
    budget = await site.python(site.client.budgets.set(labels, max_cost=5))
    await site.cli(
        "budget", "set", f"--label=tenant={labels['tenant']}", "--max-cost=5", "--per=month"
    )
    [total] = await site.client.usage(labels=labels)
    expect(round(total.known_cost, 9), round(budget.spent, 9))
    expect(2, len(await site.client.budgets.list(labels)))
    await site.client.budgets.delete(labels)


@feature("Replay many runs, as a job", "runs", 2, 20)
async def replay_job(site: Site, size: int) -> None:
    name = await tenant(site, size)
    summary = await site.python(site.client.replay(labels={"tenant": name}))
    printed = json.loads(await site.cli("replay", f"--label=tenant={name}", "--json"))
    expect(size, len(summary.same), len(printed["same"]))


# Large values.


@feature("A large result: text", *KB)
async def large_text(site: Site, size: int) -> None:
    await run_each_way(site, Job(steps=1, tool="report", result_bytes=size))


@feature("A large result: rows", "hundreds of rows", 10, 500)
async def large_table(site: Site, size: int) -> None:
    await run_each_way(site, Job(steps=1, tool="query", result_bytes=size))


@feature("A file for the model", *KB)
async def upload(site: Site, size: int) -> None:
    (path := site.new_path(".pdf")).write_text("%PDF-1.7\n" + filler(1000 * size))
    await run_each_way(site, Job(), file=path)


@feature("A tool attaches a file", *KB)
async def attach(site: Site, size: int) -> None:
    await run_each_way(site, Job(steps=1, tool="attach", result_bytes=size))


@feature("Download a file", *KB)
async def download(site: Site, size: int) -> None:
    id = await finished(site, Job(steps=1, tool="attach", result_bytes=size))
    async with site.timing(PYTHON):
        [file] = (await site.client.get_run(id).result()).files
        expect(1000 * size, len(file.data))
    saved = await site.cli("download", id, "--to", site.new_path())
    expect(1000 * size, Path(saved.strip()).stat().st_size)
    async with site.timing(GATEWAY):
        [entry] = (await site.http(f"/runs/{id}/files")).json()
        sent = await site.http(f"/runs/{id}/download?file={entry['id']}")
    expect(1000 * size, len(sent.content))


@feature("MCP: a server's tools", "tools", *MCP_TOOLS)
async def mcp_tools(site: Site, size: int) -> None:
    await run_each_way(site, Job(steps=3, tool="find_0", result_bytes=1), f"mcp-{size}")


@feature("MCP: a large result", *KB)
async def mcp_result(site: Site, size: int) -> None:
    job = Job(steps=1, tool="find_0", result_bytes=size)
    await run_each_way(site, job, f"mcp-{MCP_TOOLS[0]}")


# Workspaces.


def sources(size: int) -> dict[str, str]:
    """A project's files, of about 2 KB each."""
    return {f"{n // 50}/{n}.txt": f"{n} {filler(60)}\n" * 30 for n in range(size)}


async def revised(site: Site, size: int) -> str:
    """The id of a run that was sent this many files, and has changed every tenth."""
    if (key := ("workspace", size)) not in site.made:
        prompt = Job(steps=1, tool="revise").prompt()
        run = await site.client.agent("coder").start(prompt, files=sources(size))
        await run.result()
        site.made[key] = run.id
    return site.made[key]


@feature("Send files to a workspace", *FILES)
async def send_files(site: Site, size: int) -> None:
    files, folder, job = sources(size), site.new_path(), Job()
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    job.check(
        (await site.python(site.client.agent("coder").run(job.prompt(), files=folder))).answer
    )
    job.check(await site.cli("run", "coder", job.prompt(), "--files", folder))
    body = {"agent": "coder", "input": job.prompt(), "files": files}
    job.check((await run_by_http(site, body))["answer"])


@feature("List a workspace", *FILES)
async def list_files(site: Site, size: int) -> None:
    id, count = await revised(site, size), size + size // 50
    expect(count, len(await site.python(site.client.get_run(id).workspace.files())))
    expect(count, len(json.loads(await site.cli("files", id, "--json"))))
    expect(count, len((await site.http(f"/runs/{id}/workspace")).json()))


@feature("A workspace's diff", *FILES)
async def diff(site: Site, size: int) -> None:
    id = await revised(site, size)
    patch = await site.python(site.client.get_run(id).workspace.diff())
    expect(size // 10, patch.count("+Revised"))
    expect(patch, await site.cli("diff", id), (await site.http(f"/runs/{id}/workspace/diff")).text)


@feature("Download a workspace", *FILES)
async def download_workspace(site: Site, size: int) -> None:
    id, folders = await revised(site, size), (site.new_path(), site.new_path())
    await site.python(site.client.get_run(id).workspace.download(folders[0]))
    await site.cli("download", id, "--workspace", "--to", folders[1])
    expect(size, *(len(list(folder.glob("*/*"))) for folder in folders))
    archive = await site.http(f"/runs/{id}/workspace/archive")
    with tarfile.open(fileobj=io.BytesIO(archive.content)) as tar:
        expect(size, sum(member.isfile() for member in tar))
