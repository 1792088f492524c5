import re
from itertools import count

import pytest

from perdure import Agent, Content, Message, Middleware, tool
from perdure.activities.model.degrading import View
from perdure.activities.tools import excerpts
from perdure.activities.tools.excerpts import STRIDE, page, reader, search
from perdure.agents.context import ToolContext
from perdure.protocol.content import FunctionCallContent
from perdure.protocol.moves import Degradation
from perdure.providers.model import ModelRequest
from perdure.store.transcripts import Transcript
from perdure.testing import Fault, Reply, ToolCall
from support import agent, assert_folds_to, collect, events

NEEDLE = "31337 ERROR the disk is full, says hunter2"
LOG = "\n".join(NEEDLE if n == 31337 else f"{n} INFO all is well" for n in range(1, 40_001))


async def logs() -> str:
    return LOG


def search_the_log(request):
    """Fetch the log, search it as the excerpt says, and answer with what was found."""
    latest = request.messages[-1]
    if latest.role == "tool" and "to read on" not in latest.text:
        return latest.text
    said = " ".join(message.text for message in request.messages)
    if not (call_id := re.search(r'call_id="(.+?)"', said)):
        return Reply(calls=[ToolCall("logs", {})])
    arguments = {"call_id": call_id[1], "pattern": "ERROR"}
    return Reply(calls=[ToolCall(request.tools[-1], arguments)])


@pytest.mark.parametrize(
    ("limit", "known_window", "retries"),
    [(3000, None, 0), (None, 20_000, 0), (None, None, 1)],
    ids=["max_result", "known window", "unknown window"],
)
async def test_a_long_log_is_searched_without_a_summary(rig, limit, known_window, retries):
    rig.provider.context_window = 20_000
    searcher = agent(tool(logs, max_result=limit), context_window=known_window)
    run = await (await rig.serve(search_the_log, searcher)).start("What failed?")
    updates, response = await collect(run.stream()), await run.result()
    assert f"line 31337, offset {LOG.index(NEEDLE)}: {NEEDLE}" in response.answer
    assert not events(updates, "compaction") and len(events(updates, "retry")) == retries
    first, last = rig.provider.requests[0], rig.provider.requests[-1]
    assert last.tools == ["logs", "read_result"]
    assert first.tools == (last.tools if limit else ["logs"])
    [shown, _] = [message.text for message in last.messages if message.role == "tool"]
    assert shown.startswith("1 INFO") and shown.endswith("40000 INFO all is well")
    assert len(shown) <= (limit or 8000)
    assert response.messages[1].contents[0].result == LOG
    assert (await run.transcript())[2].contents[0].result == LOG
    assert_folds_to(updates, response)


async def test_a_result_stays_readable_after_a_summary_in_a_session_and_in_a_fork(rig):
    def script(request):
        if request.messages[-1].text == "Chat":
            return Reply(["word " * 16_000])
        return search_the_log(request) if request.tools else "I have seen a log."

    handle = await rig.serve(script, agent(logs, context_window=20_000))
    assert NEEDLE in (await handle.run("What failed?", session=rig.task_queue)).answer
    await handle.run("Chat", session=rig.task_queue)
    for place in ({"session": rig.task_queue}, {"fork_from": {"id": rig.task_queue}}):
        assert NEEDLE in (await handle.run("What was it again?", **place)).answer
        said = [message.text for message in rig.provider.requests[-1].messages]
        assert "I have seen a log." in str(said) and "40000 INFO" not in str(said)


class Redact(Middleware):
    async def tool(self, ctx, call, next):
        result = await next(call)
        return result.replace("hunter2", "***") if call.name == "logs" else result


async def test_redacted_text_stays_so_and_a_users_tool_keeps_its_name(rig):
    mine = tool(lambda: "mine", name="read_result")
    searcher = agent(tool(logs, max_result=1000), mine, middleware=Redact())
    response = await (await rig.serve(search_the_log, searcher)).run("What failed?")
    assert "the disk is full, says ***" in response.answer
    last = rig.provider.requests[-1]
    assert last.tools == ["logs", "read_result", "perdure_read_result"]
    assert "Call perdure_read_result(" in str(last.tool_results)


