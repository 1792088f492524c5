"""The payload codec that PERDURE_CODEC names, and loading any object that a variable names."""

import os
import pkgutil
import sys
from dataclasses import replace
from typing import Any

from temporalio.converter import (
    DataConverter,
    DefaultFailureConverter,
    DefaultFailureConverterWithEncodedAttributes,
    PayloadCodec,
)

from perdure.protocol.errors import PerdureError


def with_codec(converter: DataConverter) -> DataConverter:
    """Give a converter the environment's codec, unless it has one, and send errors through it."""
    name = os.environ.get("PERDURE_CODEC", "").strip()
    if name and not converter.payload_codec:
        converter = replace(
            converter, payload_codec=load_named("PERDURE_CODEC", name, PayloadCodec)
        )
    if converter.payload_codec and converter.failure_converter_class is DefaultFailureConverter:
        # An error can quote the conversation, and Temporal leaves its message in the clear.
        encoding = DefaultFailureConverterWithEncodedAttributes
        converter = replace(converter, failure_converter_class=encoding)
    return converter


def load_named(variable: str, name: str, kind: type) -> Any:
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
        "invalid_input", f"{variable} must name a {kind.__name__} as module:attribute; {problem}"
    )
