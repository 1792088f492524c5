"""Validators that read a JSON schema's patterns as ECMAScript writes them, as well as Python."""

import functools
import re
from collections.abc import Iterator, Mapping
from typing import Any

import regex
from jsonschema import Draft202012Validator, FormatChecker, ValidationError
from jsonschema.validators import extend, validator_for

PATTERN_CHECKER = FormatChecker(formats=())
"""For checking a schema itself, whose patterns have the format `regex`."""

# What the `regex` package spells differently. Other escapes match so that they are skipped whole.
_ECMASCRIPT = re.compile(r"\\u\{([0-9a-fA-F]+)\}|\\k<(\w+)>|\\c([A-Za-z])|\[\^\](?!.*\])|\\.")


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
