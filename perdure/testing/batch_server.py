"""The HTTP side of both vendors' batch APIs, and of OpenAI's files."""

import asyncio
import json
import re
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from perdure.pacing import off_loop
from perdure.testing.anthropic import AnthropicWire
from perdure.testing.batches import ScriptedBatch
from perdure.testing.chat import ChatWire
from perdure.testing.playback import HttpRequest, HttpResponse, play_fault
from perdure.testing.responses import ResponsesWire
from perdure.testing.script import Fault, new_id
from perdure.testing.wire import Json, Rejected, WireFormat

if TYPE_CHECKING:
    from perdure.testing.provider import ScriptedProvider

OPENAI_REQUESTS, OPENAI_BYTES = 50_000, 200_000_000
ANTHROPIC_REQUESTS, ANTHROPIC_BYTES = 100_000, 256_000_000
DAY = 86_400

_ROUTE = re.compile(r"/v1/(files|batches|messages/batches)(?:/([^/]+)(?:/(\w+))?)?")
_ENDPOINTS: dict[str, type[WireFormat]] = {
    "/v1/responses": ResponsesWire,
    "/v1/chat/completions": ChatWire,
}
_CUSTOM_ID = re.compile(r"[a-zA-Z0-9_-]{1,64}")
_FILE_FIELDS = ("input_file_id", "output_file_id", "error_file_id")


class _StoredFile(NamedTuple):
    """The key that a file belongs to, and what the API says about the file."""

    key: str
    described: Json


class _LostReply(Exception):
    """The request took effect, but the client is not to hear that."""


