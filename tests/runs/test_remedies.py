"""Which errors blame a request's content, and what is then left out. No test here starts a run."""

import json

import pytest

from perdure import AgentResponseUpdate, Content, Message
from perdure.activities.model.answer import says_nothing
from perdure.activities.model.compaction import Summariser, is_overflow
from perdure.activities.model.degrading import (
    View,
    degraded,
    is_refusal,
    may_be_outage,
    may_be_refusal,
    remedies,
)
from perdure.models import (
    AnthropicModel,
    ModelError,
    ModelRequest,
    OpenAIChatModel,
    OpenAIResponsesModel,
)
from perdure.protocol.content import TextContent, TextReasoningContent
from perdure.protocol.messages import Omissions
from perdure.protocol.moves import Degradation
from perdure.protocol.response import Fold
from perdure.providers.failures import ErrorClassifier
from perdure.store.transcripts import Transcript
from perdure.testing import Reply, ScriptedProvider

REFUSAL = {"core": {"model_output_kind": "refusal"}}
PICTURE = Content.from_data(b"\x89PNG\r\n\x1a\n" + bytes(30), "image/png", name="a.png")
CONTENTS = {
    "asks": ("user", ["Question"]),
    "shows": ("user", ["Look", PICTURE]),
    "answers": ("assistant", ["Answer"]),
    "reasons": ("assistant", [TextReasoningContent(text="Hm"), "Answer"]),
    "calls": ("assistant", [Content.from_function_call("c", "shot", arguments="{}")]),
    "returns": ("tool", [Content.from_function_result("c", result="Text")]),
    "shoots": ("tool", [Content.from_function_result("c", result=[PICTURE])]),
}
ALTERNATE = "with roles made to alternate"
OLDER, LATEST = "without older files", "without the latest files"
EARLIER_FILES, REASONING = "without earlier files", "without earlier reasoning"
AS_TEXT = "with earlier messages as plain text"
UNANSWERED = "without the messages that got no answer"
OLDEST, ALL = "without the oldest messages", "without earlier messages"


def conversation(story):
    """The window, and how many of its messages are from earlier runs: those before the bar."""
    earlier, _, own = story.rpartition("|")
    window = []
    for number, word in enumerate([*earlier.split(), *own.split()]):
        role, contents = CONTENTS[word]
        input_id = f"input-{number}" if role == "user" else None
        window.append(Message(role, contents, message_id=str(number), input_id=input_id))
    return window, len(earlier.split())


def ladder(story, known=None):
    found = remedies(*conversation(story), known or Omissions())
    return {remedy.description: remedy.omissions for remedy in found}


def treatment(error):
    """When the error costs a request some of its content."""
    if is_refusal(error):
        return "at once"
    if not may_be_refusal(error):
        return "never"
    return "once confirmed" if may_be_outage(error) else "once stuck"


@pytest.mark.parametrize(
    ("status", "code", "message", "kind", "when", "is_retried"),
    [
        (400, None, "No.", "invalid_input", "at once", False),
        (413, None, "", "invalid_input", "at once", False),
        (415, None, "", "provider", "at once", False),
        (500, None, "image input is not supported", "invalid_input", "at once", False),
        (400, "context_length_exceeded", "", "context_overflow", "once stuck", False),
        (429, "rate_limit_exceeded", "Request too large", "context_overflow", "once stuck", False),
        (403, None, "Blocked by the firewall.", "auth", "once confirmed", False),
        (451, None, "", "provider", "once confirmed", False),
        (500, None, "", "provider", "once confirmed", True),
        (500, "insufficient_quota", "", "quota", "never", False),
        (500, "invalid_api_key", "", "auth", "never", False),
        (500, None, "AuthenticationError: Incorrect API key provided", "auth", "never", False),
        (500, "rate_limit_exceeded", "", "rate_limit", "never", True),
        (401, None, "", "auth", "never", False),
        (429, None, "", "rate_limit", "never", True),
        (429, "insufficient_quota", "", "quota", "never", False),
        (503, None, "", "provider", "never", True),
    ],
)
def test_when_an_error_may_cost_content(status, code, message, kind, when, is_retried):
    error = ErrorClassifier("m").refused({"error": {"code": code, "message": message}}, status)
    assert (error.kind, treatment(error), bool(error.suggested)) == (kind, when, is_retried)


