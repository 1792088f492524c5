"""The wire contract as JSON Schema."""

from collections.abc import Iterable
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core.core_schema import TaggedUnionSchema

from perdure.protocol.content import AnyContent
from perdure.protocol.inputs import Stored
from perdure.protocol.jobs import JobItem, JobRequest, JobStatus
from perdure.protocol.messages import Message
from perdure.protocol.options import AnyOptions
from perdure.protocol.pages import Page, PageRequest
from perdure.protocol.queue import QueuedTurn, StartedTurn
from perdure.protocol.requests import (
    Answer,
    Decision,
    ForkPoint,
    Injection,
    Receipt,
    Resume,
    RunRequest,
)
from perdure.protocol.response import AgentResponse
from perdure.protocol.status import (
    AnswerReceipt,
    DecisionReceipt,
    PendingApproval,
    PendingCall,
    RunStatus,
    SubAgentStatus,
)
from perdure.protocol.updates import AgentResponseUpdate, RunEvent
from perdure.protocol.usage import Limits
from perdure.protocol.values import Wire

Schema = dict[str, Any]

SENT: dict[str, type[Wire]] = {
    "start": RunRequest,
    "turn": QueuedTurn,
    "inject": Injection,
    "approve": Decision,
    "respond": Answer,
    "resume": Resume,
    "read": PageRequest,
    "job": JobRequest,
}
RETURNED: dict[str, type[Wire]] = {
    "result": AgentResponse,
    "turn_result": StartedTurn,
    "status": RunStatus,
    "update": AgentResponseUpdate,
    "send_receipt": Receipt,
    "decide_receipt": DecisionReceipt,
    "respond_receipt": AnswerReceipt,
    "page": Page,
    "job_status": JobStatus,
    "job_item": JobItem,
}
_STRING, _NULL = {"type": "string"}, {"type": "null"}


class _WireSchemaGenerator(GenerateJsonSchema):
    """Generates schemas without titles, whose unions have a choice for unknown types."""

    def tagged_union_schema(self, schema: TaggedUnionSchema) -> Schema:
        choices = {str(tag): self.generate_inner(kind) for tag, kind in schema["choices"].items()}
        if not (unknown := choices.pop("<unknown>", None)):
            return _any_of(*choices.values())
        # Otherwise broken content of a known type would pass as content of an unknown one.
        other = {"type": {"not": {"enum": [tag.strip("<>") for tag in choices]}}}
        return {
            **_any_of(*choices.values(), {**unknown, "properties": other}),
            "required": ["type"],
        }

    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def schemas_of(kinds: Iterable[Any]) -> tuple[dict[Any, Schema], Schema]:
    """Return the schema of each type, and the definitions, which include the wire contract's."""
    every: list[Any] = [*SENT.values(), *RETURNED.values(), AnyOptions, AnyContent, *kinds]
    found, document = TypeAdapter.json_schemas(
        [(kind, "validation", TypeAdapter(kind)) for kind in dict.fromkeys(every)],
        schema_generator=_WireSchemaGenerator,
    )
    schemas = {kind: schema for (kind, _), schema in found.items()}
    types = document["$defs"] | {"Content": schemas[AnyContent]}
    for name in ("Message", "AgentResponseUpdate"):
        types[name]["properties"]["contents"] = _list_of(_ref("Content"))
    _describe_requests(types)
    _describe_replies(types)
    return schemas, dict(sorted(types.items()))


def wire_schema() -> Schema:
    """Return the contract, in which each payload is a definition, such as `#/$defs/start`."""
    schemas, types = schemas_of(())
    roots = {name: schemas[kind] for name, kind in (SENT | RETURNED).items()}
    roots["inject"] = _any_of(roots["inject"], _STRING, _ref("InputMessage"), _ref("InputList"))
    roots["resume"] = _any_of(roots["resume"], _NULL)
    return {
        "$schema": _WireSchemaGenerator.schema_dialect,
        "title": "Perdure's wire contract",
        "description": f"In $defs, callers send {', '.join(SENT)} and get {', '.join(RETURNED)}.",
        "$defs": roots | types,
    }