class BatchServer:
    """Answers the requests about batches and files for a `ScriptedProvider`."""

    def __init__(self, provider: "ScriptedProvider") -> None:
        self._provider = provider
        self._files: dict[str, _StoredFile] = {}
        self._created: list[ScriptedBatch] = []

    async def close(self) -> None:
        await asyncio.gather(*(batch.close() for batch in self._created))

    async def answer(self, http: HttpRequest, response: HttpResponse) -> bool:
        """Answer the request, or return False if it is about something else."""
        if not (route := _ROUTE.fullmatch(http.path)):
            return False
        kind, id, action = route.groups()
        is_anthropic = kind == "messages/batches"
        wire = AnthropicWire if is_anthropic else ResponsesWire
        try:
            if kind == "files":
                reply = await self._about_files(http, id, action)
            elif id:
                reply = self._about_batch(http, self._batch(http, id, is_anthropic), action)
            elif http.method == "POST":
                reply = await self._create(http, is_anthropic)
            else:
                listed = self._visible(http, is_anthropic)
                reply = _page(http, list(map(_described, listed)), 1000 if is_anthropic else 100)
        except Rejected as rejected:
            play_fault(rejected.fault, wire, response)
        except _LostReply:
            response.cut()
        except (LookupError, TypeError, AttributeError, ValueError) as error:
            fault = Fault(400, message=f"A parameter is missing or of the wrong type: {error!r}")
            play_fault(fault, wire, response)
        else:
            await _play(reply, response)
        self._provider._notify()
        return True

    def _visible(self, http: HttpRequest, is_anthropic: bool) -> list[ScriptedBatch]:
        return [
            batch
            for batch in self._provider.batches
            if (batch.key, batch.api == "anthropic") == (_key(http), is_anthropic)
            and not (is_anthropic and batch.deleted)
        ]

    def _batch(self, http: HttpRequest, id: str, is_anthropic: bool) -> ScriptedBatch:
        for batch in self._visible(http, is_anthropic):
            if batch.id == id:
                return batch
        raise Rejected(f"No batch found with id '{id}'.", status=404)

    def _about_batch(
        self, http: HttpRequest, batch: ScriptedBatch, action: str | None
    ) -> Json | Iterator[bytes]:
        if batch.outage:
            raise Rejected.with_fault(batch.outage)
        is_running = batch.status == "in_progress"
        match http.method, action, batch.api:
            case "GET", None, _:
                batch.polls += 1
            case "POST", "cancel", _:
                if not is_running:
                    status = 400 if batch.api == "anthropic" else 409
                    raise Rejected("Cannot cancel a batch that has ended.", status=status)
                batch.end("cancelled")
            case ("GET", "results", "anthropic") | ("DELETE", None, "anthropic") if is_running:
                raise Rejected("The batch is still in progress. Cancel it, or wait for its end.")
            case "GET", "results", "anthropic":
                ids = reversed(batch.custom_ids)
                return (_line({"custom_id": id, "result": _result(batch, id)}) for id in ids)
            case "DELETE", None, "anthropic":
                batch.deleted = True
                return {"id": batch.id, "type": "message_batch_deleted"}
            case _:
                raise _unknown(http)
        return _described(batch)

    async def _create(self, http: HttpRequest, is_anthropic: bool) -> Json:
        provider = self._provider
        fault = provider.batch_faults.pop(0) if provider.batch_faults else None
        if isinstance(fault, Fault):
            raise Rejected.with_fault(fault)
        batch = await (self._message_batch if is_anthropic else self._file_batch)(http)
        provider.batches.append(batch)
        self._created.append(batch)
        described = _described(batch)
        if batch.errors:
            batch.end("failed")
        elif not provider.hold_batches:
            batch.release()
        if fault:
            raise _LostReply
        return described

    def _new(
        self, http: HttpRequest, wire: type[WireFormat], bodies: Iterable[tuple[str, Json]]
    ) -> ScriptedBatch:
        entries = [(id, wire.request_type(body, http.headers)) for id, body in bodies]
        answer = partial(self._provider._answer_in_batch, wire)
        return ScriptedBatch(wire.request_type.api, _key(http), entries, answer, self._ended)

    async def _message_batch(self, http: HttpRequest) -> ScriptedBatch:
        if len(http.body) > ANTHROPIC_BYTES:
            raise Rejected("The request exceeds the maximum size.", status=413)
        body = await off_loop(partial(json.loads, http.body), size=len(http.body))
        if not 0 < len(requests := body["requests"]) <= ANTHROPIC_REQUESTS:
            raise Rejected(f"requests: List should have 1 to {ANTHROPIC_REQUESTS} items")
        bodies: dict[str, Json] = {}
        for number, request in enumerate(requests):
            if not _CUSTOM_ID.fullmatch(id := request["custom_id"]) or id in bodies:
                rule = f"should be unique, and match '{_CUSTOM_ID.pattern}'"
                raise Rejected(f"requests.{number}.custom_id: String {rule}")
            bodies[id] = request["params"]
        return self._new(http, AnthropicWire, bodies.items())

    async def _file_batch(self, http: HttpRequest) -> ScriptedBatch:
        fields: Json = {"metadata": None, **json.loads(http.body)}
        if fields["endpoint"] not in _ENDPOINTS or fields["completion_window"] != "24h":
            raise Rejected("Invalid 'endpoint' or 'completion_window'.", "invalid_value")
        pairs = (fields["metadata"] or {}).items()
        if len(pairs) > 16 or any(len(key) > 64 or len(value) > 512 for key, value in pairs):
            raise Rejected("Invalid 'metadata': too many or too long.", param="metadata")
        content = self._content(http, fields["input_file_id"])
        read = partial(_read_input, content, fields["endpoint"])
        bodies, errors = await off_loop(read, size=len(content))
        batch = self._new(http, _ENDPOINTS[fields["endpoint"]], bodies.items())
        batch.fields, batch.errors = fields, errors
        return batch

    def _ended(self, batch: ScriptedBatch) -> None:
        if batch.api != "anthropic" and batch.status != "failed":
            files: dict[str, list[bytes]] = {}
            for id in reversed(batch.custom_ids):
                name = "output_file_id" if _kind(batch, id) == "succeeded" else "error_file_id"
                files.setdefault(name, []).append(_output_line(batch, id))
            for name, lines in files.items():
                stored = self._store(
                    batch.key, f"{batch.id}.jsonl", "batch_output", b"".join(lines)
                )
                batch.fields[name] = stored["id"]
        if not self._provider._record:
            batch.requests = []
        self._provider._notify()

    async def _about_files(
        self, http: HttpRequest, id: str | None, action: str | None
    ) -> Json | Iterator[bytes]:
        match http.method, id, action:
            case "POST", None, _:
                name, content = await off_loop(partial(_read_upload, http), size=len(http.body))
                return self._store(_key(http), name, "batch", content)
            case "GET", None, _:
                kept = (file for id, file in self._files.items() if id in self._provider.files)
                own = [file.described for file in kept if file.key == _key(http)]
                purpose = http.query.get("purpose")
                listed = [file for file in own if purpose in (None, file["purpose"])]
                return _page(http, listed, 10_000)
            case "GET", str(id), "content":
                content = self._content(http, id)
                return (content[at : at + 2**16] for at in range(0, len(content), 2**16))
            case "GET", str(id), None:
                self._content(http, id)
                return self._files[id].described
            case "DELETE", str(id), None:
                self._content(http, id)
                self._delete(id)
                return {"id": id, "object": "file", "deleted": True}
        raise _unknown(http)

    def _store(self, key: str, name: str, purpose: str, content: bytes) -> Json:
        id = new_id("file-")
        described = {"id": id, "object": "file", "filename": name, "purpose": purpose}
        facts = {"bytes": len(content), "created_at": int(time.time()), "status": "processed"}
        self._files[id], self._provider.files[id] = _StoredFile(key, described | facts), content
        return self._files[id].described

    def _content(self, http: HttpRequest, id: str) -> bytes:
        if id not in self._provider.files or self._files[id].key != _key(http):
            raise Rejected(f"No such File object: {id}", status=404)
        return self._provider.files[id]

    def _delete(self, id: str) -> None:
        del self._provider.files[id], self._files[id]
        for batch in self._provider.batches:
            if id in (own := [batch.fields.get(name) for name in _FILE_FIELDS]):
                batch.deleted = self._provider.files.keys().isdisjoint(own)


