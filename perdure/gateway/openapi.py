"""The OpenAPI document, made from the routes and the types that they name."""

import inspect
import re
from collections.abc import Callable, Sequence
from http import HTTPStatus
from importlib.metadata import version
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core.core_schema import TaggedUnionSchema

from perdure.gateway.routing import Endpoint
from perdure.protocol.content import AnyContent
from perdure.protocol.errors import Failure
from perdure.protocol.inputs import Stored
from perdure.protocol.messages import Message
from perdure.protocol.updates import AgentResponseUpdate

Schema = dict[str, Any]

_INPUT: Any = str | Message | AnyContent | list[str | Message | AnyContent] | Stored


class _Generator(GenerateJsonSchema):
    def tagged_union_schema(self, schema: TaggedUnionSchema) -> Schema:
        """Not `oneOf`, because the choice for unknown types fits the known ones too."""
        return {"anyOf": super().tagged_union_schema(schema)["oneOf"]}


def document(endpoints: Sequence[Endpoint], root: str) -> Schema:
    kinds = [Failure, AgentResponseUpdate, _INPUT]
    for endpoint in endpoints:
        named = [endpoint.body, *endpoint.responses.values(), *endpoint.query.values()]
        kinds += [kind for kind in named if not isinstance(kind, str | None)]
    found, definitions = TypeAdapter.json_schemas(
        [(id(kind), "validation", TypeAdapter(kind)) for kind in kinds],
        ref_template="#/components/schemas/{model}",
        schema_generator=_Generator,
    )

    def schema_of(kind: Any) -> Schema:
        return found[id(kind), "validation"]

    # The models' fields show neither the shorthands that they accept nor what they compute.
    schemas = definitions["$defs"]
    for name in ("StartRequest", "Injection"):
        schemas[name]["properties"]["input"] = schema_of(_INPUT)
    del schemas["Answer"]["properties"]["stored"]  # The gateway refuses it.
    for name in ("text", "answer"):
        schemas["AgentResponse"]["properties"][name] = {"type": "string"}

    paths: dict[str, Schema] = {}
    for endpoint in endpoints:
        path = paths.setdefault(endpoint.path.replace(":path}", "}"), {})
        path[endpoint.method.lower()] = _operation(endpoint, schema_of)
    return {
        "openapi": "3.1.0",
        "info": {"title": "Perdure", "version": version("perdure")},
        "servers": [{"url": root}],
        "paths": paths,
        "security": [{}, {"token": []}],
        "components": {
            "schemas": schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation(endpoint: Endpoint, schema_of: Callable[[Any], Schema]) -> Schema:
    def content(kind: Any) -> Schema:
        if isinstance(kind, str):
            return {"content": {kind: {}}}
        return {"content": {"application/json": {"schema": schema_of(kind)}}} if kind else {}

    summary, _, description = (inspect.getdoc(endpoint.handler) or "").partition("\n\n")
    in_path = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
        for name in re.findall(r"\{(\w+)", endpoint.path)
    ]
    in_query = [
        {"name": name, "in": "query", "schema": schema_of(kind)}
        for name, kind in endpoint.query.items()
    ]
    responses = {
        str(status): {"description": HTTPStatus(status).phrase, **content(kind)}
        for status, kind in endpoint.responses.items()
    }
    return {
        "operationId": endpoint.handler.__name__,
        "summary": summary,
        **({"description": description} if description else {}),
        "parameters": in_path + in_query,
        **({"requestBody": content(endpoint.body)} if endpoint.body else {}),
        "responses": {**responses, "default": {"description": "An error", **content(Failure)}},
    }
