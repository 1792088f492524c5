"""The servers that all systems share, and a worker of any system on them."""

import asyncio
import os
import sys
import tempfile
import uuid
from collections.abc import AsyncIterator, Awaitable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import psutil
from psycopg import AsyncConnection
from temporalio.api.enums.v1 import DescribeTaskQueueMode
from temporalio.api.history.v1 import HistoryEvent
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client
from temporalio.service import RPCError

import perdure
from benchmarks.callers import PerdureRun, Run, WorkflowRun
from benchmarks.processes import HOST, child, cpu_seconds, free_port, postgres, until
from benchmarks.report import Results
from benchmarks.script import Job
from benchmarks.systems import FLOOR, OURS
from perdure.protocol.activity_io import HEARTBEAT_SECONDS
from perdure.worker.dev_server import dev_server

ROOT = Path(__file__).parent.parent
LOGS = ROOT / "build" / "bench-logs"


def python_of(system: str) -> Path:
    if system in (*OURS, FLOOR):
        return Path(sys.executable)
    return ROOT / f".venv-bench-{system}" / "bin" / "python"


@dataclass
class Worker:
    system: str
    queue: str
    process: psutil.Process
    temporal: Client
    ours: perdure.Client | None
    always_streams: bool = False
    """Whether a peer streams unpaced answers too, as Perdure does."""

    async def start(self, job: Job, padding: int = 0) -> Run:
        return await self.send(job.prompt(padding), self.always_streams or bool(job.rate))

    async def send(self, prompt: str, streamed: bool = False) -> Run:
        if self.ours:
            return await PerdureRun.start(self.ours, prompt)
        return await WorkflowRun.start(self.temporal, self.queue, prompt, streamed)

    async def complete(self, job: Job) -> Run:
        run = await self.start(job)
        job.check(await run.answer())
        return run

    async def is_idle(self) -> bool:
        before = cpu_seconds(self.process)
        await asyncio.sleep(0.25)
        return cpu_seconds(self.process) - before < 0.015

    async def is_polling(self) -> bool:
        if self.process.status() == psutil.STATUS_ZOMBIE:
            raise RuntimeError(f"the worker exited: see {LOGS.relative_to(ROOT)}")
        request = DescribeTaskQueueRequest(
            namespace=self.temporal.namespace,
            task_queue=TaskQueue(name=self.queue),
            # The plain mode sees one partition, where a second worker may not show for a minute.
            api_mode=DescribeTaskQueueMode.DESCRIBE_TASK_QUEUE_MODE_ENHANCED,
            report_pollers=True,
        )
        queue = await self.temporal.workflow_service.describe_task_queue(request)
        return any(
            poller.identity.startswith(f"{self.process.pid}@")
            for version in queue.versions_info.values()
            for kind in version.types_info.values()
            for poller in kind.pollers
        )


