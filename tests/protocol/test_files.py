import pytest

from perdure import Content, PerdureError
from perdure.protocol.files import MEDIA_TYPES
from perdure.protocol.requests import Injection, parse
from perdure.protocol.values import data_uri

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


def uploaded(name, label, data=b"a,b"):
    """What `useChat` sends: the browser's label, and a data URL that is never without a type."""
    url = data_uri(data, label or "application/octet-stream")
    return sent(uri=url, media_type=label, name=name)


@pytest.mark.parametrize(
    ("name", "label"),
    [
        ("server.log", ""),
        ("server.log.1", ""),
        ("NOTES.MD", ""),
        ("Dockerfile", ""),
        (".env", ""),
        ("C:\\work\\main.rs", "application/octet-stream"),
        ("sales.csv", "application/vnd.ms-excel"),
        ("index.ts", "video/mp2t"),
        ("main.dart", "application/vnd.dart"),
        ("go.mod", "audio/x-mod"),
        ("index.cjs", "application/node"),
        ("App.tsx", "application/x-tiled-tsx"),
        ("build.bat", "application/x-msdos-program"),
        ("notes.org", "application/vnd.lotus-organizer"),
        ("plot.m", "application/vnd.wolfram.mathematica.package"),
        *[(name, "") for name in (".env.local", ".env.example", "Dockerfile.dev", ".bashrc")],
        *[(name, "") for name in (".npmrc", "go.sum", "App.csproj", "CODEOWNERS")],
        ("setup.sh", "application/x-shellscript"),
        ("compose.yml", "application/x-yaml"),
        ("rows", "application/x-ndjson"),
        ("graph", "application/ld+json; charset=UTF-8"),
        ("logo.svg", "image/svg+xml"),
    ],
)
def test_text_is_text_however_a_browser_labels_it(name, label):
    assert uploaded(name, label).as_text() == "a,b"


@pytest.mark.parametrize(
    ("name", "label", "media_type"),
    [
        ("a.pdf", "", "application/pdf"),
        ("a.jpg", "image/jpg", "image/jpeg"),
        ("a.wav", "audio/x-wav", "audio/wav"),
        ("a.xls", "application/vnd.ms-excel", "application/vnd.ms-excel"),
        ("a.docx", "", MEDIA_TYPES[".docx"]),
        ("a.bin", "", "application/octet-stream"),
        ("readme.zip", "", "application/octet-stream"),
        ("Dockerfile.pdf", "", "application/pdf"),
        ("export.php", "application/pdf", "application/pdf"),
        ("log", "", "application/octet-stream"),
    ],
)
def test_other_files_get_their_standard_type_and_are_not_text(name, label, media_type):
    file = uploaded(name, label)
    assert (file.media_type, file.as_text()) == (media_type, None)


def test_a_binary_file_or_a_link_keeps_its_type_under_the_name_of_text():
    assert uploaded("clip.ts", "video/mp2t", b"G@\x00\x10\x00").media_type == "video/mp2t"
    assert sent(uri="https://files.test/a.ts", media_type="video/mp2t").media_type == "video/mp2t"


@pytest.mark.parametrize(
    ("encoding", "label"),
    [
        ("utf-8-sig", ""),
        ("utf-16", ""),
        ("utf-16", "application/vnd.ms-excel"),
        ("cp1252", "text/csv;charset=windows-1252"),
        ("cp1252", "application/vnd.ms-excel;charset=windows-1252"),
    ],
)
def test_text_is_decoded_by_its_mark_or_its_charset(encoding, label):
    assert uploaded("a.csv", label, "Köln €".encode(encoding)).as_text() == "Köln €"


@pytest.mark.parametrize("label", ["text/csv", "text/csv;charset=klingon"])
def test_an_encoding_is_never_guessed(label):
    with pytest.raises(ValueError, match="save it as UTF-8, or name its encoding"):
        uploaded("a.csv", label, "Köln".encode("cp1252")).as_text()
