"""Arguments and options that several commands take."""

import json
import os
import re
import shlex
import sys
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any

import typer

from perdure.protocol.content import Content, DataContent
from perdure.protocol.errors import PerdureError, invalid_input
from perdure.protocol.files import UnknownFileType, decode_text
from perdure.protocol.messages import Message

_UNITS = {"s": "seconds", "h": "hours", "d": "days", "w": "weeks", "min": "minutes"}


def duration(text: str) -> timedelta:
    number, unit = re.findall(r"(?s)^(\d{1,6}(?:\.\d+)?)?\s*(.*)", text.strip().lower())[0]
    for short, name in _UNITS.items():
        if number and unit in (short, name, name[:-1]):
            return timedelta(**{name: min(float(number), 100_000)})
    raise typer.BadParameter(f"expected a number and one of {', '.join(_UNITS)}, such as 30d")


def duration_option(help: str) -> Any:
    return typer.Option(parser=duration, metavar="DURATION", help=help)


def _json_object(text: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise typer.BadParameter(f"not valid JSON ({error})") from None
    if not isinstance(value, dict):
        raise typer.BadParameter('expected a JSON object, such as {"key": "value"}')
    return value


def json_option(help: str) -> Any:
    return typer.Option(parser=_json_object, metavar="JSON", help=help)


def _text_or_stdin(text: str | None) -> str | None:
    try:
        return decode_text(sys.stdin.buffer.read(), "") if text == "-" else text
    except ValueError:
        raise typer.BadParameter("standard input is not UTF-8 or UTF-16 text") from None


def attachment(option: str) -> Content:
    source, _, media_type = option.partition(";type=")
    with invalid_input(source):
        try:
            location = source if "://" in source else Path(os.path.expanduser(source))
            file = Content.from_file(location, media_type)
        except IsADirectoryError:
            raise ValueError("it is a folder; --files sends one to a workspace") from None
        except OSError as error:
            raise ValueError(error.strerror) from None
        except UnknownFileType:
            example = shlex.quote(f"{source};type=text/plain")
            raise ValueError(f"its type is unknown; name it, as in --file {example}") from None
        if isinstance(file, DataContent):
            file.as_text()  # Text that can't be decoded is refused before a run starts.
        return file


def labels_from(pairs: list[str] | None) -> dict[str, str]:
    labels: dict[str, str] = {}
    for pair in pairs or ():
        name, equals, value = map(str.strip, pair.partition("="))
        if not equals or labels.setdefault(name, value) != value:
            raise typer.BadParameter("give each --label once, as in --label tenant=acme")
        if re.search(r",\s*[\w./-]+\s*=", value):
            advice = "repeat the flag, as in --label tenant=acme --label env=prod"
            raise typer.BadParameter(f"--label takes one label; {advice}")
    return labels


def user_input(text: str | None, files: list[str] | None) -> Message | str | None:
    """Return what the user has given. Empty text is refused as an empty file is."""
    if files:
        return Message("user", [*map(attachment, files), *([text] if text else [])])
    return text if text is None else check_text(text)


def check_text(text: str) -> str:
    if not text.strip():
        raise PerdureError("invalid_input", "the input is empty")
    return text


def with_model(options: dict[str, Any] | None, model: str | None) -> dict[str, Any] | None:
    return {**(options or {}), "model": model} if model else options


RunId = Annotated[str, typer.Argument(metavar="ID", help="The id of a run or a session.")]
ResponseId = Annotated[
    str | None,
    typer.Option(help="One of the id's runs, from `perdure runs`.", show_default="the latest"),
]
INPUT = typer.Argument(callback=_text_or_stdin, help="What to say. `-` reads standard input.")
RESULT = typer.Argument(
    callback=_text_or_stdin, help="JSON or plain text. `-` reads standard input."
)
Files = Annotated[
    list[str] | None,
    typer.Option(
        metavar="PATH_OR_URL",
        help="A file to attach. Repeatable. Name its type as in 'notes.dat;type=text/plain'.",
    ),
]
WorkspaceFiles = Annotated[
    list[str] | None,
    typer.Option(
        "--files",
        metavar="PATH",
        help="A folder to fill the workspace from, or a file. If repeated, each keeps its name.",
    ),
]
Step = Annotated[
    int | None, typer.Option(min=0, help="The workspace after this step.", show_default="the last")
]
Labels = Annotated[
    list[str] | None,
    typer.Option("--label", metavar="NAME=VALUE", help="A label, such as tenant=acme. Repeatable."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Model = Annotated[str | None, typer.Option(help="Another model, as provider:name.")]
Options = Annotated[Any, json_option('Such as {"temperature": 0}.')]
Limits = Annotated[Any, json_option('Such as {"max_steps": 20}.')]
Priority = Annotated[
    int | None, typer.Option(help="From 1, which is served first, to 5. The default is 3.")
]
FairnessKey = Annotated[
    str | None, typer.Option(help="Such as a tenant. Keys with work waiting take turns.")
]
SubAgents = Annotated[bool, typer.Option("--sub-agents", help="Show what sub-agents do too.")]
AsJsonLines = Annotated[bool, typer.Option("--json", help="Print one update per line, as JSON.")]
