"""Function calls, their results, and what a run asks of a person."""

import json
from typing import Annotated, Any, Literal

from pydantic import Discriminator, Field, StrictBool, Tag

from perdure.protocol.content.base import Content, Streamed
from perdure.protocol.content.media import RichContent
from perdure.protocol.values import SPARSE, JsonObject, Text, plain

Arguments = Annotated[
    Annotated[Text, Tag("<text>")] | Annotated[JsonObject, Tag("<object>")],
    Discriminator(lambda value: "<text>" if isinstance(value, str) else "<object>"),
]


class FunctionCallContent(Streamed):
    """A tool call. A `hosted` one runs at the provider, never on the worker."""

    type: Literal["function_call"] = "function_call"
    call_id: Text
    name: Text = ""
    arguments: Arguments = ""
    hosted: Annotated[bool, SPARSE] = False
    namespace: Text | None = None
    server_name: Text | None = None
    status: Text | None = None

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
    """What a tool gave back. `result` is the text for the model, also when `exception` is set.

    If the tool gave content, `items` has all of it, and `result` repeats the text among it.
    """

    type: Literal["function_result"] = "function_result"
    call_id: Text
    result: Text = ""
    items: Annotated[list[RichContent], SPARSE] = Field(default_factory=list)
    exception: Text | None = None


class FunctionApprovalRequestContent(Content):
    """A call that waits for somebody's decision."""

    type: Literal["function_approval_request"] = "function_approval_request"
    id: Text
    function_call: FunctionCallContent


class FunctionApprovalResponseContent(Content):
    """The decision on the request with the same `id`."""

    type: Literal["function_approval_response"] = "function_approval_response"
    id: Text
    function_call: FunctionCallContent
    approved: StrictBool
    reason: Text | None = None
    by: Text | None = None


class OAuthConsentRequestContent(Content):
    """A tool needs its user to open `consent_link` and grant access."""

    type: Literal["oauth_consent_request"] = "oauth_consent_request"
    id: Text | None = None
    consent_link: Text


UserInputRequest = FunctionApprovalRequestContent | OAuthConsentRequestContent

Aside = UserInputRequest | FunctionApprovalResponseContent
"""What passes between a run and the people who watch it. The model sees only the outcome."""
