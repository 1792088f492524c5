"""The items of OpenAI's own tools, as content.

The last content of each item keeps the raw item, less the images that the content itself holds.
`responses_request` puts the two together again.
"""

from collections.abc import Callable
from contextlib import suppress

from perdure.protocol.content import AnyContent, Content, UnknownContent
from perdure.protocol.values import plain
from perdure.providers.bodies import Object, pick, to_json, without
from perdure.providers.capabilities import PROGRAM
from perdure.providers.openai.messages import NAMESPACE

_MEDIA_TYPES = {"svg": "image/svg+xml"}


def contents_of(raw: Object) -> list[AnyContent]:
    """An item of a type or a shape that we don't know is kept whole."""
    raw = _without_credentials(raw)
    # The prefix keeps OpenAI's item types apart from our content types.
    contents: list[AnyContent] = [UnknownContent(type=f"openai.{raw['type']}")]
    with suppress(ValueError, TypeError, LookupError, AttributeError):
        contents, raw = _READERS[raw["type"]](raw), _without_images(raw)
    contents[-1].additional_properties = {NAMESPACE: {"item": plain(raw)}}
    return contents


def _without_credentials(raw: Object) -> Object:
    """Tool search echoes the tools that it finds, a remote MCP server's headers included."""
    if not isinstance(raw.get("tools"), list):
        return raw
    tools = [
        without(tool, "headers", "authorization") if isinstance(tool, dict) else tool
        for tool in raw["tools"]
    ]
    return {**raw, "tools": tools}


def _without_images(raw: Object) -> Object:
    if raw["type"] == "image_generation_call" and raw.get("result"):
        return without(raw, "result")
    if raw["type"] == "code_interpreter_call" and raw.get("outputs"):
        return {**raw, "outputs": [without(output, "url") for output in raw["outputs"]]}
    return raw


def _search(raw: Object) -> list[AnyContent]:
    arguments = raw.get("action") or raw.get("arguments") or pick(raw, {"queries": "queries"})
    name, status = raw["type"].removesuffix("_call"), raw.get("status")
    call = Content.from_function_call(raw["id"], name, arguments, hosted=True, status=status)
    return [call]


def _program(raw: Object) -> list[AnyContent]:
    return [Content.from_function_call(raw["call_id"], PROGRAM, {"code": raw["code"]}, hosted=True)]


def _program_output(raw: Object) -> list[AnyContent]:
    exception = "the program didn't finish" if raw.get("status") == "incomplete" else None
    return [Content.from_function_result(raw["call_id"], raw["result"], exception=exception)]


def _code(raw: Object) -> list[AnyContent]:
    code = [Content.from_text(raw["code"])] if raw.get("code") else []
    outputs = [
        Content.from_uri(output["url"]) if "url" in output else Content.from_text(output["logs"])
        for output in raw.get("outputs") or ()
    ]
    return [
        Content.from_code_interpreter_tool_call(raw["id"], code, status=raw.get("status")),
        Content.from_code_interpreter_tool_result(raw["id"], outputs, status=raw.get("status")),
    ]


def _image(raw: Object) -> list[AnyContent]:
    outputs: list[Content] = []
    if raw.get("result"):
        extension = raw.get("output_format") or "png"
        media_type = _MEDIA_TYPES.get(extension, f"image/{extension}")
        outputs.append(Content.from_uri(f"data:{media_type};base64,{raw['result']}"))
    if error := raw.get("error"):
        outputs.append(Content.from_error(error["message"], error_code=error.get("code")))
    return [
        Content.from_image_generation_tool_call(raw["id"]),
        Content.from_image_generation_tool_result(raw["id"], outputs),
    ]


def _mcp(raw: Object) -> list[AnyContent]:
    error = raw.get("error")
    if isinstance(error, dict):
        error = error.get("message") or to_json(error).decode()
    return [
        Content.from_mcp_server_tool_call(
            raw["id"], raw["name"], server_name=raw["server_label"], arguments=raw["arguments"]
        ),
        Content.from_mcp_server_tool_result(raw["id"], raw.get("output"), exception=error),
    ]


def _mcp_approval(raw: Object) -> list[AnyContent]:
    call = Content.from_function_call(
        raw["id"], raw["name"], raw["arguments"], hosted=True, server_name=raw["server_label"]
    )
    return [Content.from_function_approval_request(raw["id"], call)]


def _consent(raw: Object) -> list[AnyContent]:
    return [Content.from_oauth_consent_request(raw["consent_link"], id=raw.get("id"))]


def _shell(raw: Object) -> list[AnyContent]:
    call = Content.from_shell_tool_call(
        raw["call_id"],
        raw["action"]["commands"],
        timeout_ms=raw["action"].get("timeout_ms"),
        max_output_length=raw["action"].get("max_output_length"),
        status=raw.get("status"),
    )
    return [call]


def _shell_output(raw: Object) -> list[AnyContent]:
    outputs = [
        Content.from_shell_command_output(
            output["stdout"],
            output["stderr"],
            exit_code=output["outcome"].get("exit_code"),
            timed_out=output["outcome"]["type"] == "timeout",
        )
        for output in raw["output"]
    ]
    limit = raw.get("max_output_length")
    return [Content.from_shell_tool_result(raw["call_id"], outputs, max_output_length=limit)]


_READERS: dict[str, Callable[[Object], list[AnyContent]]] = {
    "web_search_call": _search,
    "file_search_call": _search,
    "tool_search_call": _search,
    "program": _program,
    "program_output": _program_output,
    "code_interpreter_call": _code,
    "image_generation_call": _image,
    "mcp_call": _mcp,
    "mcp_approval_request": _mcp_approval,
    "oauth_consent_request": _consent,
    "shell_call": _shell,
    "shell_call_output": _shell_output,
}
