"""What all content has in common, and how a union of it is told apart."""

import operator
from functools import reduce
from typing import Annotated, Any, Literal, get_args

from pydantic import ConfigDict, Discriminator, Field, Tag

from perdure.protocol.annotations import Annotation
from perdure.protocol.content.factories import Factories
from perdure.protocol.values import SPARSE, JsonObject, Wire

MergeMode = Literal["append", "replace"]


class Content(Wire, Factories):
    """The base of all content. Build one with a `from_…` factory."""

    type: str
    annotations: Annotated[list[Annotation], SPARSE] = Field(default_factory=list)
    additional_properties: Annotated[JsonObject, SPARSE] = Field(default_factory=dict)


class Streamed(Content):
    """Content that can arrive in fragments."""

    merge_mode: MergeMode | None = None


class UnknownContent(Content):
    """Content of a type that this release doesn't know, kept as it came."""

    model_config = ConfigDict(extra="allow")


def kinds_of(union: Any) -> dict[str, Any]:
    """The classes in a union, by their `type`."""
    known = (kind for kind in get_args(union) if kind is not UnknownContent)
    return {kind.model_fields["type"].default: kind for kind in known}


def by_type(union: Any) -> Any:
    """The union, discriminated by `type`. Tags are in angle brackets, which `explain` omits."""
    kinds = kinds_of(union)

    def tag(value: Any) -> str:
        name = value.get("type") if isinstance(value, dict) else getattr(value, "type", None)
        known = isinstance(name, str) and name in kinds and not isinstance(value, UnknownContent)
        return f"<{name}>" if known else "<unknown>"

    choices = {**kinds, "unknown": UnknownContent}
    tagged = [Annotated[kind, Tag(f"<{name}>")] for name, kind in choices.items()]
    return Annotated[reduce(operator.or_, tagged), Discriminator(tag)]
