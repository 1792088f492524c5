"""A Responses API that costs next to nothing: `python -m benchmarks.provider PORT`.

It searches requests instead of parsing them, and a token is one pre-encoded chunk.
`GET /GATE/count` says how many requests named a gate. `GET /GATE/open` lets held answers go on,
and `GET /GATE/finish` lets paced ones end.
"""

import asyncio
import gc
import itertools
import json
import re
import sys
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import uvloop

from benchmarks.script import MODEL, RESULT_MARK, Job

Json = dict[str, Any]
LENGTH = re.compile(rb"content-length: *(\d+)", re.I)
STREAMED = re.compile(rb'"stream": ?true')
SSE = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
USAGE = {
    "input_tokens": 10,
    "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
    "output_tokens": 10,
    "output_tokens_details": {"reasoning_tokens": 0},
    "total_tokens": 20,
}
AT = {"item_id": "msg_1", "output_index": 0, "content_index": 0}
GOLDEN_RATIO = 0.618034
OVERFLOW = {"code": "context_length_exceeded", "message": "The input exceeds the context window."}


@dataclass
class Gate:
    count: int = 0
    open: asyncio.Event = field(default_factory=asyncio.Event)
    finish: asyncio.Event = field(default_factory=asyncio.Event)


gates: defaultdict[str, Gate] = defaultdict(Gate)
serial = itertools.count()


def event(name: str, /, **fields: Any) -> bytes:
    data = json.dumps({"type": f"response.{name}", "sequence_number": 0, **fields})
    return f"event: response.{name}\ndata: {data}\n\n".encode()


DELTA = event("output_text.delta", **AT, delta="%s", logprobs=[])


def chunk(data: bytes) -> bytes:
    return b"%x\r\n%s\r\n" % (len(data), data)


def whole(value: object, status: bytes = b"200 OK") -> bytes:
    body = json.dumps(value).encode()
    head = b"HTTP/1.1 %s\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n"
    return head % (status, len(body)) + body


def response(id: int, *items: Json) -> Json:
    fixed = {"object": "response", "created_at": 1, "model": MODEL, "tools": []}
    fixed |= {"id": f"resp_{id}", "parallel_tool_calls": True, "tool_choice": "auto"}
    if not items:
        return fixed | {"status": "in_progress", "output": []}
    return fixed | {"status": "completed", "output": items, "usage": USAGE}


def message(text: str) -> Json:
    part = {"type": "output_text", "text": text, "annotations": []}
    said = {"role": "assistant", "status": "completed", "content": [part]}
    return {"id": AT["item_id"], "type": "message", **said}


def added(item: Json, index: int = 0) -> bytes:
    return event("output_item.added", output_index=index, item=item | {"status": "in_progress"})


def opening(id: int, events: bytes) -> bytes:
    return SSE + chunk(event("created", response=response(id)) + events)


def ending(id: int, *items: Json) -> bytes:
    done = event("output_item.done", output_index=len(items) - 1, item=items[-1])
    return chunk(done + event("completed", response=response(id, *items))) + chunk(b"")


def call(id: int, job: Job, step: int) -> Json:
    arguments = json.dumps({"step": step, "size": job.result_bytes})
    item = {"id": f"fc_{id}", "type": "function_call", "status": "completed"}
    return item | {"call_id": f"call_{id}", "name": job.tool, "arguments": arguments}


def call_events(item: Json, index: int = 0) -> bytes:
    at = {"item_id": item["id"], "output_index": index}
    delta = event("function_call_arguments.delta", **at, delta=item["arguments"])
    return added(item | {"arguments": ""}, index) + delta


async def paced(job: Job, id: int, writer: asyncio.StreamWriter) -> list[str]:
    """One token at once, for subscribers to show that they listen; the rest when the gate opens."""
    words: list[str] = []

    def send() -> None:
        words.append(f"{len(words)}@{time.monotonic_ns()} ")
        writer.write(chunk(DELTA % words[-1].encode()))

    send()
    await gates[job.gate].open.wait()
    # Streams are out of phase with each other, as real ones are.
    start = time.monotonic() + id * GOLDEN_RATIO % 1 * 0.2
    while len(words) < job.tokens and not writer.is_closing():
        await asyncio.sleep(start + len(words) / job.rate - time.monotonic())
        send()
    return words


async def say(job: Job, id: int, writer: asyncio.StreamWriter) -> Json:
    """Begin a stream with a message's tokens, and return the whole message."""
    part = event("content_part.added", **AT, part=message("")["content"][0])
    writer.write(opening(id, added(message("") | {"content": []}) + part))
    if job.rate:
        return message("".join(await paced(job, id, writer)))
    writer.write(chunk(b"".join(DELTA % word.encode() for word in job.words)))
    return message("".join(job.words))


async def answer(body: bytes, writer: asyncio.StreamWriter) -> None:
    job, id, streamed = Job.find(body), next(serial), bool(STREAMED.search(body))
    gates[job.gate].count += 1
    if job.held:
        await gates[job.gate].open.wait()
    # Only a system that sends the whole transcript each time ever gets to the answer.
    done = body.count(RESULT_MARK.encode())
    if len(body) < done * job.result_bytes:
        writer.write(whole({"error": {"message": "results were cut"}}, b"400 Bad Request"))
    elif 0 < job.context_bytes < len(body):
        writer.write(whole({"error": OVERFLOW}, b"400 Bad Request"))
    elif not streamed:
        item = call(id, job, done + 1) if done < job.steps else message("".join(job.words))
        writer.write(whole(response(id, item)))
    elif done >= job.steps:
        said = await say(job, id, writer)
        if job.rate:
            await gates[job.gate].finish.wait()
        writer.write(ending(id, said))
    elif job.talks:
        said, item = await say(job, id, writer), call(id, job, done + 1)
        between = event("output_item.done", output_index=0, item=said) + call_events(item, 1)
        writer.write(chunk(between) + ending(id, said, item))
    else:
        item = call(id, job, done + 1)
        writer.write(opening(id, call_events(item)) + ending(id, item))


async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    # uvloop raises RuntimeError on writing to a worker that was killed.
    with suppress(asyncio.IncompleteReadError, ConnectionError, RuntimeError):
        while head := await reader.readuntil(b"\r\n\r\n"):
            if length := LENGTH.search(head):
                await answer(await reader.readexactly(int(length[1])), writer)
                continue
            _, name, verb = head.split()[1].decode().split("/")
            if verb != "count":
                getattr(gates[name], verb).set()
            writer.write(whole(gates[name].count))
    writer.close()


async def main(port: int) -> None:
    gc.freeze()
    server = await asyncio.start_server(serve, "127.0.0.1", port, backlog=4096, limit=2**22)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(main(int(sys.argv[1])))
