"""Building a request's JSON body."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from typing import Any

from perdure.protocol.values import clean_text

Object = dict[str, Any]


def origin_of(api: str, *address: object) -> str:
    """A name for one model behind one API and server. A hash, as an address can hold a secret."""
    return f"{api}-{hashlib.sha256(repr(address).encode()).hexdigest()[:8]}"


def without(item: Mapping[str, Any], *keys: str) -> Object:
    return {key: value for key, value in item.items() if key not in keys}


def pick(options: Mapping[str, Any], names: Mapping[str, str]) -> Object:
    """The options that are set, under the API's names for them."""
    return {
        theirs: options[ours] for ours, theirs in names.items() if options.get(ours) is not None
    }


def to_json(value: object) -> bytes:
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=dict)
    return clean_text(text).encode()


def elements(items: list[Object]) -> bytes:
    """A JSON array without its brackets, for `join_body`."""
    return to_json(items)[1:-1]


def join_body(fields: Object, key: str, encoded: Iterable[bytes]) -> bytes:
    """`fields` plus an array of `elements` under `key`. The transcript is copied only once."""
    parts = list(filter(None, encoded)) or [b""]
    parts[0] = b'%b,"%b":[%b' % (to_json(fields)[:-1], key.encode(), parts[0])
    parts[-1] += b"]}"
    return b",".join(parts)
