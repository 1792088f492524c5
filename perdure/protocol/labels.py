"""Labels: the names and values that say whose a conversation is."""

import json
from collections.abc import Mapping
from typing import Annotated

from pydantic import AfterValidator, Field, TypeAdapter

from perdure.protocol.errors import PerdureError, invalid_input
from perdure.protocol.values import Name

MAX_LABELS = 20
MAX_LABEL_BYTES = 2000
"""Temporal fails a workflow's task if a search attribute takes more than 2 KB."""

LabelName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_./-]{1,64}$")]


def keywords_of(labels: Mapping[str, str]) -> list[str]:
    """The labels as Temporal's list queries see them, such as `tenant=acme`."""
    return [f"{name}={value}" for name, value in sorted(labels.items())]


def _check(labels: dict[str, str]) -> dict[str, str]:
    if len(labels) > MAX_LABELS:
        raise ValueError(f"there are {len(labels)} labels; the limit is {MAX_LABELS}")
    if (size := len(json.dumps(keywords_of(labels)))) > MAX_LABEL_BYTES:
        raise ValueError(f"the labels take {size:,} bytes; the limit is {MAX_LABEL_BYTES:,}")
    for name, value in labels.items():
        if value != value.strip():
            raise ValueError(f"the label {name!r} begins or ends with a space")
    return labels


Labels = Annotated[dict[LabelName, Name], AfterValidator(_check)]
_labels = TypeAdapter(Labels)


def check_labels(labels: Mapping[str, str] | None) -> dict[str, str]:
    with invalid_input("labels"):
        return _labels.validate_python({} if labels is None else labels)


class LabelConflict(PerdureError):
    """What was sent belongs to someone other than the conversation's owner."""

    def __init__(self, name: str) -> None:
        # The value stays out of the message, which the other owner reads.
        reason = f"the conversation has another value for the label {name!r}, which can't change"
        super().__init__("invalid_input", reason)


def merge_labels(labels: Mapping[str, str], more: Mapping[str, str]) -> dict[str, str]:
    """A conversation can gain labels, but it never loses or changes one."""
    for name, value in more.items():
        if labels.get(name, value) != value:
            raise LabelConflict(name)
    return check_labels({**labels, **more}) if more else dict(labels)
