"""The payload codec that PERDURE_CODEC names, and loading any object that a variable names."""

import os
import pkgutil
import sys
from dataclasses import replace
from typing import Any

from temporalio.client import Client as TemporalClient
from temporalio.converter import (
    DataConverter,
    DefaultFailureConverter,
    DefaultFailureConverterWithEncodedAttributes,
    PayloadCodec,
)

from perdure.protocol.errors import PerdureError
from perdure.variables import variable


def with_codec(converter: DataConverter) -> DataConverter:
    """Give a converter the environment's codec, unless it has one, and send errors through it."""
    if not converter.payload_codec and (codec := _named_codec()):
        converter = replace(converter, payload_codec=codec)
    if converter.payload_codec and converter.failure_converter_class is DefaultFailureConverter:
        # An error can quote the conversation, and Temporal leaves its message in the clear.
        encoding = DefaultFailureConverterWithEncodedAttributes
        converter = replace(converter, failure_converter_class=encoding)
    return converter


def client_with_codec(client: TemporalClient) -> TemporalClient:
    """Apply `with_codec` to a client. If that changes anything, return a copy on its connection."""
    converter = with_codec(client.data_converter)
    if converter is client.data_converter:
        return client
    from temporalio.plugin import SimplePlugin  # It loads Temporal's worker.

    # As the last plugin it has the last word, and the client's own plugins still reach its workers.
    config = client.config()
    config["plugins"] = [
        *config["plugins"],
        SimplePlugin("perdure-codec", data_converter=converter),
    ]
    return type(client)(**config)


def check_codec(client: TemporalClient) -> None:
    """Refuse a worker's client that would write past the codec which PERDURE_CODEC names."""
    named, own = _named_codec(), client.data_converter.payload_codec
    if named and not isinstance(own, type(named)):
        has = f"a {type(own).__name__}" if own else "no codec"
        raise PerdureError(
            "invalid_input",
            f"PERDURE_CODEC names a {type(named).__name__}, but the worker's Temporal client has "
            f"{has}; give the worker `(await perdure.connect()).temporal`, or unset the variable",
        )


def _named_codec() -> PayloadCodec | None:
    name = variable("PERDURE_CODEC")
    return load_named("PERDURE_CODEC", name, PayloadCodec) if name else None


def load_named(setting: str, name: str, kind: type) -> Any:
    """Import `module:attribute`, which is an instance of `kind` or a callable that makes one."""
    if os.getcwd() not in sys.path:  # As it isn't for an installed command.
        sys.path.append(os.getcwd())
    try:
        found = pkgutil.resolve_name(name)
        value = found() if callable(found) and not isinstance(found, kind) else found
    except Exception as error:
        problem = f"{type(error).__name__}: {error}"
    else:
        if isinstance(value, kind):
            return value
        problem = f"it is a {type(value).__name__}"
    raise PerdureError(
        "invalid_input", f"{setting} must name a {kind.__name__} as module:attribute; {problem}"
    )
