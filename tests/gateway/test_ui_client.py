"""The real `ai` client reads every kind of chunk, and ends with what the fold has."""

import random
import re
from pathlib import Path

import pytest
from ai_client import CLIENTS, chats, comparable, parts, replay, serving

from perdure import AgentResponse, AgentResponseUpdate, Content, Message
from perdure import gateway as ui
from perdure.gateway import ai_sdk
from perdure.protocol.annotations import Annotation
from perdure.protocol.attachments import with_files
from perdure.protocol.content import UnknownContent
from perdure.protocol.updates import RunEvent

C = Content
PNG = "data:image/png;base64,aGk="
PAGE = Annotation(url="https://example.com/a", title="A")


def said(id, *contents, role="assistant", **fields):
    contents = Message(role, contents).contents
    return AgentResponseUpdate(message_id=id, role=role, contents=contents, **fields)


def event(type, **fields):
    return AgentResponseUpdate(event=RunEvent(type=type, **fields))


def anthropic_result(id, content):
    block = {"anthropic": {"block": {"tool_use_id": id, "content": content}}}
    return UnknownContent(type="anthropic.web_search_tool_result", additional_properties=block)


ASKED = C.from_function_call("no", "refund", "{}")
REQUEST = C.from_function_approval_request("no", ASKED)
HOSTED = C.from_function_call("mcp", "delete", '{"id": 1}', hosted=True)
CONSENT = C.from_function_call("consent-3", "oauth_consent")
DENIAL = C.from_function_result("no", "Error: denied", exception="denied")
REFUSAL = {"core": {"model_output_kind": "refusal"}}
EVERYTHING = [
    event("start"),
    said("lost", "Wrong"),
    said("lost", merge_mode="replace"),
    event("retry", kind="network", delay=1),
    said("a", C.from_text_reasoning("Hm")),
    said("a", C.from_function_call("s", "web_search", {"q": 1}, hosted=True, status="completed")),
    said("a", C.from_function_call("w", "web_search", hosted=True), anthropic_result("w", [1])),
    said("a", C.from_function_call("x", "web_fetch", hosted=True)),
    said("a", anthropic_result("x", {"error_code": "unavailable"})),
    said("a", C.from_function_call("p", "programmatic_tool_calling", {"code": "1"}, hosted=True)),
    said("a", C.from_code_interpreter_tool_call("c", [C.from_text("2")])),
    said("a", C.from_code_interpreter_tool_result("c", [C.from_text("2")])),
    said("a", C.from_shell_tool_call("sh", ["ls"]), C.from_shell_tool_result("sh", [])),
    said("a", C.from_mcp_server_tool_call("m", "ask"), C.from_mcp_server_tool_result("m", None)),
    said("a", C.from_image_generation_tool_call("i")),
    said("a", C.from_image_generation_tool_result("i", [C.from_uri(PNG)])),
    said("a", C.from_error("Filtered"), C.from_text("See", annotations=[PAGE, PAGE])),
    said("a", C.from_text("", annotations=[Annotation(url="javascript:alert(1)")])),
    said("a", C.from_function_call("ok", "lookup", '{"__proto__"')),
    said("a", C.from_function_call("ok", "", ": 7}"), ASKED),
    said("a", C.from_function_approval_request("mcp", HOSTED)),
    said("a", C.from_oauth_consent_request("https://example.com/grant"), finish_reason="stop"),
    said("a-0", role="tool"),
    said("a-1", REQUEST, role="tool"),
    said("a-2", role="tool"),
    said("a-3", role="user"),
    event("paused"),
    AgentResponseUpdate.from_message(
        with_files(
            Message("tool", [C.from_function_result("ok", {"total": 1})], message_id="a-0"),
            [C.from_uri(PNG)],
        )
    ),
    said(
        "a-1",
        REQUEST,
        C.from_function_approval_response(False, "no", ASKED),
        DENIAL,
        role="tool",
        merge_mode="replace",
    ),
    said("a-2", C.from_function_approval_response(False, "mcp", HOSTED), role="tool"),
    said(
        "a-3",
        C.from_function_approval_response(True, "consent-3", CONSENT),
        "I have",
        role="user",
    ),
    said("b", C.from_function_result("p", "one"), C.from_function_result("earlier", "?")),
    said("b", C.from_text("No", additional_properties=REFUSAL), finish_reason="content_filter"),
    event("end", kind="completed"),
]
ENDINGS = [
    [said("a", "Half"), event("end", kind=kind, message="why")]
    for kind in ("cancelled", "terminated")
]


async def read(scripts, version, retries, **job):
    async def endpoint(request):
        last = (await request.json())["messages"][-1]
        approvals = [p["approval"] for p in last["parts"] if p.get("state") == "approval-responded"]
        return ui.ui_message_stream_response(
            replay(scripts[int(request.path_params["path"])]),
            message_id="answer",
            retries=retries,
            answered={approval["id"]: approval["approved"] for approval in approvals},
        )

    async with serving(endpoint) as url:
        jobs = [{"version": version, "api": f"{url}/{n}", **job} for n in range(len(scripts))]
        return await chats(*jobs)


def chunk_types():
    """Every type that the source can send: a new one fails the test until it is exercised."""
    folder = Path(ai_sdk.__file__).parent
    files = [folder / name for name in ("encoder.py", "parts.py", "responses.py")]
    named = set(re.findall(r'"type": "([a-z-]+)"', "".join(file.read_text() for file in files)))
    derived = {f"{kind}-{event}" for kind in ("text", "reasoning") for event in ("delta", "end")}
    # Only the gateway's own routes hand calls over, and their tests read that chunk.
    return (named | derived | {"data-retry", "data-paused"}) - {"data-handed_over"}