@dataclass
class Lab:
    temporal: Client
    provider: psutil.Process
    http: httpx.AsyncClient
    folder: Path
    stores: dict[str, str]
    quick: bool
    results: Results = field(default_factory=Results)

    async def on_server(self, temporal: Client, system: str) -> "Lab":
        """Return this lab with another Temporal server, and so with a new store for the system."""
        name, stores = f"store_{uuid.uuid4().hex}", dict(self.stores)
        if system == "perdure-postgres":
            async with await AsyncConnection.connect(stores[system], autocommit=True) as connection:
                await connection.execute(f"CREATE DATABASE {name}")
            stores[system] = urlsplit(stores[system])._replace(path=f"/{name}").geturl()
        elif system in stores:
            stores[system] = f"sqlite:///{self.folder}/{name}.db"
        return replace(self, temporal=temporal, stores=stores)

    async def gate(self, name: str, verb: str = "count") -> int:
        """Returns how many requests have named the gate."""
        return int((await self.http.get(f"/{name}/{verb}")).json())

    async def arrival(self, gate: str, count: int) -> None:
        async def arrived() -> bool:
            return await self.gate(gate) >= count

        await until(arrived)

    @asynccontextmanager
    async def worker(
        self, system: str, queue: str = "", program: Sequence[str] = (), **settings: str
    ) -> AsyncIterator[Worker]:
        """A fresh process. It has a task queue of its own unless it is to share `queue`.

        A `program` is a module and its arguments, to run in place of the system's usual worker.
        """
        queue, store = queue or uuid.uuid4().hex, self.stores.get(system)
        env = {
            "PATH": os.environ["PATH"],
            "TEMPORAL_ADDRESS": self.temporal.service_client.config.target_host,
            "TEMPORAL_CONFIG_FILE": os.devnull,
            "OPENAI_BASE_URL": str(self.http.base_url.join("v1")),
            "OPENAI_API_KEY": "scripted",
            "PERDURE_TASK_QUEUE": queue,
            "PERDURE_STORE": store or "",
            "BENCH_HEARTBEAT": str(HEARTBEAT_SECONDS),
            **settings,
        }
        module = f"benchmarks.workers.{'perdure' if store else system.replace('-', '_')}"
        program = program or [*(["perdure", "worker"] if store else []), module]
        command = [str(python_of(system)), "-m", *program]
        async with AsyncExitStack() as stack:
            process = stack.enter_context(child(command, LOGS / f"{system}.log", env=env, cwd=ROOT))
            ours = None
            if store:
                client = perdure.Client(self.temporal, task_queue=queue, store=store)
                ours = await stack.enter_async_context(client)
            worker = Worker(system, queue, process, self.temporal, ours)
            await until(worker.is_polling, 0.1)
            yield worker

    async def history(self, run: Run) -> AsyncIterator[HistoryEvent]:
        """The events of all of a run's executions, the newest execution first."""
        execution = None
        while execution != "":
            handle = self.temporal.get_workflow_handle(run.id, run_id=execution)
            async for event in handle.fetch_history_events():
                if event.event_id == 1:
                    started = event.workflow_execution_started_event_attributes
                    execution = started.continued_execution_run_id
                yield event

    async def terminate(self, run: Run) -> None:
        with suppress(RPCError):  # It has ended already.
            await self.temporal.get_workflow_handle(run.id).terminate()

    async def stage(
        self, system: str, figures: Sequence[str], seconds: float, work: Awaitable[None]
    ) -> None:
        """Where the work fails or runs out of time, its missing figures say so."""
        try:
            await asyncio.wait_for(work, seconds)
        except Exception as error:
            while isinstance(error, ExceptionGroup):
                error = error.exceptions[0]
            why = f"over {seconds:.0f} s" if isinstance(error, TimeoutError) else repr(error)
            self.results.failures.append(f"{system}, {', '.join(figures)}: {why}")
            for figure in figures:
                self.results.figures[figure].setdefault(system, "not measured")


@asynccontextmanager
async def open_lab(systems: Sequence[str], quick: bool) -> AsyncIterator[Lab]:
    LOGS.mkdir(parents=True, exist_ok=True)
    for log in LOGS.glob("*.log"):
        log.unlink()
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="perdure-bench-")))
        port = free_port()
        command = [sys.executable, "-m", "benchmarks.provider", str(port)]
        provider = stack.enter_context(child(command, LOGS / "provider.log", cwd=ROOT))
        http = httpx.AsyncClient(base_url=f"http://{HOST}:{port}", trust_env=False, timeout=30)
        await stack.enter_async_context(http)
        stores = {"perdure-sqlite": f"sqlite:///{folder}/store.db"}
        if "perdure-postgres" in systems:
            url = await stack.enter_async_context(postgres(LOGS / "postgres.log"))
            stores["perdure-postgres"] = url
        server = await stack.enter_async_context(dev_server())
        yield Lab(server.client, provider, http, folder, stores, quick)
