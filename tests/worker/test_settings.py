"""Settings as a file with Windows line ends leaves them in the environment."""

from perdure import Client
from perdure.worker.settings import WorkerSettings


async def test_a_client_and_a_worker_trim_their_variables(temporal, monkeypatch):
    given = {"TASK_QUEUE": "orders", "TRACING": "1", "METRICS_HOST": "::1", "METRICS_PORT": ""}
    for name, value in given.items():
        monkeypatch.setenv(f"PERDURE_{name}", f"{value}\r")
    settings = WorkerSettings()
    assert settings.task_queue == Client(temporal.client, store=False).task_queue == "orders"
    assert (settings.tracing, settings.metrics_host, settings.metrics_port) == (True, "::1", None)
