"""Reading from a provider's refusal what its model doesn't accept, as a change to the profile."""

import re
from collections.abc import Iterator
from typing import Any

from perdure.providers.errors import ModelError
from perdure.providers.model import ModelRequest
from perdure.providers.profile import Api, Profile, option_values, setting_of

# The options that may be left out, with the providers' other names for them. If a refusal names
# several, the first one here goes. These are missing on purpose: `max_tokens` and `max_tool_calls`
# are limits, `store` and `background` say what the provider keeps, and an answer without
# `web_search_options` or `betas` would pass for one with them.
_OPTIONAL: dict[str, tuple[str, ...]] = {
    "temperature": (),
    "top_p": (),
    "frequency_penalty": (),
    "presence_penalty": (),
    "logit_bias": (),
    "seed": (),
    "prediction": (),
    "verbosity": ("text.verbosity",),
    "prompt_cache_key": (),
    "prompt_cache_options": (),
    "prompt_cache_retention": (),
    "safety_identifier": (),
    "user": ("metadata.user_id",),
    "metadata": (),
    "service_tier": (),
    "include": (),
    "truncation": (),
    "stream_options": (),
    "stop": ("stop_sequences",),
    "parallel_tool_calls": ("disable_parallel_tool_use",),
    "tool_choice": (),
    "reasoning.summary": (),
    "reasoning.effort": ("reasoning_effort",),
    "reasoning": (),
    "effort": ("output_config.effort",),
    "thinking": (),
}
# These values forbid something: to call a tool, or to keep the prompt for a day.
_PROHIBITIONS = {"tool_choice": ("none",), "prompt_cache_retention": ("in_memory", "in-memory")}
_FORMAT_NAMES = ("response_format", "text.format", "output_config.format", "output_format")

_REFUSING = re.compile(
    r"unsupported|(not|n't) (currently |yet )?(support|available|compatible)|unavailable|deprecated"
    r"|incompatible|unrecognized|unknown (parameter|name|field)|extra inputs are not permitted"
    r"|may not be enabled|may only be|cannot (both )?be (used|specified)|no endpoints found",
    re.IGNORECASE,
)
_OF_ANY_VALUE = re.compile(
    r"(unsupported|unknown|unrecognized) (request )?(parameter|argument|name|field)"
    r"|not support (the \w+ )?parameter|argument not supported|property \S+ is unsupported"
    r"|extra inputs are not permitted|is deprecated for this model|only the default",
    re.IGNORECASE,
)
# The caller has made a mistake, or the fault is in the conversation or the tools.
_OTHER_FAULT = re.compile(r"invalid (value|type|schema)|^(messages|input|tools|system)[.\[]", re.I)
_CACHE_FIELD = re.compile(
    r"cache_?control|prompt_?cache_?(breakpoint|key|options)|prompt caching", re.IGNORECASE
)
_TOP_LEVEL_CONTROL = re.compile(r"(?<![\w.])cache_control: Extra inputs")
_MESSAGE_PLACE = re.compile(r"\b(messages|input|system|tools)[.\[](\d{1,9})")
_CODES = ("unsupported_parameter", "unsupported_value", "unknown_parameter")
# OpenRouter answers 404 if none of its providers takes an option.
_STATUSES = (400, 404, 422)
_UNASKED = object()


