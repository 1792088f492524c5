"""Printing. Whatever a user or a model wrote passes through `inert` or is escaped as JSON."""

import io
import json
import re
import sys

from rich.console import Console
from rich.text import Text

stdout = Console(soft_wrap=True)
stderr = Console(soft_wrap=True, stderr=True)

# Control characters other than tab and newline, bidirectional overrides and lone surrogates.
_ACTIVE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def escape_unencodable() -> None:
    """Have stdout spell out what its encoding lacks, as in `\\u2192`, as stderr already does."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def inert(text: str) -> str:
    """Spell out what a terminal would obey, as in `\\x1b`."""
    return _ACTIVE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def say(text: str) -> None:
    """Print a command's product on stdout, unstyled and with its tabs."""
    print(inert(text), file=stdout.file, flush=True)


def say_json(value: object) -> None:
    print(json.dumps(value), file=stdout.file, flush=True)


def note(text: str, style: str = "dim") -> None:
    """Print a remark on stderr, where a pipe doesn't get it."""
    stderr.print(Text(inert(text), style))
