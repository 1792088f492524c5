"""What a workspace costs to save and to restore, beside git and tar on the same files."""

import asyncio
import os
import random
import shutil
import subprocess
import tarfile
import tempfile
import time
import uuid
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from benchmarks.lab import Lab
from benchmarks.systems import OURS
from perdure import Agent, RunContext, tool
from perdure.client.downloads import Download
from perdure.protocol.workspace_entries import WorkspaceState
from perdure.snapshots.cache import FolderCache
from perdure.snapshots.reading import StoredWorkspace
from perdure.snapshots.snapshots import Snapshots
from perdure.store.database import query
from perdure.store.store import Store
from perdure.testing import Reply, ToolCall, environment
from perdure.workspace import Unsandboxed, Workspace

FIGURES = (
    "workspace_git",
    "workspace_save",
    "workspace_tarfile",
    "workspace_save_tarfile",
    "workspace_tar",
    "workspace_save_tar",
    "workspace_save_tenfold",
    "workspace_untarfile",
    "workspace_restore",
    "workspace_untar",
    "workspace_restore_tar",
    "workspace_growth",
    "workspace_read",
    "workspace_read_tenfold",
    "workspace_history_none",
    "workspace_history",
)
DEADLINE = 300
FILE_BYTES = 8000
FILES_PER_FOLDER = 20
CHANGED = 3


def path_of(number: int) -> str:
    folder = number // FILES_PER_FOLDER
    return f"package{folder // 25}/module{folder % 25}/file{number}.py"


