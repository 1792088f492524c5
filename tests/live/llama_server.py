"""llama.cpp's server with a small real model. Both are installed on first use."""

import asyncio
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import httpx
import platformdirs
import pytest
import small_model

from perdure.worker.dev_server import HOST
from servers import free_port
from support import eventually, kill

CACHE = platformdirs.user_cache_path("perdure")
MODEL_NAME = small_model.REPOSITORY.partition("/")[2]
CONTEXT_WINDOW = 512


def find_server():
    """The `llama-server` program, from PATH or conda-forge."""
    if on_path := shutil.which("llama-server"):
        return on_path
    prefix = CACHE / "llama.cpp"
    installed = prefix / ".installed"  # An interrupted install can leave the program there.
    if not installed.exists():
        conda = shutil.which("micromamba") or shutil.which("mamba") or shutil.which("conda")
        if not conda:
            pytest.exit("Put llama.cpp's `llama-server` on PATH, or micromamba to install it.", 1)
        shutil.rmtree(prefix, ignore_errors=True)
        source = ["--override-channels", "--channel", "conda-forge", "llama.cpp=*=cpu*"]
        subprocess.run(
            [conda, "create", "--yes", "--quiet", "--prefix", prefix, *source], check=True
        )
        installed.touch()
    return prefix / "bin" / "llama-server"


def find_model():
    """The model's GGUF file, which is built if the cache lacks it."""
    cached = CACHE / "models" / f"{MODEL_NAME}.gguf"
    if not cached.exists():
        cached.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cached.parent) as staging:
            small_model.build(staging).replace(cached)
    return cached


class LlamaServer:
    """A server on loopback that a test can kill and start again at the same address."""

    def __init__(self, log):
        self._log, self._port = log, free_port()
        self.url = f"http://{HOST}:{self._port}"

    async def __aenter__(self):
        await self.start()
        return self

    async def __aexit__(self, *exception):
        await self.kill()

    async def start(self):
        """Return once the model is loaded."""
        with self._log.open("a") as log:
            self._process = await asyncio.create_subprocess_exec(
                find_server(),
                *("--model", find_model(), "--alias", MODEL_NAME, "--offline"),
                *("--host", HOST, "--port", str(self._port)),
                *(
                    "--jinja",
                    "--chat-template-file",
                    Path(__file__).with_name("chat_template.jinja"),
                ),
                *("--ctx-size", str(CONTEXT_WINDOW), "--parallel", "1", "--cache-ram", "256"),
                *("--temp", "0", "--threads", "1", "--poll", "0"),
                env={**os.environ, "OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"},
                stdout=log,
                stderr=log,
            )
        try:
            await eventually(self._is_ready)
        except BaseException:
            await self.kill()
            raise

    async def kill(self):
        """With SIGKILL, so that an answer in progress is cut."""
        await kill(self._process)

    async def _is_ready(self):
        assert self._process.returncode is None, f"llama-server exited:\n{self._log.read_text()}"
        async with httpx.AsyncClient(trust_env=False, verify=False) as client:
            try:
                return (await client.get(f"{self.url}/health")).is_success
            except httpx.TransportError:
                return False
