"""`provider_options`: a caller's own fields for the request's body."""

import re
from collections.abc import Collection, Iterator, Mapping

from perdure.protocol.values import merge_properties, preview
from perdure.providers.bodies import Object
from perdure.providers.errors import ModelError
from perdure.providers.model import ModelRequest

# Gateways such as LiteLLM take an address and credentials from the body.
_CONNECTION = re.compile(
    r"(url|uri|endpoint|apibase|apikey|accesskey(id)?|secret|password|credentials?|authorization"
    r"|(access|auth|bearer|session|ad)token|headers?|extraquery)$"
)
_FREE_FORM = ("metadata", "schema", "json_schema", "properties", "logit_bias")


def laid_over(
    fields: Object, request: ModelRequest, provider: str, owned: Collection[str]
) -> Object:
    """The caller's fields win, null included. Objects merge by key."""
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
