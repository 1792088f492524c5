"""Temporal, PostgreSQL and the workers as processes, and what can befall them."""

import asyncio
import os
import re
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from random import Random

from chaos.model import Model
from chaos.records import Recorder
from postgres import Postgres
from servers import Nginx, RestartableTemporal, SilentProxy

ROOT = Path(__file__).parents[1]
RELEASE = "a27a33b"
FIRST_WORKERS = ("first-1", "first-2")
OLD_WORKERS = ("old-1", "old-2", "old-3")
WORKERS = ("worker-1", "worker-2", "worker-3")
DEPLOYED_WORKERS = ("deployed-1", "deployed-2", "deployed-3")
RESTORED_WORKERS = ("restored-1", "restored-2", "restored-3")
"""agents.py goes by the names of the workers."""
FAULTS = ("kill", "freeze", "temporal", "postgres", "silence", "kill", "freeze")
RUNS_PER_ROUND_OF_FAULTS = 500
FREEZE_SECONDS = 14
"""Past the heartbeat timeout, so that others have taken over when the worker comes back."""
OUTAGE_SECONDS = 2
SILENCE_SECONDS = 5
"""The connections that were used meanwhile stay dead, so the harm lasts longer."""
GAP_SECONDS = 1
"""The least time between faults, of which a short trial has many due at once."""
AIM_SECONDS = 3
"""How long a fault waits for a model call to hit."""
WORKFLOW_BUGS = re.compile(rb"(?:invalid command sequence|TMPRL1100).*")
"""Refused commands and nondeterminism. A run can get past either by luck, so only the log tells."""


