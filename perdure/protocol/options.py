"""Options of a run. A provider takes those that it knows and leaves the others out."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import ConfigDict, Field, with_config
from typing_extensions import TypedDict

from perdure.protocol.properties import merge_properties
from perdure.protocol.retry import RetryJson

Timeout = Annotated[float, Field(gt=0, le=7 * 86_400)]


class Options(TypedDict, total=False):
    """Options for any model. None keeps the default."""

    model: str | None
    temperature: Annotated[float, Field(ge=0, le=2)] | None
    top_p: Annotated[float, Field(ge=0, le=1)] | None
    max_tokens: Annotated[int, Field(gt=0)] | None
    retry: RetryJson | None
    timeout: Timeout | None
    """Seconds for one attempt at a model call."""
    idle_timeout: Timeout | None
    """Seconds that a provider may send no bytes."""


@with_config(ConfigDict(extra="forbid"))
class AnyOptions(Options, total=False):
    """Every option that some provider knows."""


def merge_options(defaults: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    merged = {**defaults, **{key: value for key, value in over.items() if value is not None}}
    if defaults.get("retry") and over.get("retry"):
        merged["retry"] = merge_retry(defaults["retry"], over["retry"])
    return merged


def merge_retry(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    """Merge by key, and `backoff` too. A policy is replaced whole."""
    merged = merge_properties(base, over)
    return {**merged, "policy": over["policy"]} if "policy" in over else merged