async def test_a_sub_agents_answer_can_be_shortened(rig):
    def script(request):
        return Reply([LOG]) if request.user_texts == ["Dump"] else ask(request)

    def ask(request):
        if len(request.messages) == 1:
            return Reply(calls=[ToolCall("dumper", {"input": "Dump"})])
        return search_the_log(request)

    dumper = Agent("dumper", model=agent().models[0]).as_tool(max_result=1000)
    assert NEEDLE in (await (await rig.serve(script, agent(dumper))).run("Why?")).answer


async def test_a_long_error_is_shortened_too(rig):
    @tool(max_result=1000)
    async def logs() -> str:
        raise RuntimeError("\n".join(LOG.splitlines()[31_237:31_437]))

    response = await (await rig.serve(search_the_log, agent(logs))).run("Why?")
    shown = rig.provider.requests[1].tool_results[0]
    assert shown.startswith("Error: RuntimeError: 31238 INFO") and len(shown) <= 1000
    assert re.match(rf"line 100, offset \d+: {NEEDLE}", response.answer)


async def test_a_huge_result_that_is_refused_is_shortened(rig):
    def script(request):
        if any(len(text) > 1_000_000 for text in request.tool_results):
            return Fault(400, "string_above_max_length")
        return search_the_log(request)

    doubled = tool(lambda: LOG * 2, name="logs")
    assert NEEDLE in (await (await rig.serve(script, agent(doubled))).run("Why?")).answer


def transcript_of(*messages):
    transcript = Transcript()
    for message in messages:
        transcript.append(message.message_id, "run", 1, message, 0)
    return transcript


def reader_of(transcript):
    async def fetch(id):
        return transcript.messages[transcript.ids.index(id)]

    return reader(transcript, fetch, ())


def result(id, value, call_id=None, **marks):
    content = Content.from_function_result(call_id or id, value)
    return Message("tool", content, message_id=id, additional_properties={"core": marks})


@pytest.mark.parametrize(
    ("sizes", "shortened"),
    [
        ([20_000], []),
        ([30_000], ["0"]),
        ([9000, 11_000, 10_000], ["1"]),
        ([9000] * 6, ["0", "1", "2", "3", "4"]),
        ([500] * 100, []),
    ],
)
def test_the_largest_of_the_results_that_dont_fit_together_are_shortened(sizes, shortened):
    window = [result(str(n), "x" * size) for n, size in enumerate(sizes)]
    limits = excerpts.to_fit(window, {}, free_tokens=10_000)
    assert sorted(sizes[int(n)] for n in limits) == sorted(sizes[int(n)] for n in shortened)


@pytest.mark.parametrize(("caller", "limits"), [("program", {}), ("direct", {"a": 1200})])
def test_a_program_gets_the_whole_result(caller, limits):
    kept = {"openai": {"item": {"caller": {"type": caller}}}}
    call = FunctionCallContent(call_id="a", name="logs", additional_properties=kept)
    assert excerpts.to_fit([Message("assistant", call), result("a", LOG)], {}, 1000) == limits


async def test_a_background_result_is_shortened_and_read_like_any_other():
    marks = {"core": {"background": {"call_id": "c"}, "max_result": 1000}}
    late = Message("user", LOG, message_id="m", input_id="i", additional_properties=marks)
    transcript = transcript_of(result("a", "Started.", "c"), late)
    _, shown = View(transcript, "run", "model", Degradation(), None).window()
    assert len(shown.text) <= 1000 and 'read_result(call_id="c"' in shown.text
    assert NEEDLE in await reader_of(transcript)("c", pattern="ERROR")


def test_an_excerpt_is_made_and_converted_once():
    transcript, conversions = transcript_of(result("a", LOG, max_result=1000)), count()
    for _ in range(3):
        window = View(transcript, "run", "model", Degradation(), 1000).window()
        request = ModelRequest(window, cache=transcript.converted)
        assert request.converted("form", lambda _: next(conversions)) == [0]


