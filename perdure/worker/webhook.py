"""A webhook, signed by the Standard Webhooks scheme, and the worker that calls it."""

import asyncio
import base64
import hmac
import logging
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from contextvars import ContextVar
from datetime import timedelta
from typing import Any

import httpx
from temporalio import activity
from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError
from temporalio.worker import Worker

from perdure.log import log
from perdure.protocol import names
from perdure.protocol.activity_io import Delivery, ExecutionEnd, Notification
from perdure.protocol.errors import PerdureError, RunError, failure_of
from perdure.protocol.payloads import pack, unpack
from perdure.protocol.status import RunStatus
from perdure.providers.clients import spell_out_socks
from perdure.store.budget_alerts import Alert, Alerts
from perdure.store.store import Store
from perdure.temporal.executions import lineage, reset_into
from perdure.temporal.failures import translated
from perdure.timings import TIMINGS

MIN_KEY_BYTES = 24
MAX_DELIVERIES = 100
DRAIN = timedelta(seconds=1)

_STOPPED = ("cancelled", "terminated", "timed_out")


# httpx logs the URL of each request.
_is_sending = ContextVar("is_sending", default=False)
logging.getLogger("httpx").addFilter(lambda _: not _is_sending.get())


class Webhook:
    """Hears when a run needs approval, pauses or ends, and when a budget runs low.

    Public members: none.

    Args:
        url: Where to POST. It may hold a token: it is as secret as the secret.
        secret: `whsec_` and the key in base64, as the receiver has it.
    """

    def __init__(self, url: str, secret: str) -> None:
        self._url, self._key = _parse_url(url.strip()), _parse_secret(secret.strip())

    def request(self, id: str, body: bytes) -> httpx.Request:
        now = str(int(time.time()))
        digest = hmac.digest(self._key, f"{id}.{now}.".encode() + body, "sha256")
        headers = {
            "content-type": "application/json",
            "user-agent": "perdure",
            "webhook-id": id,
            "webhook-timestamp": now,
            "webhook-signature": f"v1,{base64.b64encode(digest).decode()}",
        }
        return httpx.Request("POST", self._url, headers=headers, content=body)


def _parse_url(text: str) -> httpx.URL:
    try:
        url = httpx.URL(text)
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host or (url.port or 0) > 65535:
        raise PerdureError("invalid_input", "the webhook's URL must be like https://host/path")
    return url


def _parse_secret(text: str) -> bytes:
    encoded = text.removeprefix("whsec_").rstrip("=")
    try:
        key = base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
    except ValueError:
        key = b""
    if len(key) < MIN_KEY_BYTES:
        raise PerdureError(
            "invalid_input",
            f"the webhook's secret must be {MIN_KEY_BYTES} or more bytes in base64; "
            "make one with: echo whsec_$(openssl rand -base64 32)",
        )
    return key


@asynccontextmanager
async def notifier(
    client: Client, task_queue: str, build: Mapping[str, Any], webhook: Webhook, store: Store
) -> AsyncIterator[None]:
    """Run the worker that calls the webhook. It has its own slots, so it delays no run."""

    @activity.defn(name=names.SEND_WEBHOOK)
    async def send(raw: RawValue) -> None:
        delivery = unpack(raw, Delivery)
        info, request = activity.info(), webhook.request(delivery.id, delivery.body.encode())
        await _post(http, request, workflow=info.workflow_id, attempt=info.attempt)

    spell_out_socks()
    async with (
        httpx.AsyncClient(timeout=None, follow_redirects=False) as http,
        Worker(
            client,
            task_queue=names.webhook_queue(task_queue),
            activities=[send, _read_ending],
            max_concurrent_activities=MAX_DELIVERIES,
            graceful_shutdown_timeout=DRAIN,
            **build,
        ),
    ):
        prefix = names.conversation_key(client.namespace, "")
        alerting = asyncio.create_task(_send_alerts(http, webhook, store, prefix))
        try:
            yield
        finally:
            alerting.cancel()


async def _send_alerts(
    http: httpx.AsyncClient, webhook: Webhook, store: Store, prefix: str
) -> None:
    """Keep delivering the news of a namespace's budgets, which belongs to no workflow."""
    alerts = Alerts(store.database, prefix)

    async def send(alert: Alert) -> None:
        try:
            await _post(http, webhook.request(alert.id, alert.body.encode()), alert=alert.id)
        except ApplicationError as error:
            if not error.non_retryable:
                await alerts.put_off(alert)
                return
        await alerts.drop(alert)

    while True:
        await asyncio.sleep(TIMINGS.budget_alerts)
        try:
            if not await store.budgets.has_any(prefix):
                continue
            await store.budgets.settle(prefix)
            while due := await alerts.take(2 * TIMINGS.webhook_answer):
                await asyncio.gather(*map(send, due))
        except Exception as error:
            log.warning("could not send the alerts of budgets", error=str(error))


async def _post(http: httpx.AsyncClient, request: httpx.Request, **subject: object) -> None:
    """Send the request, or raise why it was not accepted. The `subject` is for the log."""
    _is_sending.set(True)
    status = None
    try:
        async with asyncio.timeout(TIMINGS.webhook_answer):
            # The body is never read: it could be endless, or echo the URL.
            response = await http.send(request, stream=True)
            await response.aclose()
        if response.is_success:
            return
        status = response.status_code
        problem = f"the webhook answered {status}"
    except TimeoutError:
        problem = f"the webhook did not answer in {TIMINGS.webhook_answer} s"
    except Exception as error:  # Its message could quote the URL.
        problem = f"the webhook could not be reached ({type(error).__name__})"
    log.warning("webhook failed", error=problem, **subject)
    raise ApplicationError(problem, type="webhook", non_retryable=status == httpx.codes.GONE)


@activity.defn(name=names.READ_ENDING)
async def _read_ending(raw: RawValue) -> RawValue:
    """Say whether the watched execution has ended, and if its run has, what to deliver."""
    news = unpack(raw, Notification)
    # The execution after a reset takes this one's place. One after a rollover has its own watcher.
    executions = await lineage(activity.client(), news.id, news.execution)
    described = next(each for each in executions if not reset_into(each))
    if not described.close_time or described.status == WorkflowExecutionStatus.CONTINUED_AS_NEW:
        return pack(ExecutionEnd(is_running=not described.close_time))
    status = RunStatus(state="completed")
    handle = activity.client().get_workflow_handle(
        news.id, run_id=described.run_id, result_type=RawValue
    )
    try:
        with translated(news.id):
            await handle.result(follow_runs=False)
    except RunError as error:
        state = error.kind if error.kind in _STOPPED else "failed"
        status = RunStatus(state=state, error=failure_of(error).brief())
    if news.type == "job.ended" and status.state in ("completed", "cancelled"):
        return pack(ExecutionEnd())  # The job has told of that itself, with its counts.
    # The notification was sent ahead, and the run may have been handed to another agent since.
    if isinstance(owner := await described.memo_value("agent", None), str):
        news.agent = owner
    # A reset can leave two workflows watching one execution, which then send the same message.
    id = f"perdure-ended-{described.run_id}"
    return pack(ExecutionEnd(delivery=Delivery.of(news, status, described.close_time, id)))
