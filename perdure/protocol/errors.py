"""Perdure's exceptions.

PerdureError         anything that has a `kind`
├── RunError         a run ended without a response
├── ModelError       one attempt at a model call failed (perdure.providers.errors)
└── StoreError       the store is unreachable or is the wrong one (perdure.store.database)
"""

from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import ValidationError

from perdure.protocol.values import Wire, clean_text, shorten

MAX_MESSAGE_LENGTH = 2000


class PerdureError(Exception):
    """An error with a `kind`, such as `invalid_input`, for programs to branch on."""

    def __init__(self, kind: str, message: str) -> None:
        self.kind = kind
        self.message = shorten(clean_text(message), MAX_MESSAGE_LENGTH)
        super().__init__(kind, self.message)

    def __str__(self) -> str:
        return f"{self.kind}: {self.message}"


class Failure(Wire):
    """An error as data. One of the kind `cut_off` or `content_filter` has the `partial_text`."""

    kind: str
    message: str
    partial_text: str | None = None

    def brief(self) -> "Failure":
        """This failure with only the start of its partial text, for a status or a calling run."""
        text = self.partial_text and shorten(self.partial_text, MAX_MESSAGE_LENGTH)
        return self.model_copy(update={"partial_text": text})


class RunError(PerdureError):
    """A run failed, or was `cancelled`, `terminated` or `timed_out`.

    If the kind is `cut_off` or `content_filter`, `partial_text` is the answer as far as it came.
    """

    def __init__(self, kind: str, message: str, partial_text: str | None = None) -> None:
        super().__init__(kind, message)
        self.partial_text = partial_text


def failure_of(error: BaseException) -> Failure:
    if not isinstance(error, PerdureError):
        error = PerdureError("internal", f"{type(error).__name__}: {error}")
    text = error.partial_text if isinstance(error, RunError) else None
    return Failure(kind=error.kind, message=error.message, partial_text=text)


def explain(error: Exception) -> str:
    """Say what was wrong with a value, naming fields but not echoing their contents."""
    if not isinstance(error, ValidationError):
        return str(error)
    problems = []
    for problem in sorted(error.errors(), key=lambda p: p["type"] != "extra_forbidden")[:5]:
        # The tags of our unions are in angle brackets, and mean nothing to a caller.
        field = ".".join(str(part) for part in problem["loc"] if not str(part).startswith("<"))
        if problem["type"] == "extra_forbidden":
            problems.append(f"unknown field {field!r}")
        else:
            reason = problem["msg"].removeprefix("Value error, ")
            problems.append(f"{field}: {reason}" if field else reason)
    return "; ".join(problems)


@contextmanager
def invalid_input(subject: str) -> Iterator[None]:
    """Report a ValueError in the block as the caller's mistake."""
    try:
        yield
    except ValueError as error:
        raise PerdureError("invalid_input", f"{subject}: {explain(error)}") from None
