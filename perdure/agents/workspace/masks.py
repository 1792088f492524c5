"""Hiding the values of a workspace's `env` in what its tools tell the model."""

import os
import re
from collections.abc import Mapping

MIN_SECRET_LENGTH = 8
"""A shorter value, such as `1` or `true`, would be found in output by chance."""
_SETTING = re.compile(r"(\w*PATH|(\w+_)?(ENV|DIR|HOME|MODULE|REGION)|LANG|LC_\w+|TZ)=[\w./:-]+")
"""A value such as `production` or `/workspace/src` is no secret, and ordinary files have it too."""

Masks = Mapping[bytes, bytes]


def masks_of(env: Mapping[str, str]) -> Masks:
    """Return what stands for each value, longest first. Tools may show a value's lines apart."""
    masks = {
        os.fsencode(part.strip()): f"${{{name}}}".encode()
        for name, value in env.items()
        if not _SETTING.fullmatch(f"{name}={value}")
        for part in (value, *value.splitlines())
        if len(part.strip()) >= MIN_SECRET_LENGTH
    }
    return {secret: masks[secret] for secret in sorted(masks, key=len, reverse=True)}


def mask(data: bytes, masks: Masks) -> tuple[bytes, bytes]:
    """Replace the secrets in the data. Return that, and apart from it an end that begins one."""
    if not masks:
        return data, b""
    pattern = re.compile(b"|".join(map(re.escape, masks)))
    near_end = range(max(len(data) - max(map(len, masks)), 0), len(data))
    unfinished = [
        start
        for start in near_end
        if any(len(data) - start < len(each) and each.startswith(data[start:]) for each in masks)
    ]
    parts: list[bytes] = []
    position = 0
    while True:
        end = next((start for start in unfinished if start >= position), len(data))
        if not (found := pattern.search(data, position)) or found.start() >= end:
            return b"".join([*parts, data[position:end]]), data[end:]
        parts += [data[position : found.start()], masks[found[0]]]
        position = found.end()


def mask_excerpt(text: str, masks: Masks) -> str:
    """Replace the secrets in a file's text, and warn the model not to write that text back."""
    data = text.encode(errors="surrogatepass")
    if not any(secret in data for secret in masks):
        return text
    # No secret has a NUL, so nothing is held back before one.
    masked = mask(data + b"\0", masks)[0][:-1].decode(errors="replace")
    return f"{masked}\n[A variable's value is shown as ${{NAME}}. The file has the value itself.]"
