"""The payload codec that PERDURE_CODEC names."""

import os
import pkgutil
import sys
from dataclasses import replace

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
        converter = replace(converter, payload_codec=_load(name))
    if converter.payload_codec and converter.failure_converter_class is DefaultFailureConverter:
        # An error can quote the conversation, and Temporal leaves its message in the clear.
        encoding = DefaultFailureConverterWithEncodedAttributes
        converter = replace(converter, failure_converter_class=encoding)
    return converter


def _load(name: str) -> PayloadCodec:
    if os.getcwd() not in sys.path:  # As it isn't for an installed command.
        sys.path.append(os.getcwd())
    try:
        found = pkgutil.resolve_name(name)
        codec = found() if callable(found) else found
    except Exception as error:
        problem = f"{type(error).__name__}: {error}"
    else:
        if isinstance(codec, PayloadCodec):
            return codec
        problem = f"it is a {type(codec).__name__}"
    raise PerdureError(
        "invalid_input", f"PERDURE_CODEC must name a PayloadCodec as module:attribute; {problem}"
    )
