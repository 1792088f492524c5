import socket
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import platformdirs
import pytest
from temporalio.testing import WorkflowEnvironment

from perdure.protocol.errors import PerdureError
from perdure.worker.dev_server import dev_server, find_temporal

FAKE_CONDA = """
import pathlib, sys
program = pathlib.Path(sys.argv[sys.argv.index("--prefix") + 1], "bin", "temporal")
program.parent.mkdir(parents=True)
program.write_text("the server")
program.chmod(0o755)
"""


@pytest.fixture
def put_on_path(tmp_path, monkeypatch):
    """A machine with an empty cache, and only the programs that a test gives it."""
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda name: tmp_path / "cache" / name)

    def put(name, source=""):
        program = tmp_path / name
        program.write_text(f"#!{sys.executable}\n{source}")
        program.chmod(0o755)
        return program

    return put


@pytest.mark.slow
async def test_a_restarted_server_keeps_its_workflows_and_serves_the_ui(tmp_path):
    database = tmp_path / "new folder" / "temporal.db"
    async with dev_server(database=database) as server:
        assert server.address.startswith("127.0.0.1:")
        assert server.ui_url is None
        await server.client.start_workflow("Any", id="kept", task_queue="nobody")
    async with dev_server(database=database, ui=True) as server:
        assert (await server.client.get_workflow_handle("kept").describe()).workflow_type == "Any"
        async with httpx.AsyncClient(transport=httpx.AsyncHTTPTransport(retries=8)) as http:
            assert "<html" in (await http.get(server.ui_url, timeout=None)).text


@pytest.mark.parametrize("option", ["port", "ui_port"])
async def test_a_port_in_use_is_named(option):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(PerdureError, match=f"Port {port} is not available"):
            async with dev_server(ui=True, **{option: port}):
                pass


def test_the_program_on_path_comes_first(put_on_path):
    put_on_path("conda", FAKE_CONDA)
    program = put_on_path("temporal")
    assert find_temporal() == program


def test_concurrent_installs_leave_one_whole_program(put_on_path, capsys):
    conda = put_on_path("conda", FAKE_CONDA)
    with ThreadPoolExecutor() as pool:
        [program] = set(pool.map(lambda _: find_temporal(), range(4)))
    assert program.read_text() == "the server"
    assert list(program.parent.iterdir()) == [program]
    assert "Installing conda-forge's temporalio-cli" in capsys.readouterr().err
    conda.unlink()
    assert find_temporal() == program


async def test_when_nothing_works_the_error_says_how_to_install(put_on_path, monkeypatch, capsys):
    async def failed_download(**options):
        assert options["dev_server_existing_path"] is None
        raise RuntimeError("no route")

    put_on_path("conda", "raise SystemExit('offline')")
    monkeypatch.setattr(WorkflowEnvironment, "start_local", failed_download)
    with pytest.raises(PerdureError, match=r"Install the Temporal CLI.*no route"):
        async with dev_server():
            pass
    assert "could not install it: offline" in capsys.readouterr().err


async def test_a_program_that_does_not_start_is_named(put_on_path, timings):
    timings.dev_server_start = 0.2
    program = put_on_path("temporal", "raise SystemExit(1)")
    with pytest.raises(PerdureError, match=f"{program} did not start"):
        async with dev_server():
            pass
