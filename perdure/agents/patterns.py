"""Regular expressions from outside: those of JSON schemas, and those that a model searches with.

A schema's patterns are read as ECMAScript writes them, as well as Python.
"""

import functools
import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

import regex
from jsonschema import Draft202012Validator, FormatChecker, ValidationError
from jsonschema.validators import extend, validator_for

from perdure.protocol.values import preview

MAX_PATTERN_LENGTH = 1000
MAX_UNROLLED = 200_000
"""The `regex` package unrolls counted repeats when it compiles, and that has no timeout."""
PATTERN_CHECKER = FormatChecker(formats=())
"""For checking a schema itself, whose patterns have the format `regex`."""

# What the `regex` package spells differently. Other escapes match so that they are skipped whole.
_ECMASCRIPT = re.compile(r"\\u\{([0-9a-fA-F]+)\}|\\k<(\w+)>|\\c([A-Za-z])|\[\^\](?!.*\])|\\.")
_COUNT = regex.compile(r"(\)?)\{(\d+)")
_VERBOSE_FLAG = regex.compile(r"\(\?[a-zA-Z01]*x")


def search_pattern(pattern: str, *, ignore_case: bool = False) -> tuple[regex.Pattern[str], str]:
    """Compile a model's pattern. An unusable one stands for its text, and comes with a note."""
    flags = regex.MULTILINE | (regex.IGNORECASE if ignore_case else 0)
    try:
        return _compile_search(pattern, flags), ""
    except (regex.error, ValueError, KeyError, RecursionError) as error:
        note = f"[The pattern was searched as plain text: {preview(str(error), 60)}]"
        return regex.compile(regex.escape(pattern), flags, cache_pattern=False), note


def _compile_search(pattern: str, flags: int) -> regex.Pattern[str]:
    """Compile a pattern, unless that could take too long or search backwards."""
    # Only the counts of groups can nest. In verbose mode, spaces could hide a count.
    counts = [(group, max(int(digits), 1)) for group, digits in _COUNT.findall(pattern)]
    flat = len(pattern) + sum(count for group, count in counts if not group)
    if flat * math.prod(count for group, count in counts if group) > MAX_UNROLLED:
        raise ValueError("its repeat counts are too large")
    if _VERBOSE_FLAG.search(pattern):
        raise ValueError("the flag x is not supported")
    compiled = regex.compile(pattern, flags, cache_pattern=False)
    if compiled.flags & regex.REVERSE:
        raise ValueError("the flag r is not supported")
    return compiled


def validator_class(schema: Mapping[str, Any]) -> Any:
    return _extended(validator_for(schema, Draft202012Validator))


@PATTERN_CHECKER.checks("regex", raises=regex.error)
def _compiles(pattern: object) -> bool:
    return not isinstance(pattern, str) or bool(_compiled(pattern))


def _compiled(pattern: str) -> regex.Pattern[str]:
    return regex.compile(_ECMASCRIPT.sub(_respelled, pattern))


def _respelled(match: re.Match[str]) -> str:
    code_point, group, control = match.groups()
    if code_point:
        return f"\\U{code_point:0>8}"
    if group:
        return f"(?P={group})"
    if control:
        return f"\\x{ord(control) % 32:02x}"
    return r"[\s\S]" if match[0] == "[^]" else match[0]


@functools.cache
def _extended(base: Any) -> Any:
    """The keywords that `jsonschema` would hand to `re` are replaced."""

    def pattern(validator: Any, expected: str, value: object, _: Any) -> Iterator[ValidationError]:
        if isinstance(value, str) and not _compiled(expected).search(value):
            yield ValidationError(f"{value!r} does not match {expected!r}")

    def by_pattern(validator: Any, rules: Any, value: object, _: Any) -> Iterator[ValidationError]:
        for expected, rule in rules.items():
            for name, item in _matching(value, expected).items():
                yield from validator.descend(item, rule, path=name)

    def others(validator: Any, rule: Any, value: object, schema: Any) -> Iterator[ValidationError]:
        known = dict(schema.get("properties", {}))
        for expected in schema.get("patternProperties", ()):
            known |= _matching(value, expected)
        check = base.VALIDATORS["additionalProperties"]
        yield from check(validator, rule, value, {"properties": known})

    keywords = {"pattern": pattern, "patternProperties": by_pattern, "additionalProperties": others}
    return extend(base, keywords)  # type: ignore[no-untyped-call]


def _matching(value: object, pattern: str) -> dict[str, Any]:
    """The properties of an object whose names match."""
    properties = value.items() if isinstance(value, dict) else ()
    return {name: item for name, item in properties if _compiled(pattern).search(name)}