@pytest.mark.slow
@pytest.mark.parametrize(("version", "retries"), CLIENTS)
async def test_the_client_reads_every_kind_of_chunk(version, retries):
    decisions = {"no": False, "mcp": False, "consent-3": True}
    results = await read([EVERYTHING, *ENDINGS], version, retries, decisions=decisions)
    chat, cancelled, failed = results

    unsent = {"reset-step", "tool-input-delta"} if retries == "hold" else set()
    assert {kind for result in results for kind in result["types"]} == chunk_types() - unsent
    assert (chat["error"], chat["finishReason"], chat["browserCalls"]) == (
        None,
        "content-filter",
        [],
    )
    assert sorted(*chat["asked"]) == sorted(decisions)
    calls = {part["toolCallId"]: part for part in parts(chat) if "toolCallId" in part}
    assert {
        id: call.get("output", call.get("errorText", call["state"])) for id, call in calls.items()
    } == {
        "s": {"status": "completed"},
        "w": [1],
        "x": "unavailable",
        "p": "one",
        "c": [{"type": "text", "text": "2"}],
        "sh": [],
        "m": None,
        "i": {"status": "completed"},
        "ok": {"total": 1},
        "no": "output-denied",
        "mcp": "output-denied",
        "consent-3": {"approved": True},
    }
    assert calls["ok"]["input"] == '{"__proto__":7}'
    assert calls["consent-3"]["input"] == {"consent_link": "https://example.com/grant"}
    assert [part["url"] for part in parts(chat) if "url" in part] == [PNG, PAGE.url]
    assert parts(chat)[-1]["providerMetadata"] == {"perdure": {"refusal": True}}
    [stored] = ui.ui_messages(AgentResponse.from_updates(EVERYTHING).messages)
    [file] = [part for part in parts(chat) if part["type"] == "data-file"]
    assert file["data"] == {"name": "file.png", "mediaType": "image/png", "size": 2}
    others = [part for part in parts(chat) if part != file]  # A response has its files apart.
    assert comparable(others) == comparable(stored["parts"])
    assert (cancelled["types"][-1], failed["error"]) == ("abort", "terminated: why")
    assert "Half" not in str([cancelled["answers"], failed["answers"]])


def fragment(rng):
    word, id = rng.choice(["a", "é ", "\n\ndata: x", "", "😀"]), rng.choice([None, None, "1", "2"])
    mode = rng.choice([None] * 7 + ["replace"])
    return rng.choice(
        [
            *[C.from_text(word, id=id).model_copy(update={"merge_mode": mode})] * 4,
            C.from_text(word, id=id, additional_properties=REFUSAL),
            C.from_text("", annotations=[PAGE]),
            C.from_text_reasoning(word, id=id),
            C.from_function_call(rng.choice("xy"), "tool", rng.choice(['{"a"', ": 1}"])),
            C.from_uri(PNG),
        ]
    )


def random_run(seed):
    rng, updates = random.Random(seed), [event("start")]

    def write(id):
        for _ in range(rng.randint(1, 6)):
            mode = rng.choice(["append"] * 6 + ["replace"])
            updates.append(
                said(id, *(fragment(rng) for _ in range(rng.randint(1, 2))), merge_mode=mode)
            )

    for step in range(rng.randint(1, 4)):
        for attempt in range(rng.choice([0, 0, 1, 2])):
            kept = AgentResponse.from_updates(updates).messages
            write(lost := f"{step}.{attempt}")
            reset = [event("start"), *map(AgentResponseUpdate.from_message, kept)]
            updates += rng.choice([[said(lost, merge_mode="replace"), event("retry")], reset])
        write(id := str(step))
        updates.append(said(id, finish_reason="stop"))
        message = AgentResponse.from_updates(updates).messages[-1]
        if rng.random() < 0.3:
            updates.append(AgentResponseUpdate.from_message(message, "replace"))
        for call in message.calls:
            for n in range(rng.randint(1, 2)):
                result = C.from_function_result(call.call_id, f"result {step}.{n}")
                updates.append(
                    said(f"{id}-{call.call_id}", result, role="tool", merge_mode="replace")
                )
        if rng.random() < 0.2:
            updates.append(said(f"input-{id}", "More", role="user", input_id=id))
    return updates


@pytest.mark.slow
@pytest.mark.parametrize(("version", "retries"), CLIENTS)
async def test_the_client_ends_with_the_fold(version, retries):
    runs = [random_run(seed) for seed in range(100)]
    for seed, chat in enumerate(await read(runs, version, retries)):
        response = AgentResponse.from_updates(runs[seed])
        assert chat["error"] is None, seed
        assert "".join(p["text"] for p in parts(chat) if p["type"] == "text") == response.text, seed
        [stored] = ui.ui_messages(response.messages)
        assert comparable(parts(chat)) == comparable(stored["parts"]), seed


@pytest.mark.parametrize(("version", "retries"), CLIENTS)
async def test_taking_back_a_final_step_is_an_error_and_no_duplicate(version, retries):
    first = said("a", "One", finish_reason="stop")
    changes = [
        [said("a", "Two", merge_mode="replace")],
        [event("start"), said("b", "Two", finish_reason="stop")],
        [event("start")],
    ]
    for chat in await read([[first, *change] for change in changes], version, retries):
        assert chat["error"].startswith("stream_rewritten")
        assert [part["text"] for part in parts(chat) if "text" in part] == ["One"]
