"""The OpenAPI document, made from the routes and the types that they name."""

import inspect
import json
import re
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from importlib.metadata import version
from typing import Any

from perdure.gateway.routing import Endpoint
from perdure.protocol.content import AnyContent
from perdure.protocol.errors import Failure
from perdure.protocol.inputs import Stored
from perdure.protocol.messages import Message
from perdure.protocol.schema import Schema, schemas_of

_INPUT: Any = str | Message | AnyContent | list[str | Message | AnyContent] | Stored


def document(endpoints: Sequence[Endpoint], root: str) -> Schema:
    kinds = [Failure, dict, _INPUT]
    for endpoint in endpoints:
        named = [endpoint.body_type, *endpoint.responses.values(), *_parameters(endpoint).values()]
        kinds += [kind for kind in named if not isinstance(kind, str | None)]
    schemas, types = schemas_of(kinds)
    types["StartRequest"]["properties"]["input"] = schemas[_INPUT]  # Its field hides shorthands.
    del types["Answer"]["properties"]["stored"]  # The gateway refuses it.

    paths: dict[str, Schema] = {}
    for endpoint in endpoints:
        path = paths.setdefault(endpoint.path.replace(":path}", "}"), {})
        path[endpoint.method.lower()] = _operation(endpoint, schemas)
    api = {
        "openapi": "3.1.0",
        "info": {"title": "Perdure", "version": version("perdure")},
        "servers": [{"url": root}],
        "paths": paths,
        "security": [{}, {"token": []}],
        "components": {
            "schemas": types,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }
    return dict(json.loads(json.dumps(api).replace('"#/$defs/', '"#/components/schemas/')))


def _parameters(endpoint: Endpoint) -> dict[str, Any]:
    """Return the type of each query parameter."""
    fields = endpoint.query_type.model_fields if endpoint.query_type else {}
    return {name: field.annotation for name, field in fields.items()}


def _operation(endpoint: Endpoint, schemas: Mapping[Any, Schema]) -> Schema:
    def content(kind: Any) -> Schema:
        if isinstance(kind, str):
            return {"content": {kind: {}}}
        return {"content": {"application/json": {"schema": schemas[kind]}}} if kind else {}

    summary, _, description = (inspect.getdoc(endpoint.handler) or "").partition("\n\n")
    in_path = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
        for name in re.findall(r"\{(\w+)", endpoint.path)
    ]
    in_query = [
        {"name": name, "in": "query", "schema": schemas[kind]}
        for name, kind in _parameters(endpoint).items()
    ]
    responses = {
        str(status): {"description": HTTPStatus(status).phrase, **content(kind)}
        for status, kind in endpoint.responses.items()
    }
    body = endpoint.body_type
    error = dict if endpoint.path.startswith("/v1/") else Failure  # OpenAI has its own shape.
    return {
        "operationId": endpoint.handler.__name__,
        "summary": summary,
        **({"description": description} if description else {}),
        "parameters": in_path + in_query,
        **({"requestBody": content(body)} if body else {}),
        "responses": {**responses, "default": {"description": "An error", **content(error)}},
    }
