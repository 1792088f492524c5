"""Finding the JSON in an answer, and refusing to choose where it is unclear."""

import json

import pytest

from perdure.agents.output import OutputFormat, json_in, without_thoughts

VALUE = '{"a": ["```", "}"]}'
ANYTHING = OutputFormat({}, None)


@pytest.mark.parametrize(
    "form",
    [
        "```jsonc\n%s\n```",
        "```javascript\n%s\n```",
        "``` json\n%s\n```",
        "~~~json\n%s\n~~~",
        "Take ```json%s``` as it is.",
        '```json\n%s\n```\nUse it as:\n```python\n[x["a"]]\n```',
        "Run [this]:\n```sh\nls\n```\nYou get:\n```\n%s\n```",
        "<think>{}</think>Here it is: %s",
        "<think>a</think>\n<think>```json\n{}\n```</think>%s",
        "<thinking>a</thinking>%s",
        "[THINK]a[/THINK]%s",
        "A draft:\n```json\n{}\n```\n</think>%s",
        "%s\n\nI hope that helps.",
    ],
)
def test_the_one_value_is_found(form):
    assert json.loads(json_in(form % VALUE)) == json.loads(VALUE)


@pytest.mark.parametrize("form", ["```json\n%s\n```", "<think>a</think>%s"])
@pytest.mark.parametrize("value", [{"a": "</think>"}, "It is: [1]", 5, True])
def test_a_value_of_any_kind_is_left_whole(form, value):
    assert json.loads(json_in(form % json.dumps(value))) == value


@pytest.mark.parametrize(
    "text",
    [
        '```json\n{"a": 1}\n```\nor\n```json\n{"a": 2}\n```',
        '```\n{"a": 1}\n```\nNo, rather:\n```\n{"a": 2,}\n```',
        'Either: {"a": 1} or: {"a": 2}',
        '{"a": 1}\n{"a":',
        'Here it is: [{"a": 1},',
        '{"a": 1} would be wrong.',
        'I cannot. The schema wants something like: {"a": 0}\nBut I have no data.',
        "I can't answer, as is said in [1].",
        '<think>Perhaps: {"a": 1}',
        '<think>```json\n{"a": 1}\n```</think>I cannot say.',
        'A draft: ```json\n{"a": 1}\n```</think>I cannot say.',
    ],
)
def test_unclear_text_is_a_problem(text):
    assert ANYTHING.problem_with(text).startswith("it is not JSON")


@pytest.mark.parametrize("start", ["", "a: {", "```", '```"'])
@pytest.mark.parametrize("piece", ["<think>", "<think></think>", "`", '"```"', '\\"', "}\n", " "])
def test_repetitive_text_takes_linear_time(start, piece):
    """In quadratic time, this would outlast the test's timeout."""
    text = start + piece * 300_000 + "{`"
    assert json_in(text) in text


@pytest.mark.parametrize(
    ("text", "rest"),
    [
        ("\n<think>a\nb</think>\n<think>c</think>\n\nHello", "Hello"),
        ("<think>a</think>Write <think>b</think>", "Write <think>b</think>"),
        ("<think>never closed", ""),
        (" End it with </think>", " End it with </think>"),
    ],
)
def test_only_leading_thoughts_are_removed(text, rest):
    assert without_thoughts(text) == rest
