"""Leaving out of a request what a provider refuses, so that a conversation can go on.

A refusal doesn't say reliably what was wrong. So each remedy that would change the request is tried
in turn, from the least loss to the most. The answer that one brings records it for later requests
to that model. An overflow has a remedy too, which is to shorten large results. The transcript
itself keeps everything.

A remedy would also seem to cure an outage that happens to end. So an error that an outage can cause
counts as a refusal only once `is_confirmed` has shown that it follows the content.
"""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from perdure.activities.model import compaction
from perdure.activities.tools import excerpts
from perdure.protocol import marks
from perdure.protocol.content import (
    Content,
    DataContent,
    FunctionCallContent,
    FunctionResultContent,
    HostedFileContent,
    TextContent,
    UriContent,
)
from perdure.protocol.messages import Message, Omission, Omissions
from perdure.protocol.moves import Degradation
from perdure.protocol.values import preview
from perdure.providers.errors import ModelError
from perdure.providers.model import ModelRequest
from perdure.providers.roles import alternate
from perdure.store.transcripts import Transcript

_File = DataContent | UriContent | HostedFileContent
DROPS_HISTORY = 8
"""The place of the first remedy that leaves out messages which the model has answered."""
CONTROLS = 2
"""How often a provider must answer a harmless request, and then fail the real one again."""
ABOUT_CONTENT = ("invalid_input", "context_overflow")
"""The kinds of error that find fault with the request."""


@dataclass(frozen=True)
class Remedy:
    """One way to change a refused request."""

    degradation: Degradation
    description: str
    omissions: Omissions = field(default_factory=Omissions)

    @property
    def drops_history(self) -> bool:
        """Whether it leaves out messages that the model has answered."""
        return self.degradation.place >= DROPS_HISTORY


class View:
    """A conversation as one model is shown it, while this `degradation` is tried.

    New results are shortened to fit in `free_tokens`, if that is known. A view that `keeps_files`
    has no remedy that leaves one out.
    """

    def __init__(
        self,
        transcript: Transcript,
        run: str,
        model: str,
        degradation: Degradation,
        free_tokens: float | None,
        *,
        keeps_files: bool = False,
    ) -> None:
        self._transcript, self._keeps_files = transcript, keeps_files
        self._window, self._inherited = transcript.window, transcript.inherited(run)
        self._known = transcript.state.omissions.get(model, Omissions())
        self._level, self._place = degradation.level, degradation.place
        self.remedy = self._first_remedy(self._place) if self._place else None
        self.omissions = self._known | self.remedy.omissions if self.remedy else self._known
        self.new_limits: dict[str, int] = {}
        """Those of the `limits` that the transcript has not recorded yet."""
        if free_tokens is not None:
            self.new_limits = excerpts.to_fit(self._window, self.limits, free_tokens)
        self.new_limits |= excerpts.after_overflow(self._window, self.limits, self._level)

    @property
    def limits(self) -> excerpts.LimitsById:
        recorded = self._transcript.state.shortened
        return recorded | self.new_limits if self.new_limits else recorded

    def window(self, reader: str = excerpts.READER) -> list[Message]:
        return degraded(excerpts.shown(self._transcript, self.limits, reader), self.omissions)

    def split(self, *, drastic: bool) -> compaction.Split | None:
        return compaction.split(self.window(), self._inherited, drastic=drastic)

    def shows_huge_result(self) -> bool:
        return excerpts.shows_huge_result(self._window, self.limits)

    def next_omission(self) -> Remedy | None:
        """Return the next remedy that would leave something more out."""
        if not (remedy := self._first_remedy(self._place + 1)):
            return None
        return replace(remedy, degradation=Degradation(self._level, remedy.degradation.place))

    def next_shortening(self) -> Remedy | None:
        """Return the next level of shortening at which the model would be shown less."""
        for level in range(self._level + 1, len(excerpts.AFTER_OVERFLOW) + 1):
            if excerpts.after_overflow(self._window, self.limits, level):
                return Remedy(Degradation(level, self._place), "with large results shortened")
        return None

    def _first_remedy(self, least: int) -> Remedy | None:
        found = remedies(self._window, self._inherited, self._known)
        if self._keeps_files:
            with_files = _affected(self._window, "files").keys()
            found = (one for one in found if with_files.isdisjoint(one.omissions.messages))
        return next((remedy for remedy in found if remedy.degradation.place >= least), None)


def is_refusal(error: ModelError) -> bool:
    """Whether the error says that the request's content may be the cause."""
    if error.kind in ("provider", "context_overflow"):
        return error.status in (413, 415) or (error.kind, error.status) == ("context_overflow", 500)
    return error.kind == "invalid_input"


def may_be_refusal(error: ModelError) -> bool:
    """Whether the content is worth suspecting once a session is stuck.

    A firewall refuses content with 403, for example, and a local server with 500.
    """
    if error.kind == "context_overflow" or isinstance(error, compaction.UnusableSummary):
        return True
    if (error.kind, error.status) == ("provider", 500):
        return True
    is_lasting = 400 <= (error.status or 0) < 500 and error.status not in (401, 408, 409, 429)
    return is_lasting and error.kind != "quota"