def _key(http: HttpRequest) -> str:
    bearer = http.headers.get("authorization", "").removeprefix("Bearer ")
    return http.headers.get("x-api-key") or bearer


def _unknown(http: HttpRequest) -> Rejected:
    return Rejected(f"Unknown request URL: {http.method} {http.path}", "unknown_url", 404)


async def _play(reply: Json | Iterator[bytes], response: HttpResponse) -> None:
    if isinstance(reply, dict):
        response.whole(200, json.dumps(reply).encode())
        return
    response.start_stream(headers={"content-type": "application/binary"})
    with suppress(ConnectionError):
        for chunk in reply:
            await response.send([chunk])
            await asyncio.sleep(0)
        response.end_stream()


def _page(http: HttpRequest, oldest_first: list[Json], most: int) -> Json:
    limit, listed = int(http.query.get("limit", 20)), oldest_first[::-1]
    if not 0 < limit <= most:
        raise Rejected(f"Invalid 'limit': expected a value from 1 to {most}.", param="limit")
    if after := http.query.get("after") or http.query.get("after_id"):
        listed = listed[[each["id"] for each in listed].index(after) + 1 :]
    ids = [each["id"] for each in listed[:limit]] or [None]
    page = {"object": "list", "data": listed[:limit], "has_more": len(listed) > limit}
    return page | {"first_id": ids[0], "last_id": ids[-1]}


def _read_upload(http: HttpRequest) -> tuple[str, bytes]:
    """The name and the content of the file in a multipart form."""
    boundary = http.headers["content-type"].split("boundary=")[1].encode()
    parts: dict[bytes, tuple[bytes, bytes]] = {}
    for part in (b"\r\n" + http.body).split(b"\r\n--" + boundary)[1:-1]:
        head, _, content = part.partition(b"\r\n\r\n")
        parts[re.findall(rb' name="(\w+)"', head)[0]] = head, content
    head, content = parts[b"file"]
    name = re.findall(rb'filename="(.*?)"', head)[0].decode()
    if parts[b"purpose"][1] != b"batch" or not name.endswith(".jsonl"):
        raise Rejected("The scripted provider takes only .jsonl files with the purpose 'batch'.")
    if len(content) > OPENAI_BYTES:
        raise Rejected("The file exceeds the maximum size.", status=413)
    return name, content


