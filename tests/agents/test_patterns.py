"""A schema's patterns are ECMAScript's, and Python's still work."""

import pytest

from perdure.agents.signature import check_schema, problem_with


@pytest.mark.parametrize(
    ("pattern", "good", "bad"),
    [
        (r"^[\p{L} ]+$", "Köln Süd", "K2"),
        (r"^(?<twice>\w)\k<twice>$", "aa", "ab"),
        (r"^(?P<word>[a-z]+)$", "a", "A"),
        (r"^[\w-.]+$", "a-b.c", "a b"),
        (r"^\u{1F600}\cI[^]$", "😀\t\n", "😀\t"),
        (r"^\\k<a>$", r"\k<a>", "k"),
    ],
)
def test_a_value_is_checked_against_a_pattern(pattern, good, bad):
    schema = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "properties": {"0": {"pattern": pattern}, "1": {"$ref": "#"}},
    }
    check_schema(schema, "parameters")
    assert problem_with({"1": {"0": good}}, schema, "it") is None
    assert "does not match" in problem_with({"1": {"0": bad}}, schema, "it")


def test_property_names_are_matched_by_unicode_property():
    schema = {"patternProperties": {r"^\p{Lu}": {"type": "integer"}}, "additionalProperties": False}
    assert problem_with({"Ä": 1}, schema, "it") is None
    assert "not of type 'integer'" in problem_with({"Ä": "1"}, schema, "it")
    assert "'ä' was unexpected" in problem_with({"ä": 1}, schema, "it")


def test_a_broken_pattern_is_refused_when_it_is_declared():
    with pytest.raises(ValueError, match="not a JSON schema"):
        check_schema({"pattern": "("}, "parameters")
