"""The demo's worker processes."""

import asyncio
import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import NoReturn, Self

from perdure.protocol.errors import PerdureError


class WorkerProcess:
    """A real `perdure worker`, kept apart from the user's own Temporal and Perdure settings."""

    def __init__(self, folder: Path, settings: Mapping[str, str]) -> None:
        self._folder = folder
        self._log = folder / "worker.log"
        no_profiles = folder / "temporal.toml"
        no_profiles.touch()
        self._environment = {
            **{k: v for k, v in os.environ.items() if not k.startswith(("TEMPORAL_", "PERDURE_"))},
            "TEMPORAL_CONFIG_FILE": str(no_profiles),
            **settings,
        }

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    @property
    def pid(self) -> int:
        return self._process.pid

    def start(self) -> None:
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-m", "perdure", "worker", "perdure.cli.demo.agent"],
                cwd=self._folder,
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    async def raise_when_lost(self) -> NoReturn:
        """Otherwise the demo would wait forever on a worker that couldn't start."""
        while self._process.poll() is None:
            await asyncio.sleep(0.2)
        last_words = self._log.read_text(errors="replace")[-1000:]
        raise PerdureError("demo", f"the worker exited by itself: {last_words}")