def may_be_outage(error: ModelError) -> bool:
    """Whether a provider, or a proxy before it, can fail like this whatever it is sent."""
    if error.status in (None, 400, 413, 415, 422):
        return False
    return error.status == 404 or error.kind not in ABOUT_CONTENT


async def is_confirmed(
    error: ModelError,
    request: ModelRequest,
    probe: Callable[[ModelRequest], Awaitable[ModelError | None]],
) -> bool:
    """Whether the provider answers a harmless request, and still fails this one in the same way."""
    options = compaction.side_options(request.options)
    harmless = ModelRequest([Message("user", "Reply with only the word OK.")], options=options)
    for _ in range(CONTROLS):
        if await probe(harmless):
            return False
        again = await probe(request)
        if not again or (again.kind, again.status) != (error.kind, error.status):
            return False
    return True


def remedies(window: Sequence[Message], inherited: int, known: Omissions) -> Iterator[Remedy]:
    """The remedies that would change the window, beyond the `known` omissions.

    The first `inherited` messages come from earlier runs. No remedy touches input of this run that
    the model has not answered, because its sender must learn that it was refused. A background
    call's result arrives as input, but has no such sender.
    """
    shown = degraded(window, known)
    # The model's latest message has been in no request that succeeded, and nor has what follows it.
    latest = max((i for i, message in enumerate(window) if excerpts.is_answer(message)), default=0)
    older = shown[:latest]
    newer = [m for i, m in enumerate(shown[latest:], latest) if i < inherited or not _is_sent(m)]
    old_files, new_files = _affected(older, "files"), _affected(newer, "files")
    request = ModelRequest(shown)
    joins = not known.alternate and alternate(request) is not request
    ladder: list[tuple[str, dict[str, Omission], bool]] = [
        ("with roles made to alternate", {}, joins),
        ("without older files", old_files, False),
        ("without the latest files", new_files, False),
        ("without earlier files", old_files | new_files, joins),
        ("without earlier reasoning", _affected([*older, *newer], "provider_data"), joins),
    ]
    # Text goes only if an earlier run got no answer either, so a wrong option can't cost any.
    if latest < inherited and not excerpts.is_answer(window[inherited - 1]):
        as_text = _affected([*older, *newer], "structure")
        unanswered = as_text | _affected(newer, "all")
        earlier = list(_affected([m for m in older if m.role != "system"], "all").items())
        ladder += [
            ("with earlier messages as plain text", as_text, bool(as_text) or joins),
            ("without the messages that got no answer", unanswered, True),
            ("without the oldest messages", unanswered | dict(earlier[: len(earlier) // 2]), True),
            ("without earlier messages", unanswered | dict(earlier), True),
        ]
    tried = [Omissions()]
    for place, (description, messages, alternates) in enumerate(ladder, 1):
        omissions = Omissions(messages=messages, alternate=alternates)
        if omissions not in tried:
            tried.append(omissions)
            yield Remedy(Degradation(place=place), description, omissions)


def _is_sent(message: Message) -> bool:
    return bool(message.input_id) and not marks.BACKGROUND.of(message)


def degraded(window: Sequence[Message], omissions: Omissions) -> list[Message]:
    """The window as the model is shown it. Each message keeps its place."""
    if not omissions.messages:
        return list(window)
    return [_without(m, omissions.messages.get(m.message_id or "")) for m in window]


def _affected(messages: Sequence[Message], omission: Omission) -> dict[str, Omission]:
    changed = (m for m in messages if _without(m, omission).contents != m.contents)
    return {message.message_id or "": omission for message in changed}


def _without(message: Message, omission: Omission | None) -> Message:
    if omission is None or (omission == "provider_data" and message.role != "assistant"):
        return message
    contents = [_without_files(content) for content in message.contents]
    if omission == "files":
        return message.model_copy(update={"contents": contents})
    if omission == "provider_data":
        contents = [bare for content in contents if (bare := _bare(content))]
        return message.model_copy(update={"contents": contents, "additional_properties": {}})
    text = "\n".join(filter(None, map(compaction.describe, contents)))
    if omission == "all":
        text = "(A message that the model's provider refused was left out.)"
    role = "user" if message.role == "tool" else message.role
    return message.model_copy(update={"role": role, "contents": [TextContent(text=text)]})


def _without_files(content: Content) -> Content:
    if isinstance(content, _File):
        label = preview(content.name or content.media_type or "unnamed")
        return TextContent(text=f"(The provider refused a file, so it was left out: {label})")
    if isinstance(content, FunctionResultContent) and content.items:
        items = [_without_files(item) for item in content.items]
        if items != content.items:
            text = "\n".join(item.text for item in items if isinstance(item, TextContent))
            return content.model_copy(update={"result": text, "items": []})
    return content


def _bare(content: Content) -> Content | None:
    """Text and our own calls, without the ids and signatures that the provider gave them."""
    if isinstance(content, TextContent):
        return TextContent(text=content.text)
    if isinstance(content, FunctionCallContent) and not content.hosted:
        return content.model_copy(update={"additional_properties": {}})
    return None
