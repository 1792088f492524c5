"""How updates become a response."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perdure import AgentResponse, AgentResponseUpdate, Annotation, Content, Message
from perdure.protocol.updates import join_texts

text, call = Content.from_text, Content.from_function_call
reasoning, code = Content.from_text_reasoning, Content.from_code_interpreter_tool_call
CALL = call("c", "f", "{}")
REFUSAL = text("no", additional_properties={"core": {"model_output_kind": "refusal"}})


def update(*contents, id=None, **fields):
    return AgentResponseUpdate(contents=list(contents), message_id=id, **fields)


def fold(*updates):
    return AgentResponse.from_updates(updates)


def used(count, **extras):
    return Content.from_usage({"input_token_count": count}, **extras)


def cited(words, start, end, space="content", **extras):
    region = {"start_index": start, "end_index": end}
    note = Annotation(annotated_regions=[region], annotated_regions_coordinate_space=space)
    return text(words, annotations=[note], **extras)


def marked(words, **values):
    return text(words, additional_properties={"o": values})


@pytest.mark.parametrize(
    ("fragments", "expected"),
    [
        ([text("a"), text("b", merge_mode="replace"), text("c")], [text("bc")]),
        ([text("a"), CALL, text("b", merge_mode="replace")], [text("a"), CALL, text("b")]),
        ([text("a", id="1"), text("b", id="2")], None),
        ([text("a"), REFUSAL], None),
        ([call("c", "f", "{"), call("d", "g"), call("c", "", "}")], [CALL, call("d", "g")]),
        ([call("c", "f", {"a": 1}), call("c", "", {"b": 2})], [call("c", "f", {"a": 1, "b": 2})]),
        ([call("c", "f", "[1"), call("c", "", "{}", merge_mode="replace")], [CALL]),
        ([call("c", "f", hosted=True), call("c", "")], [call("c", "f", hosted=True)]),
        ([marked("a", k=1), marked("b", k=2, j=3)], [marked("ab", k=1, j=3)]),
        (
            [reasoning("a", protected_data="1"), reasoning("b", protected_data="2")],
            [reasoning("ab", protected_data="2")],
        ),
        ([reasoning("a", id="1"), reasoning("b", id="2")], None),
        (
            [code("x", [text("1+")]), CALL, code("x", [text("1")], status="done")],
            [code("x", [text("1+1")], status="done"), CALL],
        ),
        (
            [code("x", [text("1")]), code("x", [text("2")], merge_mode="replace")],
            [code("x", [text("2")])],
        ),
        ([text("hello "), cited("world", 0, 5)], [cited("hello world", 6, 11)]),
        ([text("hello "), cited("world", 0, 5, "source")], [cited("hello world", 0, 5, "source")]),
        ([text("hello"), CALL, cited("", 0, 5)], [cited("hello", 0, 5), CALL]),
        ([cited("old", 0, 3), text("new", merge_mode="replace")], [text("new")]),
    ],
)
def test_fragments_join(fragments, expected):
    updates = [update(fragment) for fragment in fragments]
    before = [each.to_json() for each in updates]
    assert fold(*updates).messages == [Message("assistant", expected or fragments)]
    assert [each.to_json() for each in updates] == before


@pytest.mark.parametrize(
    ("updates", "texts"),
    [
        ([update(text("a")), update(text("b"), role="user")], ["a", "b"]),
        ([update(text("a"), id="1"), update(text("b"), id="2")], ["a", "b"]),
        ([update(text("a"), id="1"), update(text("b"))], ["ab"]),
        ([update(text("a"), author_name="x"), update(text("b"), author_name="y")], ["a", "b"]),
        ([update(text("a"), id="1"), update(id="1", merge_mode="replace")], []),
        (
            [
                update(text("a"), id="1"),
                update(text("b"), id="2"),
                update(text("c"), id="1", merge_mode="replace"),
            ],
            ["c", "b"],
        ),
    ],
)
def test_messages_begin_and_are_replaced(updates, texts):
    assert [message.text for message in fold(*updates).messages] == texts


def test_usage_adds_up_outside_messages_and_outlives_a_replace():
    assert fold(update(used(3), used(4))).usage.input_token_count == 7
    assert fold(update(used(3), used(4, merge_mode="replace"))).usage.input_token_count == 4
    response = fold(update(text("a"), CALL, used(3)), update(text("b"), merge_mode="replace"))
    assert response.messages == [Message("assistant", "b")]
    assert response.usage.input_token_count == 3


def test_the_last_update_wins_on_a_message():
    first = update(text("a"), additional_properties={"o": {"k": 1}}, finish_reason="tool_calls")
    last = update(additional_properties={"o": {"k": 2, "j": 3}}, finish_reason="stop")
    response = fold(first, last, update())
    assert response.messages[0].additional_properties == {"o": {"k": 2, "j": 3}}
    assert response.finish_reason == "stop"


def test_arguments_are_text_or_a_mapping():
    with pytest.raises(TypeError, match="both as text and as a mapping"):
        fold(update(call("c", "f", "{"), call("c", "", {"a": 1})))


WORDS = st.text(min_size=1, max_size=8)


@pytest.mark.slow
@given(st.lists(st.tuples(WORDS, WORDS, WORDS), min_size=1, max_size=3), st.randoms())
def test_any_chunking_and_retrying_folds_to_the_response(turns, random):
    def chunks(whole):
        cuts = sorted(random.choices(range(len(whole) + 1), k=3))
        return [whole[a:b] for a, b in zip([0, *cuts], [*cuts, len(whole)], strict=True)]

    messages, updates = [], []
    for number, (thought, said, arguments) in enumerate(turns):
        id = str(number)
        whole = [reasoning(thought), cited(said, 0, len(said)), call(id, "f", arguments)]
        messages.append(Message("assistant", whole, message_id=id))
        for retries_left in reversed(range(random.randint(1, 3))):
            fragments = [
                *map(reasoning, chunks(thought)),
                *map(text, chunks(said)),
                cited("", 0, len(said)),
                *(call(id, "f", chunk) for chunk in chunks(arguments)),
            ]
            sent = fragments[: random.randint(0, len(fragments))] if retries_left else fragments
            updates += [update(fragment, id=id) for fragment in sent]
            if retries_left:
                updates.append(update(id=id, merge_mode="replace"))
    response = fold(*(AgentResponseUpdate.model_validate_json(u.to_json()) for u in updates))
    assert response.messages == messages
    assert response.text == "".join(said for _, said, _ in turns)


PIECES = [text("a"), text("b", id="1"), text("c", id="2"), text(""), REFUSAL, CALL, reasoning("r")]
PIECES += [cited("de", 0, 1), marked("f", k=1), text("g", merge_mode="replace")]


@given(st.lists(st.tuples(st.sampled_from(PIECES), st.sampled_from(["append"] * 5 + ["replace"]))))
def test_joining_texts_changes_no_fold(pieces):
    deltas = [update(piece, id="m", merge_mode=mode) for piece, mode in pieces]
    assert fold(*join_texts(deltas)) == fold(*deltas)


def test_neighbouring_texts_are_joined():
    assert join_texts([update(text("a")), update(text("b"))]) == [update(text("ab"))]
