"""The shape of a body is checked before it is parsed, and what is inside its strings is ignored."""

import json

import pytest

from perdure import PerdureError
from perdure.gateway import bodies

DEEP = "[" * (bodies.MAX_DEPTH + 1) + "]" * (bodies.MAX_DEPTH + 1)


@pytest.mark.parametrize("text", ["", '"', "\\", '\\"', '\\\\"', "é"])
def test_only_brackets_outside_strings_count(text):
    assert bodies.parse_json(json.dumps([text, DEEP, text + DEEP]).encode())[0] == text
    with pytest.raises(PerdureError, match="levels deep"):
        bodies.parse_json(f"[{json.dumps(text)}, {DEEP}]".encode())


def test_a_string_without_an_end_is_not_json():
    with pytest.raises(PerdureError, match="not JSON"):
        bodies.parse_json(f'["{DEEP}'.encode())
