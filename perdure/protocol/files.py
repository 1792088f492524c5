"""Files in input and in tool results. Nothing is fetched, and no type or encoding is guessed."""

import base64
import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import urlsplit

# Not `mimetypes`: its table varies between machines, and this runs in the workflow.
MEDIA_TYPES = {
    ".pdf": "application/pdf",
    ".png": "image/png",
    ".jpg": "image/jpeg",
    ".jpeg": "image/jpeg",
    ".gif": "image/gif",
    ".webp": "image/webp",
    ".txt": "text/plain",
    ".md": "text/markdown",
    ".csv": "text/csv",
    ".html": "text/html",
    ".json": "application/json",
    ".mp3": "audio/mpeg",
    ".wav": "audio/wav",
    ".flac": "audio/flac",
    ".m4a": "audio/mp4",
    ".ogg": "audio/ogg",
    ".mp4": "video/mp4",
    ".docx": "application/vnd.openxmlformats-officedocument.wordprocessingml.document",
    ".xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    ".pptx": "application/vnd.openxmlformats-officedocument.presentationml.presentation",
    ".jfif": "image/jpeg",
    ".svg": "image/svg+xml",
    ".markdown": "text/markdown",
    ".htm": "text/html",
    ".tsv": "text/tab-separated-values",
    ".xml": "application/xml",
    ".yaml": "application/yaml",
    ".yml": "application/yaml",
    ".eml": "message/rfc822",
}
# The extensions of the other files that are text.
_PLAIN_TEXT = frozenset(
    """
    text log out err rst adoc org tex bib mdx rtf srt vtt ics vcf po diff patch mbox psv
    jsonl ndjson json5 jsonc geojson ipynb har xhtml xsd xsl rss atom kml gpx
    toml ini cfg conf config properties env lock tf tfvars hcl nix proto graphql gql sql
    py pyi js mjs cjs jsx ts mts cts tsx vue svelte css scss sass less j2 jinja
    c h cc cpp cxx hpp cs java kt kts scala groovy gradle go mod rs swift m mm dart zig
    rb php pl pm lua r jl hs ml ex exs erl clj lisp el vb asm s f90 sol
    sh bash zsh fish ps1 bat cmd mk cmake service
    gitignore gitattributes dockerignore editorconfig gitconfig gitmodules htaccess
    sum sln csproj fsproj vbproj vcxproj props targets xaml resx razor cshtml plist
    rmd qmd pem astro prisma hbs ejs erb tmpl bzl sbt gemspec fs elm nim example
    """.split()  # noqa: SIM905
)
# The names of text files that have no such extension.
_PLAIN_TEXT_NAME = re.compile(
    r"(\.env|(docker|container|make|just|gem|rake|jenkins|proc|vagrant|caddy|pip)file)(\..+)?"
    r"|\.[\w-]*(rc|ignore|profile|-version)"
    r"|readme|license|changelog|notice|authors|codeowners|syslog"
)
# What browsers and servers declare when they don't know a file's type.
_UNKNOWN = ("application/octet-stream", "binary/octet-stream", "application/unknown")
_ALIASES = {
    "application/x-pdf": "application/pdf",
    "image/jpg": "image/jpeg",
    "image/pjpeg": "image/jpeg",
    "image/x-png": "image/png",
    "audio/mp3": "audio/mpeg",
    "audio/wave": "audio/wav",
    "audio/x-wav": "audio/wav",
}
_TEXT_SUBTYPES = {
    *("json", "jsonl", "ndjson", "jsonlines", "json5", "json-seq", "xml", "yaml", "yml", "toml"),
    *("csv", "sql", "graphql", "javascript", "ecmascript", "typescript", "python", "ruby", "perl"),
    *("php", "httpd-php", "sh", "shellscript", "csh", "powershell", "tex", "latex", "subrip"),
    *("markdown", "rtf", "mbox", "www-form-urlencoded"),
}
_BASE64 = re.compile(r"[A-Za-z0-9+/]*+")
_MEDIA_TYPE = re.compile(r"[\w.+-]+/[\w.+*-]+")
_CHARSET = re.compile(r';\s*charset="?([\w.:-]+)', re.IGNORECASE)
_ROTATION = re.compile(r"\.\d[\d-]*$")  # As in server.log.1 and server.log.2026-01-31.


class UnknownFileType(ValueError):
    """Neither a declared type nor the name says what a file is."""


def media_type_of(name: object) -> str | None:
    """The media type that a file's name implies."""
    base = _ROTATION.sub("", PurePosixPath(str(name or "")).name.strip().lower())
    _, dot, extension = base.rpartition(".")
    is_plain = (dot and extension in _PLAIN_TEXT) or _PLAIN_TEXT_NAME.fullmatch(base)
    return MEDIA_TYPES.get(dot + extension, "text/plain" if is_plain else None)


