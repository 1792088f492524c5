"""Standard input is decoded as a text file is."""

import io

import pytest
import typer

from perdure import PerdureError
from perdure.cli.options import INPUT, user_input


def read(monkeypatch, data):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(data)))
    return INPUT.callback("-")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_text_is_read_as_a_shell_writes_it(monkeypatch, encoding):
    assert read(monkeypatch, "Köln".encode(encoding)) == "Köln"


def test_text_in_an_unknown_encoding_is_refused(monkeypatch):
    with pytest.raises(typer.BadParameter, match="not UTF-8"):
        read(monkeypatch, "Köln".encode("cp1252"))


@pytest.mark.parametrize("data", [b"", b" \r\n", "".encode("utf-16"), "\n".encode("utf-8-sig")])
def test_empty_input_is_refused_as_an_empty_file_is(monkeypatch, data):
    with pytest.raises(PerdureError, match="is empty"):
        user_input(read(monkeypatch, data), None)