def _read_input(content: bytes, endpoint: str) -> tuple[dict[str, Json], list[Json]]:
    """The bodies in an input file by their ids, and the errors that make the file invalid."""
    bodies: dict[str, Json] = {}
    errors: list[Json] = []
    lines = content.splitlines()
    for number, text in enumerate(lines, 1):
        try:
            line = json.loads(text)
            first = next(iter(bodies.values()), line["body"])
            broken = {
                "duplicate_custom_id": line["custom_id"] in bodies,
                "invalid_url": (line["method"], line["url"]) != ("POST", endpoint),
                "mismatched_model": line["body"]["model"] != first["model"],
            }
            bodies[line["custom_id"]] = line["body"]
        except (ValueError, LookupError, TypeError):
            broken = {"invalid_json_line": True}
        errors += [_error(code, number) for code, is_broken in broken.items() if is_broken]
    if not 0 < len(lines) <= OPENAI_REQUESTS:
        errors.append(_error("too_many_tasks" if lines else "empty_file", None))
    return bodies, errors


def _error(code: str, line: int | None) -> Json:
    return {"code": code, "message": f"The file is invalid: {code}.", "param": None, "line": line}


def _line(value: Json) -> bytes:
    return f"{json.dumps(value, ensure_ascii=False)}\n".encode(errors="backslashreplace")


def _kind(batch: ScriptedBatch, id: str) -> str:
    """What became of a request, in Anthropic's words."""
    if id in batch.answers:
        return "succeeded" if batch.answers[id][0] == 200 else "errored"
    kinds = {"in_progress": "processing", "cancelled": "canceled", "failed": "errored"}
    return kinds.get(batch.status, "expired")


def _result(batch: ScriptedBatch, id: str) -> Json:
    kind = _kind(batch, id)
    if kind == "succeeded":
        return {"type": kind, "message": batch.answers[id][1]}
    if kind != "errored":
        return {"type": kind}
    if id in batch.answers:
        return {"type": kind, "error": batch.answers[id][1]}
    failure = Fault(500, message=batch.errors[0]["message"])
    return {"type": kind, "error": AnthropicWire.error_body(failure)}


def _output_line(batch: ScriptedBatch, id: str) -> bytes:
    line: Json = {"id": new_id("batch_req_"), "custom_id": id, "response": None, "error": None}
    if id in batch.answers:
        status, body = batch.answers[id]
        line["response"] = {"status_code": status, "request_id": new_id("req_"), "body": body}
    else:
        line["error"] = {"code": f"batch_{batch.status}", "message": "This request did not run."}
    return _line(line)


def _described(batch: ScriptedBatch) -> Json:
    is_running, total = batch.status == "in_progress", len(batch.custom_ids)
    if batch.api != "anthropic":
        done = sum(status == 200 for status, _ in batch.answers.values())
        counts = {"total": total, "completed": done, "failed": len(batch.answers) - done}
        errors = {"object": "list", "data": batch.errors} if batch.status == "failed" else None
        described = {"id": batch.id, "object": "batch", "created_at": int(batch.created_at)}
        state = {"status": batch.status, "request_counts": counts, "errors": errors}
        return {**dict.fromkeys(_FILE_FIELDS), **batch.fields, **described, **state}
    # Until the end, Anthropic counts every request as processing.
    kinds = Counter(
        ["processing"] * total if is_running else map(partial(_kind, batch), batch.custom_ids)
    )
    names = ("processing", "succeeded", "errored", "canceled", "expired")
    return {
        "id": batch.id,
        "type": "message_batch",
        "processing_status": "in_progress" if is_running else "ended",
        "request_counts": {name: kinds[name] for name in names},
        "created_at": datetime.fromtimestamp(batch.created_at, UTC).isoformat(),
        "expires_at": datetime.fromtimestamp(batch.created_at + DAY, UTC).isoformat(),
        "results_url": None if is_running else f"/v1/messages/batches/{batch.id}/results",
    }
