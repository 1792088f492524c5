"""Keeping users' and models' text as text in the Temporal UI, which renders Markdown in places."""

import re

from perdure.protocol.values import preview

_JOINER = "\u2060"
"""It has no width, and keeps the characters around it from being read as one piece of syntax."""
_BEFORE_SYNTAX = re.compile(r"(?<=[<\]&\\~])(?=\S)|(?<=:)(?=/)|^(?=\W|\d+[.)] )")
_EMPHASIS = re.compile(r"(?<![^\W_])_")
_PLACEHOLDER = re.compile(r"\{(?=(?:namespace|workflowId|runId)\})")


def label(text: str, length: int = 120) -> str:
    """A preview that reads the same whether or not it is rendered as Markdown.

    The timeline shows a summary as it is, and a child workflow's own page renders the same one.
    """
    line = preview(text, length).replace("`", "'").replace("*", "\N{ASTERISK OPERATOR}")
    if line.count("$") > 1:
        line = line.replace("$", "\N{FULLWIDTH DOLLAR SIGN}")
    return _BEFORE_SYNTAX.sub(_JOINER, _EMPHASIS.sub("\N{FULLWIDTH LOW LINE}", line))


def visible(text: str) -> str:
    """Spell out the characters that would hide or reorder text."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def exact_span(line: str) -> str:
    """A code span that keeps backticks, which can matter in a command. It can't start a line."""
    if "`" not in line:
        return f"`{line}`" if line.strip() else ""
    fence = "`" * (max(map(len, re.findall("`+", line))) + 1)
    return f"{fence} {line} {fence}"


def quoted(text: str) -> list[str]:
    """Each line of a text, behind a margin that tells it from our own lines."""
    return [f"│ {exact_span(visible(line))}" for line in text.splitlines()]


def document(paragraphs: list[str]) -> str:
    """Join the paragraphs that aren't empty. The UI would fill in `{runId}`, even in code spans."""
    return _PLACEHOLDER.sub("{" + _JOINER, "\n\n".join(filter(None, paragraphs)))
