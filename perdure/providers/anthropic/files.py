"""Files as image and document blocks."""

from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from pathlib import PurePosixPath

from perdure.protocol.content import DataContent, HostedFileContent, UriContent
from perdure.protocol.files import MEDIA_TYPES
from perdure.providers.bodies import Object
from perdure.providers.errors import ModelError

_IMAGES = ("image/jpeg", "image/png", "image/gif", "image/webp")
_PDF = "application/pdf"


def file_block(file: DataContent | UriContent | HostedFileContent) -> Object:
    named = MEDIA_TYPES.get(PurePosixPath(file.name or "").suffix.lower(), "")
    media_type = (file.media_type or named).replace("image/jpg", "image/jpeg")
    source = _source(file, media_type)
    if media_type.startswith("image/"):
        return {"type": "image", "source": source}
    return {"type": "document", "source": source, **({"title": file.name} if file.name else {})}


def _source(file: DataContent | UriContent | HostedFileContent, media_type: str) -> Object:
    match file:
        case HostedFileContent():
            return {"type": "file", "file_id": file.file_id}
        case UriContent() if media_type in (*_IMAGES, "image/*", _PDF):
            return {"type": "url", "url": file.uri}
        case UriContent():
            raise _refusal(f"a link to {media_type or 'a file of unknown type'}", "images and PDFs")
    if media_type in (*_IMAGES, _PDF):
        return {"type": "base64", "media_type": media_type, "data": file.uri.partition(",")[2]}
    if not media_type.startswith("text/") and not media_type.endswith(("json", "xml", "yaml")):
        raise _refusal(f"a file of type {media_type}", "JPEG, PNG, GIF, WebP, PDF and text")
    try:
        data = file.data
        text = data.decode("utf-16" if data[:2] in (BOM_UTF16_LE, BOM_UTF16_BE) else "utf-8-sig")
    except ValueError:
        raise _refusal(f"{file.name or 'a text file'} in its encoding", "UTF-8") from None
    return {"type": "text", "media_type": "text/plain", "data": text}


def _refusal(what: str, instead: str) -> ModelError:
    return ModelError("invalid_input", f"Anthropic can't take {what}; it takes {instead}")