def text(chance: random.Random, size: int) -> bytes:
    return chance.randbytes(size // 2).hex().encode()


def run(*command: str | Path, cwd: Path) -> None:
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    subprocess.run(command, cwd=cwd, env=env, check=True, capture_output=True)


@dataclass
class Bench:
    """A conversation with a workspace of `count` files, and the times taken on it in ms."""

    store: Store
    cache: FolderCache
    place: Path
    count: int
    root: str = ""
    key: str = field(default_factory=lambda: uuid.uuid4().hex)
    chance: random.Random = field(default_factory=lambda: random.Random(0))
    samples: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))

    @contextmanager
    def timing(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.samples[name].append((time.perf_counter() - start) * 1000)

    async def fill(self, size: int) -> None:
        files = {path_of(number): text(self.chance, size) for number in range(self.count)}
        self.root = await Snapshots(self.store, self.key).save(files, creates=True)

    async def step(self, twin: Path | None = None) -> None:
        """Change three files, also in the `twin`, and time all that the worker adds to that."""
        numbers = self.chance.sample(range(self.count), CHANGED)
        changes = {path_of(number): text(self.chance, FILE_BYTES) for number in numbers}
        await asyncio.sleep(0.02)  # A model's call lies between two steps.
        with self.timing("save"):
            async with self.cache.folder(self.key, self.root) as folder:
                for path, content in changes.items():
                    (folder.path / path).write_bytes(content)
                saved = await folder.save()
                await self.store.trees.write(self.key, saved.blobs)
        self.root = saved.root
        for path, content in changes.items() if twin else ():
            (twin / path).write_bytes(content)
        with self.timing("read"):
            reading = self.cache.folder(self.key, self.root, read_only=True, trusted=True)
            async with reading as folder:
                found = {path: (folder.path / path).read_bytes() for path in changes}
        if found != changes:
            raise RuntimeError("a step's files were not saved")

    async def download(self, folder: Path) -> None:
        """Save the latest snapshot in a folder, as a client does."""
        stored = StoredWorkspace(self.store, self.key, WorkspaceState(root=self.root))
        download = Download(folder, await stored.entries(""), overwrite=False)
        await download.run(stored.contents("", 0), None)

    async def stored_bytes(self) -> int:
        select = "SELECT SUM(length(body)) FROM blob_uses JOIN blobs USING (hash) "
        rows = await query(self.store.database, f"{select} WHERE conversation = ?", self.key)
        return int(rows[0][0])


@asynccontextmanager
async def open_bench(url: str, place: Path, count: int, size: int) -> AsyncIterator[Bench]:
    async with AsyncExitStack() as stack:
        stack.push_async_callback((store := await Store.open(url)).close)
        stack.push_async_callback((cache := FolderCache(store, place)).close)
        await (bench := Bench(store, cache, place, count)).fill(size)
        await bench.step()
        bench.samples.clear()
        yield bench


async def measure(lab: Lab, system: str) -> None:
    if system not in OURS:
        return
    count, steps, rounds = (200, 3, 1) if lab.quick else (10_000, 15, 3)
    with tempfile.TemporaryDirectory(dir=lab.folder) as name:
        place, url = Path(name), lab.stores[system]
        async with open_bench(url, place, count, FILE_BYTES) as bench:
            await bench.download(twin := place / "twin")
            growth = await _compare_saves(bench, twin, steps)
            _time_tarfile(bench, twin)
            for _ in range(rounds):
                await _compare_restores(bench, twin)
        _record(lab, system, bench, growth)
        if system == "perdure-sqlite":  # The rest doesn't depend on the store.
            await _measure_tenfold(lab, system, place, count * 10)
            await _compare_histories(lab, system, twin)


def _record(lab: Lab, system: str, bench: Bench, growth: float) -> None:
    took = {name: median(times) for name, times in bench.samples.items()}
    lab.results.record(
        system,
        **{f"workspace_{name}": figure for name, figure in took.items()},
        workspace_save_tarfile=took["save"],
        workspace_save_tar=took["save"],
        workspace_restore_tar=took["restore"],
        workspace_growth=growth,
    )
    lab.results.details["workspace"][system] = bench.samples


async def _measure_tenfold(lab: Lab, system: str, place: Path, count: int) -> None:
    # A step doesn't read the files that it leaves alone, so these can be empty.
    async with open_bench(lab.stores[system], place, count, 0) as bench:
        for _ in range(5):
            await bench.step()
    took = {f"workspace_{name}_tenfold": median(times) for name, times in bench.samples.items()}
    lab.results.record(system, **took)


async def _compare_saves(bench: Bench, twin: Path, steps: int) -> float:
    """Take turns with git, and return the bytes stored for each byte that has changed."""
    git = ("git", f"--git-dir={bench.place / 'git'}", f"--work-tree={twin}")
    run(*git, "init", cwd=twin)
    # Git reads a file again as long as it is of the same second as its index.
    past = time.time() - 10
    for number in range(bench.count):
        os.utime(twin / path_of(number), (past, past))
    run(*git, "-c", "core.looseCompression=0", "add", "-A", cwd=twin)
    run(*git, "write-tree", cwd=twin)
    os.sync()
    before = await bench.stored_bytes()
    for _ in range(steps):
        await bench.step(twin)
        with bench.timing("git"):
            run(*git, "add", "-A", cwd=twin)
            run(*git, "write-tree", cwd=twin)
    return (await bench.stored_bytes() - before) / (steps * CHANGED * FILE_BYTES)


def _time_tarfile(bench: Bench, twin: Path) -> None:
    with tempfile.TemporaryDirectory(dir=bench.place) as place:
        with bench.timing("tarfile"), tarfile.open(f"{place}/python.tar", "w") as archive:
            archive.add(twin, ".")
        with bench.timing("untarfile"), tarfile.open(f"{place}/python.tar") as archive:
            archive.extractall(f"{place}/python", filter="fully_trusted")


async def _compare_restores(bench: Bench, twin: Path) -> None:
    """Time the system's tar, and a restore by a worker that has never seen the files."""
    place = Path(tempfile.mkdtemp(dir=bench.place))
    with bench.timing("tar"):
        run("tar", "-cf", place / "system.tar", ".", cwd=twin)
    (place / "system").mkdir()
    with bench.timing("untar"):
        run("tar", "-xf", place / "system.tar", cwd=place / "system")
    cold = FolderCache(bench.store, place)
    async with AsyncExitStack() as stack:
        stack.push_async_callback(cold.close)
        with bench.timing("restore"):
            folder = await stack.enter_async_context(cold.folder(bench.key, bench.root))
        run("diff", "-r", folder.path, twin, cwd=place)
    shutil.rmtree(place)


async def _compare_histories(lab: Lab, system: str, files: Path) -> None:
    """Record the history of ten calls that write a file, and of ten that do nothing."""

    @tool(name="note", workspace=True)
    def write(ctx: RunContext, number: int) -> str:
        (ctx.workspace / f"note{number}").write_text("noted")
        return "Done"

    @tool(name="note")
    def pretend(number: int) -> str:
        return "Done"

    model, workspace = "openai:gpt-5.4", Workspace(sandbox=Unsandboxed())
    agents = [
        Agent("plain", model=model, tools=[pretend]),
        Agent("files", model=model, tools=[write], workspace=workspace),
    ]
    calls = (ToolCall("note", {"number": number}) for number in range(10))
    script = [*(Reply(calls=[call]) for call in calls), "Done"]
    async with environment(agents, script * 2, temporal=lab.temporal) as served:
        for figure, name, given in (("history_none", "plain", None), ("history", "files", files)):
            started = await served.client.agent(name).start("Take notes", files=given)
            await started.result()
            size = sum([event.ByteSize() async for event in lab.history(started)])
            lab.results.record(system, **{f"workspace_{figure}": size / 1000})
        if await started.workspace.read("note9") != b"noted":
            raise RuntimeError("the run's files were not saved")
