"""The parts of a message, told apart by `type`."""

from __future__ import annotations

import json
from typing import Annotated, Any, Literal, TypedDict, Unpack, get_args

from pydantic import ConfigDict, Discriminator, Field, Tag

from perdure.protocol.annotations import Annotation
from perdure.protocol.properties import get_namespaced_value
from perdure.protocol.usage import Usage
from perdure.protocol.values import SPARSE, JsonObject, Text, Wire, plain

MergeMode = Literal["append", "replace"]


class Extras(TypedDict, total=False):
    annotations: list[Annotation]
    additional_properties: dict[str, Any]


class Content(Wire):
    """The base of all content. Build one with a `from_…` factory."""

    type: str
    annotations: Annotated[list[Annotation], SPARSE] = Field(default_factory=list)
    additional_properties: Annotated[JsonObject, SPARSE] = Field(default_factory=dict)

    @staticmethod
    def from_text(text: str, **extras: Unpack[Extras]) -> TextContent:
        return TextContent(text=text, **extras)


class Streamed(Content):
    """Content that can arrive in fragments."""

    merge_mode: MergeMode | None = None


class TextContent(Streamed):
    """Text. Fragments with different `id`s stay separate items."""

    type: Literal["text"] = "text"
    text: Text
    id: Text | None = None

    @property
    def is_refusal(self) -> bool:
        kind = get_namespaced_value(self.additional_properties, "core", "model_output_kind")
        return bool(kind == "refusal")

    @property
    def is_commentary(self) -> bool:
        """Whether the model marked this as a remark on its work, and not its answer."""
        phase = get_namespaced_value(self.additional_properties, "core", "phase")
        return bool(phase == "commentary")


class TextReasoningContent(Streamed):
    """Reasoning. `protected_data` is the provider's signature or encrypted copy."""

    type: Literal["text_reasoning"] = "text_reasoning"
    text: Text = ""
    id: Text | None = None
    protected_data: Text | None = None


class FunctionCallContent(Streamed):
    """A tool call. A `hosted` one runs at the provider, never on the worker."""

    type: Literal["function_call"] = "function_call"
    call_id: Text
    name: Text = ""
    arguments: Text | JsonObject = ""
    hosted: Annotated[bool, SPARSE] = False
    server_name: Text | None = None

    @property
    def arguments_json(self) -> str:
        if isinstance(self.arguments, str):
            return self.arguments if self.arguments.strip() else "{}"
        return json.dumps(self.arguments, ensure_ascii=False)

    def parse_arguments(self) -> dict[str, Any]:
        """The arguments as a mapping. Raises ValueError if the model sent anything else."""
        try:
            arguments = json.loads(self.arguments_json)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"the arguments are not valid JSON ({error})") from None
        if not isinstance(arguments, dict | None):
            raise ValueError("the arguments must be a JSON object")
        return dict(plain(arguments or {}))


class FunctionResultContent(Content):
    """What a tool gave back. `result` is the text for the model, also when `exception` is set."""

    type: Literal["function_result"] = "function_result"
    call_id: Text
    result: Text = ""
    exception: Text | None = None


class UsageContent(Streamed):
    type: Literal["usage"] = "usage"
    usage_details: Usage


class UnknownContent(Content):
    """Content of a type that this release doesn't know, kept as it came."""

    model_config = ConfigDict(extra="allow")


KnownContent = (
    TextContent | TextReasoningContent | FunctionCallContent | FunctionResultContent | UsageContent
)
CONTENT_TYPES = frozenset(kind.model_fields["type"].default for kind in get_args(KnownContent))


def _family(value: Any) -> str:
    kind = value.get("type") if isinstance(value, dict) else getattr(value, "type", None)
    return "<known>" if isinstance(kind, str) and kind in CONTENT_TYPES else "<unknown>"


AnyContent = Annotated[
    Annotated[KnownContent, Field(discriminator="type"), Tag("<known>")]
    | Annotated[UnknownContent, Tag("<unknown>")],
    Discriminator(_family),
]
