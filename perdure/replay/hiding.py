"""The words that hooks have kept from a model, which a replay must send to none either.

A hook is any code, so what it hid is worked out from what went in and what came out.
"""

import re
import zlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import count

from perdure.protocol.content import (
    Content,
    DataContent,
    FunctionCallContent,
    FunctionResultContent,
    HostedFileContent,
    TextContent,
    UriContent,
)
from perdure.protocol.messages import Message

_WORD = re.compile(r"[^\W_]+")
_ESCAPED_WORD = re.compile(r"(\\[nrt])?([^\W_]+)")
_JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')
_JSON_ESCAPE = re.compile(r'\\[nrt"]')


def words_of(contents: Iterable[Content]) -> Iterator[str]:
    """Yield the words in order. A file counts as one word."""
    for content in contents:
        match content:
            case TextContent():
                yield from _WORD.findall(content.text)
            case FunctionCallContent():
                yield from _WORD.findall(_JSON_ESCAPE.sub(" ", content.arguments_json))
            case FunctionResultContent() if content.items:
                yield from words_of(content.items)
            case FunctionResultContent():
                yield from _WORD.findall(_JSON_ESCAPE.sub(" ", content.result))
            case DataContent() | UriContent():
                yield f"FILE:{zlib.crc32(content.uri.encode())}"
            case HostedFileContent():
                yield f"FILE:{content.file_id}"


def words_in(messages: Iterable[Message]) -> set[str]:
    return {word for message in messages for word in words_of(message.contents)}


def _in_context(message: Message) -> Iterator[tuple[str, tuple[str, str]]]:
    """Yield each word with the two phrases that it forms with its neighbours."""
    words = ["", *words_of(message.contents), ""]
    for before, word, after in zip(words, words[1:], words[2:], strict=False):
        yield word, (f"{before} {word}", f"{word} {after}")


def hidden_in(withheld: Iterable[Message], shown: Collection[str]) -> set[str]:
    """Return the words of these messages that were never `shown`, and their phrases."""
    found = (pair for message in withheld for pair in _in_context(message))
    return {text for word, phrases in found if word not in shown for text in (word, *phrases)}


def reveals(messages: Iterable[Message], hidden: Collection[str], known: Collection[str]) -> bool:
    """Whether the messages have a hidden word that the model doesn't know already.

    A word in lower case may be there by chance, so it counts only beside an old neighbour.
    """
    return any(
        not word.islower() or any(phrase in hidden for phrase in phrases)
        for message in messages
        for word, phrases in _in_context(message)
        if word in hidden and word not in known
    )


def mask_for(hidden: Collection[str]) -> Callable[[str], str]:
    """Return a function that replaces hidden words. Equal words get equal numbers."""
    numbers: dict[str, int] = defaultdict(count(1).__next__)

    def replace(found: re.Match[str]) -> str:
        escape, word = found[1] or "", found[2]
        if (whole := escape[1:] + word) in hidden:  # The backslash began no escape.
            escape, word = "", whole
        return f"{escape}[hidden {numbers[word]}]" if word in hidden else found[0]

    return lambda text: _ESCAPED_WORD.sub(replace, text)


def masked(message: Message, mask: Callable[[str], str]) -> Message:
    return message.model_copy(update={"contents": [_masked(c, mask) for c in message.contents]})


def _masked(content: Content, mask: Callable[[str], str]) -> Content:
    match content:
        case TextContent():
            return content.model_copy(update={"text": mask(content.text)})
        case FunctionResultContent():
            items = [_masked(item, mask) for item in content.items]
            error = content.exception and mask(content.exception)
            fields = {"result": mask(content.result), "items": items, "exception": error}
            return content.model_copy(update=fields)
        case FunctionCallContent():
            text = _JSON_STRING.sub(lambda found: mask(found[0]), content.arguments_json)
            is_same = text == content.arguments_json
            return content if is_same else content.model_copy(update={"arguments": text})
    return content