class OptionRefusal:
    """A provider's error, read for the fields of the request that it finds unsupported."""

    def __init__(self, error: ModelError) -> None:
        self._error = error
        self._text = error.message.partition(f" answered {error.status}: ")[2]
        # A sentence that doesn't refuse may name the field to use instead.
        sentences = re.split(r"(?<=\.)\s+", self._text)
        self._complaint = " ".join(filter(_REFUSING.search, sentences))

    @property
    def says_unsupported(self) -> bool:
        """Whether it says that something is unsupported, and so applies to other requests too."""
        return bool(self._complaint) or self._error.code in _CODES

    def outlasts(self, lesson: Profile, sent: ModelRequest, api: Api) -> bool:
        """Whether the lesson holds for other requests too.

        A server that takes no cache marks complains of the first, which is on the instructions.
        A complaint about a later message's is about that one block.
        """
        place = _MESSAGE_PLACE.search(f"{self._error.param} {self._text}")
        if "prompt_cache" in lesson.model_fields_set and place and sent.instructions:
            has_own_field = api == "anthropic" and place[1] == "messages"
            if place[1] in ("messages", "input") and (has_own_field or int(place[2])):
                return False
        return self.says_unsupported

    def lessons(self, sent: ModelRequest, api: Api, profile: Profile) -> Iterator[Profile]:
        """Yield the changes to `profile` that could get `sent` accepted, least loss first."""
        if self._is_about_support():
            yield from self._option_lessons(sent, api, profile)
        if self._is_refusal() and _CACHE_FIELD.search(f"{self._error.param} {self._text}"):
            yield from self._cache_lessons(sent, profile)

    def _option_lessons(self, sent: ModelRequest, api: Api, profile: Profile) -> Iterator[Profile]:
        values = option_values(sent.options) | _defaults(api, profile)
        for option, aliases in _OPTIONAL.items():
            is_optional = option in values and values[option] not in _PROHIBITIONS.get(option, ())
            if is_optional and self._names(option, *aliases):
                yield self._without(option, values[option])
        if api == "chat" and sent.options.get("max_tokens") and self._names(profile.token_limit):
            yield from self._other_token_limit(profile)
        # The run validates the answer against its `response_format`. Nothing would check a schema
        # that only middleware has set.
        is_validated = sent.output_schema is not None and sent.options.get("response_format")
        if is_validated and self._names(*_FORMAT_NAMES):
            yield Profile(structured_output="prompt")

    def _cache_lessons(self, sent: ModelRequest, profile: Profile) -> Iterator[Profile]:
        """Yield a plainer way to cache. No caller asked for our marks, so any complaint counts."""
        if sent.options.get("cache") == "1h" and re.search(r"\bttl\b", self._text):
            yield self._without_value("cache", "1h")
        elif profile.prompt_cache == "cache_control" and _TOP_LEVEL_CONTROL.search(self._text):
            yield Profile(prompt_cache="block_cache_control")
        elif profile.prompt_cache != "automatic":
            yield Profile(prompt_cache="automatic")

    def _is_refusal(self) -> bool:
        error = self._error
        is_invalid = error.kind == "invalid_input" and error.status in _STATUSES
        return is_invalid and error.replay_safety != "unsafe"

    def _is_about_support(self) -> bool:
        return self._is_refusal() and self.says_unsupported and not _OTHER_FAULT.search(self._text)

    def _names(self, *fields: str) -> bool:
        """Whether it is about one of these fields, in any of the spellings that servers use."""
        spellings = "|".join(re.escape(field).replace("_", "[_ ]?") for field in fields)
        if self._error.param:
            return bool(re.match(rf"({spellings})($|[.\[])", self._error.param, re.IGNORECASE))
        pattern = rf"(?<![\w./-])({spellings})(?![\w-])"
        return bool(re.search(pattern, self._complaint, re.IGNORECASE))

    def _without(self, option: str, value: Any) -> Profile:
        """Leave out only this value, unless the provider clearly takes no other either."""
        if isinstance(value, str):  # An error may quote the value, whose words then prove nothing.
            is_of_option = value.lower() not in self._text.lower()
        else:  # The unknown field may be one inside the value.
            is_of_option = isinstance(value, int | float) or self._error.param == option
        is_of_option = is_of_option and bool(_OF_ANY_VALUE.search(self._text))
        if value is _UNASKED or (is_of_option and option not in _PROHIBITIONS):
            return Profile(unsupported_options=frozenset({option}))
        return self._without_value(option, value)

    def _without_value(self, option: str, value: Any) -> Profile:
        return Profile(unsupported_values=frozenset({(option, setting_of(option, value))}))

    def _other_token_limit(self, profile: Profile) -> Iterator[Profile]:
        if profile.token_limit == "max_completion_tokens":
            yield Profile(token_limit="max_tokens")
        # A server that doesn't know the newer name could ignore it, and so lift the limit.
        elif "max_completion_tokens" in self._text or self._error.code == "unsupported_parameter":
            yield Profile(token_limit="max_completion_tokens")


def _defaults(api: Api, profile: Profile) -> dict[str, object]:
    """The options that an adapter sends although no caller has asked for them."""
    if api == "chat" and "stream_options" not in profile.unsupported_options:
        return {"stream_options": _UNASKED}
    return {}