def _describe_requests(types: Schema) -> None:
    """Add what validators do, which fields don't show: shorthands, and refusing unknown fields."""
    closed: list[type[Wire]] = [*SENT.values(), Limits, ForkPoint, Stored]
    for kind in closed:
        types[kind.__name__]["additionalProperties"] = False

    parts = (_STRING, _ref("Content"))
    contents = _any_of(*parts, _list_of(_any_of(*parts)))
    types["InputMessage"] = {
        "type": "object",
        "properties": {
            **types[Message.__name__]["properties"],
            **dict.fromkeys(("contents", "content"), contents),
        },
        "required": ["role"],
        "oneOf": [{"required": ["contents"]}, {"required": ["content"]}],
        "additionalProperties": False,
    }
    items = (*parts, _ref("InputMessage"))
    types["InputList"] = _list_of(_any_of(*items))
    types["Input"] = _any_of(*items, _ref("InputList"), _ref("Stored"))

    start = types["RunRequest"]["properties"]
    start["input"], types["Injection"]["properties"]["input"] = _ref("Input"), _ref("Input")
    start["options"] = types["Resume"]["properties"]["options"] = _ref("AnyOptions")
    start["tools"] = _any_of(start["tools"], start["tools"]["items"])
    inject = types["Injection"]
    inject["properties"]["files"] = start["files"] = _any_of(start["files"], _NULL)
    inject |= {"if": {"required": ["files"]}, "else": {"required": inject.pop("required")}}
    for name in ("input", "session", "tools", "options", "context", "labels", "add_only", "batch"):
        start[name] = _any_of(start[name], _NULL)

    _describe_job(types)
    error, stored = _having("error", _STRING), _having("stored", _ref("Stored"))
    result = {**_any_of({"required": ["result"]}, stored), "properties": {"error": _NULL}}
    failure = {"allOf": [error], "properties": {"result": _NULL, "stored": _NULL}}
    types["Answer"] |= _any_of(result, failure)


def _describe_job(types: Schema) -> None:
    """A job takes a run's settings as a run does, and an input can bring more of its own."""
    start, job = types["RunRequest"]["properties"], types["JobRequest"]["properties"]
    job |= start
    for name in ("input", "input_id", "session", "add_only"):
        del job[name]
    own = {name: start[name] for name in ("input", "files", "context")}
    own["key"] = _any_of(_STRING, {"type": "integer"})
    item = _any_of(
        _ref("Input"), {"type": "object", "properties": own, "additionalProperties": False}
    )
    job["inputs"] = _any_of(_list_of(item), {"type": "object", "additionalProperties": item})
    types["JobRequest"]["required"] = ["agent", "inputs"]


def _describe_replies(types: Schema) -> None:
    """Require the fields that are always written, and add those that are computed."""
    parts: list[type[Wire]] = [PendingApproval, PendingCall, SubAgentStatus, RunEvent]
    for kind in (*RETURNED.values(), *parts):
        fields = kind.model_fields.items()
        always = [name for name, f in fields if f.default is not None and not f.exclude_if]
        types[kind.__name__]["required"] = always
    result = types["AgentResponse"]
    result["properties"] |= {"text": _STRING, "answer": _STRING, "truncated": _list_of(_STRING)}
    result["required"] += ["text", "answer"]


def _ref(name: str) -> Schema:
    return {"$ref": f"#/$defs/{name}"}


def _any_of(*choices: Schema) -> Schema:
    return {"anyOf": list(choices)}


def _having(field: str, value: Schema) -> Schema:
    return {"required": [field], "properties": {field: value}}


def _list_of(items: Schema) -> Schema:
    return {"type": "array", "items": items}