def standard_type(media_type: str) -> str:
    """A media type in its usual spelling, without parameters."""
    bare = media_type.partition(";")[0].strip().lower()
    return _ALIASES.get(bare, bare)


def is_text(media_type: str | None) -> bool:
    """Whether a file of this type is text that a model can read as it is."""
    kind, _, subtype = (media_type or "").partition(";")[0].strip().lower().partition("/")
    syntax = subtype.rpartition("+")[2].removeprefix("x-")
    return kind == "text" or syntax in _TEXT_SUBTYPES or (kind, subtype) == ("message", "rfc822")


def decode_text(data: bytes, declared: str) -> str:
    """Decode by the byte order mark, or else the `charset` in `declared`, or else as UTF-8."""
    charset = match[1] if (match := _CHARSET.search(declared)) else "utf-8"
    if data.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
        charset = "utf-16"
    try:
        return data.decode(charset).removeprefix("\ufeff")
    except (UnicodeError, LookupError):
        raise ValueError(
            f"the file is not {charset} text; save it as UTF-8, or name its encoding in its "
            "media type, as in text/plain;charset=windows-1252"
        ) from None


def check_files(content: Any, path: str) -> Any:
    """Content as JSON, with each file in a standard form: base64 data, or a link with a type."""
    if isinstance(content, list):
        return [check_files(item, f"{path}.{index}") for index, item in enumerate(content)]
    if not isinstance(content, dict):
        return content
    if content.get("type") == "function_result" and "items" in content:
        return {**content, "items": check_files(content["items"], f"{path}.items")}
    if content.get("type") not in ("data", "uri") or not isinstance(content.get("uri"), str):
        return content
    try:
        return content | file_fields(content["uri"], content.get("name"), content.get("media_type"))
    except ValueError as error:
        raise ValueError(f"at {path}: {error}") from None


def file_fields(source: str, name: object, media_type: object) -> dict[str, str]:
    """`source` is a base64 data URL, raw base64, or an HTTP(S) URL."""
    source = source.strip()
    scheme = source[:12].partition(":")[0].lower() if ":" in source[:12] else ""
    declared = [media_type]
    if scheme in ("http", "https"):
        url = urlsplit(source)
        if not url.hostname:
            raise ValueError("the file's URL names no host")
        return {"type": "uri", "uri": source, "media_type": _type_of(declared, name, url.path)}
    if scheme == "data":
        header, _, source = source[5:].partition(",")
        if not header.lower().endswith(";base64"):
            raise ValueError(
                "a file's data URL must be base64, as in data:application/pdf;base64,…"
            )
        if not header.startswith(";"):
            declared.insert(0, header)
    elif scheme:
        raise ValueError(f"a file's URL must be http, https or data, not {scheme}")
    data = _base64(source)
    found = _type_of(declared, name)
    if (named := media_type_of(name)) and _is_mislabelled(found, named, data):
        found = named
    charset = _CHARSET.search(" ".join(map(str, declared)))
    # UTF-8 is the default, so only another encoding has to travel with the file.
    is_kept = charset and is_text(found) and charset[1].lower() != "utf-8"
    header = f"{found};charset={charset[1]}" if charset and is_kept else found
    return {"type": "data", "uri": f"data:{header};base64,{data}", "media_type": found}


def _type_of(declared: list[object], *names: object) -> str:
    """The first declared type that says something, or else the type that a name implies."""
    given = [_bare(media_type) for media_type in declared if media_type]
    named = next(filter(None, map(media_type_of, names)), None)
    stated = (media_type for media_type in given if media_type not in _UNKNOWN)
    if found := next(stated, None) or named or next(iter(given), None):
        return found
    raise UnknownFileType(
        "the file's type is unknown; give it a media_type, or a name such as a.pdf"
    )


def _is_mislabelled(media_type: str, named: str, data: str) -> bool:
    """Whether a text file has the type of another format that shares its extension.

    A browser calls any .ts file a video. Only the bytes can tell: a real video has a NUL early on.
    """
    if not is_text(named) or is_text(media_type) or media_type in MEDIA_TYPES.values():
        return False
    start = base64.b64decode(data[:4096])
    return b"\0" not in start or start.startswith((BOM_UTF16_LE, BOM_UTF16_BE))


def _bare(media_type: object) -> str:
    bare = standard_type(str(media_type))
    if not _MEDIA_TYPE.fullmatch(bare):
        raise ValueError(f"{bare[:50]!r} is not a media type such as application/pdf")
    return bare


def _base64(text: str) -> str:
    data = "".join(text.split()).rstrip("=")
    if not data:
        raise ValueError("the file is empty")
    if not _BASE64.fullmatch(data) or len(data) % 4 == 1:
        raise ValueError(
            "the file is neither an HTTP(S) URL nor standard base64 (with + and /); "
            "in Python, name a file on disk with a Path"
        )
    return data + "=" * (-len(data) % 4)
