"""What is cut out of stored JSON, and what can be left in the store when it is read."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perdure import Content, Message
from perdure.protocol.attachments import with_files
from perdure.store import bodies
from perdure.store.bodies import has_references, long_strings, save_blobs
from perdure.store.conversations import ConversationRow
from perdure.store.requests import spans_of
from perdure.store.store import Store
from support import on_both_stores

FILE = Content.from_data(b"x" * 20_000, "image/png", name="a.png")
texts = st.text('a"\\', max_size=14)


@given(st.dictionaries(texts, texts | st.lists(st.integers() | texts, max_size=4), max_size=4))
def test_exactly_the_long_strings_are_found(value):
    text = json.dumps(value).encode()
    strings = [found.span() for found in re.finditer(rb'"(?:[^"\\]|\\.)*"', text)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bodies, "LONG_STRING_BYTES", 8)
        assert list(long_strings(text)) == [(a, b) for a, b in strings if b - a >= 8]


@on_both_stores
async def test_only_files_are_left_in_the_store(store_url):
    lookalike = FILE.to_dict()
    cases = [
        (Message("user", [FILE]), 1),
        (Message("user", [FILE.uri, FILE]), 1),
        (Message("tool", [Content.from_function_result("c", [FILE, FILE])]), 2),
        (Message("assistant", [Content.from_image_generation_tool_result("i", [FILE])]), 1),
        (with_files(Message("tool", "attached"), [FILE]), 1),
        (Message("assistant", [Content.from_function_call("c", "save", lookalike)]), 0),
        (Message("user", "Hi", additional_properties={"core": {"files": lookalike}}), 0),
        (Message("user", [Content.from_uri("https://example.com/" + "a" * 20_000)]), 0),
    ]
    store = await Store.open(store_url)
    try:
        for message, count in cases:
            body = await store.bodies.encode(message.to_json(), "c")

            def save(tx, body=body):
                ConversationRow.lock(tx, "c")
                save_blobs(tx, "c", [body])

            await store.database.write(save)
            light = await store.bodies.load(Message, body.data, with_files=False)
            assert has_references(light.to_json()) == bool(count)
            assert await store.bodies.size_of_files([light]) == count * (len(FILE.uri) + 2)
            assert await store.bodies.with_files(light) == message
            assert (await store.bodies.encode(light.to_json(), "c")).data == body.data
    finally:
        await store.close()


LINES = [f"Rule {number} is to be kind to customer {number * 7}." for number in range(5000)]
TOOLS = [{"function": {"name": f"t{n}", "description": "Works. " * 50}} for n in range(500)]


@pytest.mark.parametrize(
    ("lines", "tools"),
    [
        (["It is noon.", *LINES], TOOLS),
        ([*LINES, "It is noon."], TOOLS),
        (LINES, TOOLS[1:]),
        (LINES, TOOLS[:250] + TOOLS[251:]),
    ],
)
def test_a_change_of_settings_leaves_most_spans_alone(lines, tools):
    def pieces(lines, tools):
        text = json.dumps({"instructions": "\n".join(lines), "tools": tools, "options": {}})
        return len(text), {text[start:end] for start, end in spans_of(text.encode())}

    (_, before), (size, after) = pieces(LINES, TOOLS), pieces(lines, tools)
    assert sum(map(len, before & after)) > 0.9 * size