def plan_faults(seed: int, runs: int, first: int, stories: int) -> dict[int, str]:
    """Each fault, by the number of the story that it precedes."""
    faults = list(FAULTS) * max(1, runs // RUNS_PER_ROUND_OF_FAULTS)
    Random(seed).shuffle(faults)
    return {first + (stories - first) * i // len(faults): fault for i, fault in enumerate(faults)}


def unpack_release(folder: Path) -> Path:
    command = ["git", "-C", str(ROOT), "archive", RELEASE, "perdure"]
    archive = subprocess.run(command, capture_output=True)
    if archive.returncode:
        reason = archive.stderr.decode().strip()
        sys.exit(f"the upgrade needs a git clone that has the commit {RELEASE} ({reason})")
    folder.mkdir()
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder


async def until(condition: Callable[[], object]) -> None:
    while not condition():
        await asyncio.sleep(0.2)


class Cluster:
    """The latest release's workers serve first. `upgrade` and then `deploy` replace them."""

    def __init__(
        self,
        temporal: RestartableTemporal,
        nginx: Nginx,
        postgres: Postgres,
        proxy: SilentProxy,
        env: Mapping[str, str],
        model: Model,
        record: Recorder,
    ) -> None:
        self._temporal, self._postgres, self._proxy = temporal, postgres, proxy
        self._model, self._record = model, record
        # The user's own settings could lead a worker to a real server.
        self._env = {
            **{name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ},
            **env,
            "TEMPORAL_ADDRESS": nginx.address,
            "TEMPORAL_CONFIG_FILE": os.devnull,
            "CHAOS_FOLDER": str(record.folder),
        }
        self._workers: dict[str, subprocess.Popen[bytes]] = {}
        self._serving: tuple[str, ...] = OLD_WORKERS
        self._draining: set[str] = set()
        self._struck: set[str] = set()
        self._log_size_at_kill: dict[str, int] = {}
        self._aiming = asyncio.Lock()
        self.upgraded = asyncio.Event()

    def start_first_workers(self, store: str) -> None:
        """Start two of today's workers together, so that they race to set up the namespace.

        They serve no runs. Their store is not the trial's, which the old workers must create.
        """
        for name in FIRST_WORKERS:
            self._spawn(name, ROOT, PERDURE_TASK_QUEUE="first", PERDURE_STORE=store)

    async def start(self, release: Path) -> None:
        """Return once the old workers have created the store. Today's client would upgrade it."""
        for name in OLD_WORKERS:
            self._spawn(name, release, ROOT, TEMPORAL_ADDRESS=self._temporal.address)
        await self._await_log((*FIRST_WORKERS, *OLD_WORKERS), b'"serving"')
        while not await self._postgres.execute("SELECT 1 FROM pg_tables WHERE tablename = 'runs'"):
            await asyncio.sleep(0.1)
        await self._drain(FIRST_WORKERS)

    def stop(self) -> None:
        for name, process in self._workers.items():
            process.kill()
            process.wait()
            log = self._log(name)
            self._record("workers", worker=name, fenced=log.count(b'"kind": "fenced"'))
            for line in WORKFLOW_BUGS.findall(log) if name not in OLD_WORKERS else ():
                self._record("errors", run=name, error=line.decode(errors="replace"))

    def restart_unopened(self) -> None:
        """A worker exits if it starts while a server is away, and a supervisor would try again."""
        for name in self._serving:
            if self._never_opened(name):
                self._spawn(name, ROOT)

    def exited(self) -> list[str]:
        """The workers that have ended by themselves, or have failed to drain."""
        codes = {name: process.poll() for name, process in self._workers.items()}
        return [
            f"{name} (status {code})"
            for name, code in codes.items()
            if (code or (code == 0 and name not in self._draining)) and not self._never_opened(name)
        ]

    async def upgrade(self) -> None:
        await self._replace("upgrade", WORKERS)
        await self._await_ends(OLD_WORKERS)
        self.upgraded.set()

    async def deploy(self, successors: tuple[str, ...]) -> None:
        """Bring in workers with changed agents. Other faults wait until they serve."""
        async with self._aiming:
            await until(lambda: not self._struck)
            leaving = self._serving
            await self._replace("deploy", successors)
        await self._await_ends(leaving)

    async def strike(self, fault: str) -> None:
        """Do it in the middle of a model call, and return once it is undone."""
        async with self._aiming:
            await asyncio.sleep(GAP_SECONDS)
            while True:
                worker = await self._aim()
                target = worker if fault in ("kill", "freeze") else fault
                if worker in self._serving and target not in self._struck:
                    break
        self._struck.add(target)
        self._record("faults", fault=fault, target=target)
        if fault == "kill":
            self._workers[target].kill()
            self._workers[target].wait()
            self._log_size_at_kill[target] = len(self._log(target))
            self._spawn(target, ROOT)
        elif fault == "freeze":
            self._workers[target].send_signal(signal.SIGSTOP)
            await asyncio.sleep(FREEZE_SECONDS)
            self._workers[target].send_signal(signal.SIGCONT)
        elif fault == "silence":
            self._proxy.is_silent = True
            await asyncio.sleep(SILENCE_SECONDS)
            self._proxy.is_silent = False
        else:
            await (self._temporal.kill() if fault == "temporal" else self._postgres.crash())
            await asyncio.sleep(OUTAGE_SECONDS)
            await (self._temporal if fault == "temporal" else self._postgres).start()
        self._struck.remove(target)

    async def _replace(self, fault: str, successors: tuple[str, ...]) -> None:
        """Start the new workers once those that serve have stopped polling, while they drain."""
        await self._aim()
        self._record("faults", fault=fault, target=fault)
        leaving, self._serving = self._serving, successors
        await self._drain(leaving)
        for name in successors:
            self._spawn(name, ROOT)
        await self._await_log(successors, b'"serving"')

    async def _drain(self, names: tuple[str, ...]) -> None:
        self._draining.update(names)
        for name in names:
            self._workers[name].terminate()
        notice = b"finishing the calls under way"
        await until(lambda: all(self._has_ended(n) or notice in self._log(n) for n in names))

    def _has_ended(self, name: str) -> bool:
        return self._workers[name].poll() is not None

    def _never_opened(self, name: str) -> bool:
        """Whether a worker that started among the faults has ended before it did any work."""
        if name not in self._workers or self._workers[name].poll() not in (1, -signal.SIGTERM):
            return False
        log = self._log(name)[self._log_size_at_kill.get(name, 0) :]
        met_a_fault = name in self._log_size_at_kill or b"error: store_unavailable" in log
        return met_a_fault and b'"run_id"' not in log

    async def _await_ends(self, names: tuple[str, ...]) -> None:
        await until(lambda: all(map(self._has_ended, names)))

    async def _aim(self) -> str:
        """A worker in a model call. The last runs may make no more, and then any worker will do."""
        try:
            return await asyncio.wait_for(self._model.next_caller(), AIM_SECONDS)
        except TimeoutError:
            return min(self._serving, key=self._struck.__contains__)

    async def _await_log(self, names: tuple[str, ...], text: bytes) -> None:
        await until(lambda: all(text in self._log(name) for name in names))

    def _log(self, name: str) -> bytes:
        return (self._record.folder / f"{name}.log").read_bytes()

    def _spawn(self, name: str, *sources: Path, **settings: str) -> None:
        # The provider tells workers apart by their keys.
        env = {**self._env, **settings, "OPENAI_API_KEY": name, "CHAOS_WORKER": name}
        env["PERDURE_WORKSPACE_CACHE"] = str(self._record.folder / "disks" / name)
        env["PYTHONPATH"] = os.pathsep.join(map(str, sources))
        command = [sys.executable, "-m", "perdure", "worker", "chaos.agents", "--json"]
        with (self._record.folder / f"{name}.log").open("ab") as log:
            self._workers[name] = subprocess.Popen(
                command, env=env, cwd=self._record.folder, stdout=log, stderr=log
            )