@pytest.mark.parametrize(
    ("story", "expected"),
    [
        ("shows", []),
        ("asks answers | shows", []),
        ("asks calls shoots", [LATEST]),
        ("asks calls shoots calls shoots", [OLDER, LATEST, EARLIER_FILES]),
        ("shows answers | asks", [OLDER]),
        ("asks reasons | asks", [REASONING]),
        ("asks | asks", [ALTERNATE, UNANSWERED]),
        ("shows | asks", [ALTERNATE, LATEST, EARLIER_FILES, AS_TEXT, UNANSWERED]),
        ("asks calls returns", []),
        ("asks calls returns | asks", [ALTERNATE, AS_TEXT, UNANSWERED, ALL]),
        ("asks answers asks answers asks | asks", [ALTERNATE, UNANSWERED, OLDEST, ALL]),
    ],
)
def test_remedies_go_from_the_least_loss_to_the_most(story, expected):
    assert list(ladder(story)) == expected


@pytest.mark.parametrize(
    ("story", "remedy", "left_out"),
    [
        ("asks calls shoots calls shoots", OLDER, {"2": "files"}),
        ("asks calls shoots calls shoots", LATEST, {"4": "files"}),
        ("shows | shows", LATEST, {"0": "files"}),
        ("asks reasons | asks", REASONING, {"1": "provider_data"}),
        ("asks | asks", ALTERNATE, {}),
        ("asks calls returns | asks", UNANSWERED, {"1": "all", "2": "all"}),
        ("asks answers asks answers asks | asks", OLDEST, {"0": "all", "3": "all", "4": "all"}),
    ],
)
def test_what_a_remedy_leaves_out(story, remedy, left_out):
    assert ladder(story)[remedy].messages == left_out


def test_a_remedy_that_is_in_force_is_not_tried_again():
    story = "shows answers | asks"
    assert ladder(story, known=ladder(story)[OLDER]) == {}


def test_answered_messages_go_last():
    window, inherited = conversation("asks answers asks answers asks | asks")
    transcript, degradation, tried = Transcript(), Degradation(level=1), []
    for place, message in enumerate(window):
        transcript.append(str(place), "old" if place < inherited else "new", 1, message, 10)
    while remedy := View(transcript, "new", "m", degradation, None).next_omission():
        degradation = remedy.degradation
        tried.append(remedy)
    assert [remedy.description for remedy in tried if not remedy.drops_history][-1] == UNANSWERED
    assert (tried[-1].description, tried[-1].drops_history, degradation.level) == (ALL, True, 1)


APIS = pytest.mark.parametrize("kind", [OpenAIResponsesModel, OpenAIChatModel, AnthropicModel])


async def ask(kind, provider, messages):
    model = kind("m", base_url=provider.url)
    [answer] = Fold([u async for u in model.stream(ModelRequest(messages))]).response().messages
    return answer


@APIS
@pytest.mark.parametrize("story", ["shows | asks", "asks calls shoots"])
async def test_each_api_takes_a_conversation_without_its_file(kind, story):
    window, _ = conversation(story)
    async with ScriptedProvider(lambda request: "Hello.") as provider:
        await ask(kind, provider, window)
        await ask(kind, provider, degraded(window, ladder(story)[LATEST]))
    whole, reduced = (json.dumps(request.body) for request in provider.requests)
    assert ("iVBORw0KG" in whole, "iVBORw0KG" in reduced) == (True, False)
    assert "left out: a.png" in reduced


@APIS
async def test_each_apis_empty_answer_is_noticed_and_can_be_sent_back(kind):
    async with ScriptedProvider([Reply(" ", reasoning="Hm"), "Read."]) as provider:
        question = Message("user", "Go")
        empty = await ask(kind, provider, [question])
        assert says_nothing(empty.contents)
        assert (
            await ask(kind, provider, [question, empty, Message("user", "Go on")])
        ).text == "Read."


@pytest.mark.parametrize(
    ("content", "reason", "problem"),
    [
        (TextContent(text="<think>Hm.</think>"), "stop", "is empty"),
        (Content.from_text("I can't help.", additional_properties=REFUSAL), "stop", "is a refusal"),
        (TextContent(text="The user"), "content_filter", r"cut off \(content_filter"),
        (TextContent(text="The user"), "length", r"cut off \(length"),
    ],
)
async def test_an_unusable_summary_is_suspected_of_its_content(content, reason, problem):
    async def stream(request):
        yield AgentResponseUpdate(role="assistant", contents=[content], finish_reason=reason)

    with pytest.raises(ModelError, match=problem) as caught:
        await Summariser(stream, None, {}).summarise(["[user] Hi"])
    assert treatment(caught.value) == "once stuck"
    assert is_overflow(caught.value) == (reason == "length")
