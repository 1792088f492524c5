"""Retry settings as a caller can send them. Times are in seconds."""

from typing import Annotated, Literal

from pydantic import ConfigDict, Field, with_config
from typing_extensions import TypeAliasType, TypedDict

Seconds = Annotated[float, Field(ge=0, le=86_400)]


@with_config(ConfigDict(extra="forbid"))
class Backoff(TypedDict, total=False):
    initial: Seconds
    multiplier: Annotated[float, Field(ge=1, allow_inf_nan=False)]
    max: Seconds
    jitter: bool


@with_config(ConfigDict(extra="forbid"))
class HttpStatusPolicy(TypedDict):
    http_status: list[Annotated[int, Field(ge=100, le=599)]]


@with_config(ConfigDict(extra="forbid"))
class AnyPolicy(TypedDict):
    any: list["PolicyJson"]


@with_config(ConfigDict(extra="forbid"))
class AllPolicy(TypedDict):
    all: list["PolicyJson"]


PolicyJson = TypeAliasType(
    "PolicyJson",
    Literal["network_error", "provider_suggested", "retry_after", "never"]
    | HttpStatusPolicy
    | AnyPolicy
    | AllPolicy,
)


@with_config(ConfigDict(extra="forbid"))
class RetryJson(TypedDict, total=False):
    max_retries: Annotated[int, Field(ge=0)]
    backoff: Backoff
    policy: PolicyJson
