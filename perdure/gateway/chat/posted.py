"""What `useChat` posts, and the little of it that counts."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, StrictBool, TypeAdapter

from perdure.gateway.ui import Retries
from perdure.protocol.errors import invalid_input
from perdure.protocol.requests import Decision, parse
from perdure.protocol.values import Text


class _Text(BaseModel):
    type: Literal["text"]
    text: str


class _File(BaseModel):
    type: Literal["file"]
    url: str
    media_type: str | None = Field(None, alias="mediaType")
    filename: str | None = None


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
        return [
            {"type": "text", "text": part.text}
            if isinstance(part, _Text)
            else {
                "type": "uri",
                "uri": part.url,
                "media_type": part.media_type,
                "name": part.filename,
            }
            for part in parts
            if isinstance(part, _File) or part.text.strip()
        ]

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


class ChatRequest(BaseModel):
    """Only one of `messages` is read, and fields that an app adds are ignored."""

    id: str = Field(min_length=1)
    messages: list[dict[str, Any]] = Field(min_length=1)
    trigger: Literal["submit-message", "regenerate-message"] = "submit-message"
    message_id: str | None = Field(None, alias="messageId")
    retries: Retries | None = None

    def subject(self) -> UIMessage:
        """The message that was edited or decided on, or else the last."""
        named = (m for m in self.messages if self.message_id and m.get("id") == self.message_id)
        with invalid_input("the message"):
            return UIMessage.model_validate(next(named, self.messages[-1]))
