"""What `useChat` posts, and the little of it that counts."""

import json
from itertools import takewhile
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, StrictBool, TypeAdapter

from perdure.gateway.threads.events import Retries
from perdure.gateway.threads.turns import file_content
from perdure.protocol.errors import PerdureError, invalid_input
from perdure.protocol.requests import Answer, CallerFunction, Decision, parse
from perdure.protocol.values import Text

QUESTION_TOOL = "ask_user"


class _TextPart(BaseModel):
    """Text in a user's message."""

    type: Literal["text"]
    text: str


class _FilePart(BaseModel):
    """A file in a user's message."""

    type: Literal["file"]
    url: str
    media_type: str | None = Field(None, alias="mediaType")
    filename: str | None = None


class _ApprovalResponse(BaseModel):
    """A decision as the client records it."""

    id: str
    approved: StrictBool
    reason: str | None = None


class _RespondedPart(BaseModel):
    """A tool part whose request for approval has been decided on the page."""

    call_id: str = Field(alias="toolCallId")
    approval: _ApprovalResponse


_user_parts = TypeAdapter(list[Annotated[_TextPart | _FilePart, Field(discriminator="type")]])


class UIMessage(BaseModel):
    """The posted message that a request is about."""

    id: Annotated[Text, Field(min_length=1, max_length=300)]
    role: Literal["user", "assistant"]
    parts: list[dict[str, Any]]

    def contents(self) -> list[object]:
        """Return a user's text and files."""
        with invalid_input("the message's parts"):
            parts = _user_parts.validate_python(self.parts)
        contents: list[object] = []
        for part in parts:
            if isinstance(part, _FilePart):
                contents.append(file_content(part.url, part.filename, part.media_type))
            elif part.text.strip():
                contents.append({"type": "text", "text": part.text})
        if not contents:
            raise PerdureError("invalid_input", "the message has no contents; send text or a file")
        return contents

    def decisions(self) -> dict[str, Decision]:
        """Return the responses in an assistant's message, by the id of their approval."""
        given = (part for part in self.parts if part.get("state") == "approval-responded")
        with invalid_input("an approval response"):
            responded = list(map(_RespondedPart.model_validate, given))
        return {
            part.approval.id: parse(
                Decision, {"call_id": part.call_id, **part.approval.model_dump(exclude={"id"})}
            )
            for part in responded
        }

    def shown_approvals(self) -> list[str]:
        """Return the ids of the requests for approval that the page has."""
        approvals = (part.get("approval") for part in self.parts)
        return [str(each.get("id")) for each in approvals if isinstance(each, dict)]

    def outputs(self) -> list[Answer]:
        """Return the last step's answers to questions, and its results of client-side tools."""
        answers = []
        for part in takewhile(lambda part: part.get("type") != "step-start", reversed(self.parts)):
            if part.get("providerExecuted") is not False and part.get("toolName") != QUESTION_TOOL:
                continue
            call = {"call_id": part.get("toolCallId")}
            if part.get("state") == "output-available":
                answers.append({**call, "result": part.get("output")})
            elif part.get("state") == "output-error":
                answers.append({**call, "error": part.get("errorText") or "The tool failed."})
        return [parse(Answer, answer) for answer in reversed(answers)]

    def agrees_with(self, stored: dict[str, Any]) -> bool:
        """Whether the page shows this tool part as it is stored. A call's id can come again."""
        same = (p for p in reversed(self.parts) if p.get("toolCallId") == stored["toolCallId"])
        shown: dict[str, Any] = next(same, {})
        names = shown.keys() & {"toolName", "input"}
        return all(_as_in_browser(shown[name]) == _as_in_browser(stored[name]) for name in names)


def _as_in_browser(value: object) -> object:
    """Round large integers, as JavaScript does."""
    return json.loads(json.dumps(value), parse_int=float)


class ChatRequest(BaseModel):
    """What `useChat` posts. At most two of `messages` are read, and other fields are ignored."""

    id: str = Field(min_length=1)
    messages: list[dict[str, Any]] = Field(min_length=1)
    trigger: Literal["submit-message", "regenerate-message"] = "submit-message"
    message_id: str | None = Field(None, alias="messageId")
    last_message_id: str | None = Field(None, alias="lastMessageId")
    last_result_ids: list[str] | None = Field(None, alias="lastResultIds")
    client_tools: list[Text | CallerFunction] = Field([], alias="clientTools", max_length=128)
    retries: Retries | None = None

    def subject(self) -> UIMessage:
        """Return the message that was edited or decided on, or else the last."""
        named = (m for m in self.messages if self.message_id and m.get("id") == self.message_id)
        with invalid_input("the message"):
            return UIMessage.model_validate(next(named, self.messages[-1]))

    def previous_answer(self) -> UIMessage | None:
        """Return the assistant's message before the last one, which can hold unsent replies."""
        if len(self.messages) < 2 or self.messages[-2].get("role") != "assistant":
            return None
        with invalid_input("the previous message"):
            return UIMessage.model_validate(self.messages[-2])

    def functions(self) -> list[dict[str, Any]]:
        """Return the client-side tools that the page defines itself."""
        return [
            {"type": "function", **tool.to_dict()}
            for tool in self.client_tools
            if isinstance(tool, CallerFunction)
        ]

    def tool_names(self) -> list[str]:
        return [tool if isinstance(tool, str) else tool.name for tool in self.client_tools]
