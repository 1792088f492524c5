import pytest

from perdure import Content, PerdureError
from perdure.protocol.requests import Injection, parse

PDF = "data:application/pdf;base64,QQ=="


def sent(**file):
    """The file as a run holds it, when a caller has sent it as JSON."""
    [message] = parse(Injection, {"input": {"type": "data", **file}}).input
    return message.contents[0]


@pytest.mark.parametrize(
    ("source", "fields", "uri"),
    [
        (PDF, {}, PDF),
        ("data:text/csv;base64,QQ==", {"name": "a.pdf"}, "data:text/csv;base64,QQ=="),
        ("QQ==", {"name": "A.PDF"}, PDF),
        ("QQ", {"name": "a.pdf"}, PDF),
        (" Q\r\nQ==\n", {"media_type": "Application/PDF"}, PDF),
        ("QQ==", {"name": "a.pdf", "media_type": "text/plain"}, "data:text/plain;base64,QQ=="),
        ("https://files.test/a.pdf?x=1", {}, "https://files.test/a.pdf?x=1"),
        ("https://files.test/d", {"name": "a.pdf"}, "https://files.test/d"),
    ],
)
def test_every_spelling_of_a_file_has_one_form(source, fields, uri):
    file = sent(uri=source, **fields)
    assert file == Content.from_file(source, **fields)
    assert (file.uri, file.type) == (uri, "data" if uri.startswith("data:") else "uri")
    assert file.media_type == (uri[5:].split(";")[0] if file.type == "data" else "application/pdf")


@pytest.mark.parametrize(
    ("source", "name", "cause"),
    [
        ("", "a.pdf", "empty"),
        ("data:application/pdf;base64,", None, "empty"),
        ("data:application/pdf,hello", None, "must be base64"),
        ("QQ-_", "a.pdf", "standard base64"),
        ("report.pdf", None, "with a Path"),
        ("QQ==", None, "type is unknown"),
        ("https://files.test/d?f=a.pdf", None, "type is unknown"),
        ("ftp://files.test/a.pdf", None, "not ftp"),
    ],
)
def test_an_ambiguous_file_is_refused_with_its_cause(source, name, cause):
    with pytest.raises(PerdureError, match=cause):
        sent(uri=source, name=name)
