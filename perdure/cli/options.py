"""Arguments and options that several commands take."""

import json
import sys
from typing import Annotated, Any

import typer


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
        return sys.stdin.buffer.read().decode("utf-8-sig") if text == "-" else text
    except UnicodeDecodeError as error:
        raise typer.BadParameter(f"standard input is not UTF-8 ({error})") from None


def with_model(options: dict[str, Any] | None, model: str | None) -> dict[str, Any] | None:
    return {**(options or {}), "model": model} if model else options


RunId = Annotated[str, typer.Argument(metavar="ID", help="The id of a run or a session.")]
INPUT = typer.Argument(callback=_text_or_stdin, help="What to say. `-` reads standard input.")
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Model = Annotated[str | None, typer.Option(help="Another model, as provider:name.")]
Options = Annotated[Any, json_option('Such as {"temperature": 0}.')]
Limits = Annotated[Any, json_option('Such as {"max_steps": 20}.')]
