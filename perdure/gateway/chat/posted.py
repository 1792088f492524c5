"""What `useChat` posts, and the little of it that counts."""

import json
from itertools import takewhile
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, StrictBool, TypeAdapter

from perdure.gateway.ui import Retries
from perdure.protocol.errors import PerdureError, invalid_input
from perdure.protocol.files import file_fields
from perdure.protocol.requests import Answer, CallerFunction, Decision, parse
from perdure.protocol.values import Text, preview


class _Text(BaseModel):
    type: Literal["text"]
    text: str


class _File(BaseModel):
    type: Literal["file"]
    url: str
    media_type: str | None = Field(None, alias="mediaType")
    filename: str | None = None


def file_content(url: str, name: str | None, media_type: str | None) -> dict[str, Any]:
    """A posted file. It is checked here, so that an error names it as the user knows it."""
    with invalid_input(f"the file {preview(name)!r}" if name else "a file"):
        if url.strip() == "data:":  # Some browsers read an empty file as this.
            raise ValueError("the file is empty")
        return {"name": name, **file_fields(url, name, media_type)}


class _Approval(BaseModel):
    id: str
    approved: StrictBool
    reason: str | None = None


class _Responded(BaseModel):
    call_id: str = Field(alias="toolCallId")
    approval: _Approval


_user_parts = TypeAdapter(list[Annotated[_Text | _File, Field(discriminator="type")]])


class UIMessage(BaseModel):
    id: Annotated[Text, Field(min_length=1, max_length=300)]
    role: Literal["user", "assistant"]
    parts: list[dict[str, Any]]

    def contents(self) -> list[object]:
        """A user's text and files."""
        with invalid_input("the message's parts"):
            parts = _user_parts.validate_python(self.parts)
        contents: list[object] = []
        for part in parts:
            if isinstance(part, _File):
                contents.append(file_content(part.url, part.filename, part.media_type))
            elif part.text.strip():
                contents.append({"type": "text", "text": part.text})
        if not contents:
            raise PerdureError("invalid_input", "the message has no contents; send text or a file")
        return contents

    def decisions(self) -> dict[str, Decision]:
        """The responses in an assistant's message, by the id of their approval."""
        given = (part for part in self.parts if part.get("state") == "approval-responded")
        with invalid_input("an approval response"):
            responded = list(map(_Responded.model_validate, given))
        return {
            part.approval.id: parse(
                Decision, {"call_id": part.call_id, **part.approval.model_dump(exclude={"id"})}
            )
            for part in responded
        }

    def output(self) -> Answer | None:
        """The latest result of a client-side tool. A response hands the page one call at a time."""
        for part in takewhile(lambda part: part.get("type") != "step-start", reversed(self.parts)):
            if part.get("providerExecuted") is not False:
                continue
            call = {"call_id": part.get("toolCallId")}
            if part.get("state") == "output-available":
                return parse(Answer, {**call, "result": part.get("output")})
            if part.get("state") == "output-error":
                return parse(Answer, {**call, "error": part.get("errorText") or "The tool failed."})
        return None

    def agrees_with(self, stored: dict[str, Any]) -> bool:
        """Whether the page shows this tool part as it is stored. A call's id can come again."""
        same = (p for p in reversed(self.parts) if p.get("toolCallId") == stored["toolCallId"])
        shown: dict[str, Any] = next(same, {})
        names = shown.keys() & {"toolName", "input"}
        return all(_as_in_browser(shown[name]) == _as_in_browser(stored[name]) for name in names)


def _as_in_browser(value: object) -> object:
    """JavaScript rounds a large integer."""
    return json.loads(json.dumps(value), parse_int=float)


class ChatRequest(BaseModel):
    """At most two of `messages` are read, and fields that an app adds are ignored."""

    id: str = Field(min_length=1)
    messages: list[dict[str, Any]] = Field(min_length=1)
    trigger: Literal["submit-message", "regenerate-message"] = "submit-message"
    message_id: str | None = Field(None, alias="messageId")
    last_message_id: str | None = Field(None, alias="lastMessageId")
    last_result_ids: list[str] | None = Field(None, alias="lastResultIds")
    client_tools: list[Text | CallerFunction] = Field([], alias="clientTools", max_length=128)
    retries: Retries | None = None

    def subject(self) -> UIMessage:
        """The message that was edited or decided on, or else the last."""
        named = (m for m in self.messages if self.message_id and m.get("id") == self.message_id)
        with invalid_input("the message"):
            return UIMessage.model_validate(next(named, self.messages[-1]))

    def previous_answer(self) -> UIMessage | None:
        """The assistant's message before the last one. It can hold decisions that weren't sent."""
        if len(self.messages) < 2 or self.messages[-2].get("role") != "assistant":
            return None
        with invalid_input("the previous message"):
            return UIMessage.model_validate(self.messages[-2])

    def functions(self) -> list[dict[str, Any]]:
        """The client-side tools that the page defines itself."""
        return [
            {"type": "function", **tool.to_dict()}
            for tool in self.client_tools
            if isinstance(tool, CallerFunction)
        ]

    def tool_names(self) -> list[str]:
        return [tool if isinstance(tool, str) else tool.name for tool in self.client_tools]
