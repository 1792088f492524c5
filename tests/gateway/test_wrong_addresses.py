"""A caller with a wrong URL or key is told what is wrong with it."""

from starlette.applications import Starlette
from starlette.routing import Mount

from perdure.gateway import create_app


async def test_an_unknown_route_is_named_with_the_right_address(rig, gateway):
    http = await gateway(Starlette(routes=[Mount("/ai", create_app(rig.client, open=True))]))
    for method, path, advice in [
        ("POST", "/ai/chat/completions", "base URL with the path /ai/v1"),
        ("GET", "/ai/v1/v1/models", "base URL with the path /ai/v1"),
        ("GET", "/ai/.well-known/agent-card.json", "the path /ai/agents/NAME/"),
        ("GET", "/ai/agents/.well-known/agent-card.json", "with its last slash"),
        ("POST", "/ai/v1/embeddings", "GET /ai/openapi.json"),
        ("GET", "/ai/", "GET /ai/openapi.json"),
    ]:
        response = await http.request(method, path)
        message = response.json().get("error", response.json())["message"]
        assert response.status_code == 404 and repr(path) in message and advice in message


async def test_a_wrong_token_is_told_from_a_missing_one(rig, gateway):
    http = await gateway(create_app(rig.client, token="secret"))
    missing = await http.get("/v1/models")
    wrong = await http.get("/v1/models", headers={"Authorization": "Bearer other"})
    assert missing.status_code == wrong.status_code == 401
    assert "send the token" in missing.text and "not the gateway's token" in wrong.text
