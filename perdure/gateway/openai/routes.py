"""The routes of the models, which are the agents, and of Chat Completions."""

from starlette.responses import Response

from perdure.gateway.openai.completion_request import CompletionRequest
from perdure.gateway.openai.errors import unknown_model
from perdure.gateway.openai.following import load_sdk
from perdure.gateway.openai.starting import check_may_use
from perdure.gateway.routing import Endpoint, json_response
from perdure.gateway.scope import RequestScope, is_permitted


async def list_models(call: RequestScope) -> Response:
    """List the agents that the caller may use, as OpenAI's models."""
    catalog = await (await call.inspector()).catalog()
    names = [name for name in sorted(catalog) if await _may_use(call, name)]
    return json_response({"object": "list", "data": [await _model(name) for name in names]})


async def get_model(call: RequestScope) -> Response:
    """Describe an agent as one of OpenAI's models. One that the caller may not use is missing."""
    name = call.request.path_params["name"]
    if not (await _may_use(call, name) and name in await (await call.inspector()).catalog()):
        raise unknown_model(name)
    return json_response(await _model(name))


async def create_chat_completion(call: RequestScope, body: CompletionRequest) -> Response:
    """Answer a conversation as OpenAI's Chat Completions API does, as JSON or as a stream."""
    await load_sdk()
    from perdure.gateway.openai.completions import complete

    return await complete(call, body)


async def _may_use(call: RequestScope, agent: str) -> bool:
    return await is_permitted(check_may_use(call, agent), or_sign_in=True)


async def _model(name: str) -> dict[str, object]:
    await load_sdk()
    from openai.types import Model

    return Model(id=name, object="model", created=0, owned_by="perdure").to_dict()


routes = [
    Endpoint("GET", "/v1/models", list_models, responses={200: dict}),
    Endpoint("GET", "/v1/models/{name:path}", get_model, responses={200: dict}),
    Endpoint("POST", "/v1/chat/completions", create_chat_completion, responses={200: dict}),
]
