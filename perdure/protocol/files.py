"""Files in input and in tool results. Nothing is fetched or sniffed, and nothing is guessed."""

import re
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
}
_TEXT_SUBTYPES = {
    *("json", "jsonl", "ndjson", "jsonlines", "json5", "json-seq", "xml", "yaml", "yml", "toml"),
    *("csv", "sql", "graphql", "javascript", "ecmascript", "typescript", "python", "ruby", "perl"),
    *("php", "httpd-php", "sh", "shellscript", "csh", "powershell", "tex", "latex", "subrip"),
    *("markdown", "rtf", "mbox", "www-form-urlencoded"),
}
_BASE64 = re.compile(r"[A-Za-z0-9+/]*+")
_MEDIA_TYPE = re.compile(r"[\w.+-]+/[\w.+*-]+")


def is_text(media_type: str | None) -> bool:
    """Whether a file of this type is text that a model can read as it is."""
    kind, _, subtype = (media_type or "").partition(";")[0].strip().lower().partition("/")
    syntax = subtype.rpartition("+")[2].removeprefix("x-")
    return kind == "text" or syntax in _TEXT_SUBTYPES or (kind, subtype) == ("message", "rfc822")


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
    if scheme in ("http", "https"):
        url = urlsplit(source)
        if not url.hostname:
            raise ValueError("the file's URL names no host")
        return {"type": "uri", "uri": source, "media_type": _type_of(media_type, name, url.path)}
    if scheme == "data":
        header, _, source = source[5:].partition(",")
        if not header.lower().endswith(";base64"):
            raise ValueError(
                "a file's data URL must be base64, as in data:application/pdf;base64,…"
            )
        media_type = header.partition(";")[0] or media_type
    elif scheme:
        raise ValueError(f"a file's URL must be http, https or data, not {scheme}")
    data, media_type = _base64(source), _type_of(media_type, name)
    return {"type": "data", "uri": f"data:{media_type};base64,{data}", "media_type": media_type}


def _type_of(media_type: object, *names: object) -> str:
    if media_type:
        bare = str(media_type).partition(";")[0].strip().lower()
        if not _MEDIA_TYPE.fullmatch(bare):
            raise ValueError(f"{bare[:50]!r} is not a media type such as application/pdf")
        return bare
    for name in names:
        if found := MEDIA_TYPES.get(PurePosixPath(str(name or "")).suffix.lower()):
            return found
    raise ValueError("the file's type is unknown; give it a media_type, or a name such as a.pdf")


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