def test_an_excerpt_keeps_the_results_files():
    picture = Content.from_uri("https://example.com/a.png", media_type="image/png")
    transcript = transcript_of(result("a", [Content.from_text(LOG), picture], max_result=1000))
    [content] = excerpts.shown(transcript, transcript.state.shortened, "read_result")[0].contents
    assert content.items == [Content.from_text(content.result), picture]
    assert len(content.result) <= 1000


async def test_results_with_the_same_call_id_are_told_apart():
    twins = [result(letter, letter * 5000, "call_0", max_result=1000) for letter in "ab"]
    transcript = transcript_of(*twins)
    read = reader_of(transcript)
    for letter, message in zip(
        "ab", excerpts.shown(transcript, transcript.state.shortened, "read"), strict=True
    ):
        call_id = re.search(r'call_id="(.+?)"', message.contents[0].result)[1]
        assert (await read.bind({"call_id": call_id})(ToolContext())).endswith(letter * 700)
    with pytest.raises(ValueError, match="The latest are: call_0, call_0#2"):
        await read("call_1")
    with pytest.raises(ValueError, match="past the result's 5000 characters"):
        await read("call_0", offset=5000)


@pytest.mark.parametrize("marks", [{"shortened": {"x": "y", "gone": 5}}, {"max_result": [1]}])
def test_malformed_marks_on_a_callers_message_change_nothing(marks):
    sent = Message("user", "Hi", message_id="x", additional_properties={"core": marks})
    assert View(transcript_of(sent), "run", "model", Degradation(), 1000).window() == [sent]


def test_the_pages_make_up_the_whole_result():
    text, read, offset = "naïve 😀\r\n" * 500, "", ["", "0"]
    while offset:
        heading, body = page(text, int(offset[1]), 777).split("\n", 1)
        read += body
        offset = re.search(r"offset=(\d+)", heading)
    assert read == text


def test_a_search_goes_on_where_the_last_one_stopped():
    lines, offset = [], ["", "0"]
    while offset:
        found = search(LOG, r"^\d*00 ", int(offset[1]), 2000)
        assert len(found) < 2100
        lines += map(int, re.findall(r"line (\d+)", found))
        offset = re.search(r"offset=(\d+)", found)
    assert lines == list(range(100, 40_001, 100))


@pytest.mark.parametrize(
    ("text", "pattern", "expected"),
    [
        ("a\nError b\nc", "(?i)error", "line 2, offset 2: Error b\n[No more matches.]"),
        ("a\n\nb", "^$", "line 2, offset 2: \n[No more matches.]"),
        ("a\nb", "c", "[No matches.]"),
        ("a\nf(x\n", "f(x", "line 2, offset 2: f(x\n[No more matches.]"),
        ("a", "((a{9999}){9999}){9999}", "counts are too large]\n[No matches.]"),
        ("a", "(?x)(a{9999}) {9999}", "not supported]\n[No matches.]"),
        ("a", "(" * 490 + ")" * 490, "matches.]"),
        ("a" * 60, r"(a|aa)+\1[^a]", "ran out of time at offset=0. Try a simpler pattern.]"),
        ("a" * 3 * STRIDE + "b", "a$", "[No matches.]"),
        ("a" * (STRIDE - 2) + "needle" + "a" * STRIDE, "needle", "aaa\n[No more matches.]"),
    ],
    ids=count(),
)
def test_search(text, pattern, expected):
    assert search(text, pattern, 0, 2000, seconds=0.5).endswith(expected)


def test_a_search_in_one_huge_line_shows_only_what_is_around_the_match():
    line = "x" * 59_000_000 + "needle" + "x" * 1_000_000
    found = search(line, "needle", 0, 2000, seconds=60)
    assert found.startswith("line 1, offset 58999800: x") and found.count("needle") == 1
    assert len(found) < 700 and len(search(line, ".*", 0, 2000)) < 2100


@pytest.mark.parametrize("limit", [0, -1, 1.5, "10", True])
def test_max_result_is_a_number_of_characters(limit):
    with pytest.raises(ValueError, match="max_result must be a whole number"):
        tool(logs, max_result=limit)
