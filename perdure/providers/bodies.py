"""Building a request's JSON body, with the fields that a caller adds in `provider_options`."""

import hashlib
import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from perdure.protocol.values import clean_text, merge_properties, preview
from perdure.providers.errors import ModelError
from perdure.providers.model import ModelRequest

Object = dict[str, Any]

# Gateways such as LiteLLM take an address and credentials from the body.
_CONNECTION = re.compile(
    r"(url|uri|endpoint|apibase|apikey|accesskey(id)?|secret|password|credentials?|authorization"
    r"|(access|auth|bearer|session|ad)token|headers?|extraquery)$"
)
_FREE_FORM = ("metadata", "schema", "json_schema", "properties", "logit_bias")


def origin_of(api: str, *address: object) -> str:
    """Name one model on one API and server. The address is hashed, as it can hold a secret."""
    return f"{api}-{hashlib.sha256(repr(address).encode()).hexdigest()[:8]}"


def without(item: Mapping[str, Any], *keys: str) -> Object:
    return {key: value for key, value in item.items() if key not in keys}


def pick(options: Mapping[str, Any], names: Mapping[str, str]) -> Object:
    """The options that are set, under the API's names for them."""
    return {
        theirs: options[ours] for ours, theirs in names.items() if options.get(ours) is not None
    }


def to_json(value: object) -> bytes:
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=dict)
    try:
        return text.encode()
    except UnicodeEncodeError:
        return clean_text(text).encode()


def elements(items: list[Object]) -> bytes:
    """A JSON array without its brackets, for `join_body`."""
    return to_json(items)[1:-1]


def join_body(fields: Object, key: str, encoded: Iterable[bytes]) -> bytes:
    """`fields` plus an array of `elements` under `key`. The transcript is copied only once."""
    parts = [piece for element in filter(None, encoded) for piece in (b",", element)]
    return b"".join([to_json(fields)[:-1], b',"%b":[' % key.encode(), *parts[1:], b"]}"])


def laid_over(
    fields: Object, request: ModelRequest, provider: str, owned: Collection[str]
) -> Object:
    """Merge in the caller's `provider_options`, which override `fields` even when null."""
    given = (request.options.get("provider_options") or {}).get(provider) or {}
    for name in given:
        if name in owned:
            raise _refused(provider, name, "Perdure sets it")
    for name in _names(given):
        if _CONNECTION.search(re.sub(r"[\W_]", "", name).lower()):
            raise _refused(provider, name, "addresses, keys and headers are set on the worker")
    return merge_properties(fields, given)


def _names(value: object) -> Iterator[str]:
    if isinstance(value, Mapping):
        for name, inner in value.items():
            yield str(name)
            if name not in _FREE_FORM:
                yield from _names(inner)
    elif isinstance(value, list | tuple):
        for inner in value:
            yield from _names(inner)


def _refused(provider: str, name: str, reason: str) -> ModelError:
    message = f"provider_options.{provider} can't have {preview(name)!r}: {reason}"
    return ModelError("invalid_input", message)
