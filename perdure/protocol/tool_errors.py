"""What may be told of an exception in a tool, to the model and so to the store and to subscribers.

The application's own message is written for that. A library's is not: it can quote a URL with its
key, a query with its values, or a server's answer. So the place of the `raise` decides.
"""

import builtins
import dis
import re
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from inspect import unwrap
from operator import attrgetter
from pathlib import Path

from temporalio.exceptions import ApplicationError

from perdure.credentials import without_credentials
from perdure.protocol.errors import PerdureError

MIN_QUOTE_LENGTH = 8
"""A shorter message could be part of another by chance."""

_PACKAGE = "_perdure_package"
_STATUS_FIELDS = ("status_code", "status", "response.status_code", "response.status", "code")
_AWAITING = ("SEND", "YIELD_VALUE", "RESUME", "CLEANUP_THROW")
_INSTALLED = re.compile(r"[/\\](?:site-packages|dist-packages|node_modules)[/\\]([^/\\]+)")
_STANDARD = re.compile(r"^<frozen |^node:|[/\\]lib[/\\]python3[.\d]*t?[/\\]|[/\\]Lib[/\\]")
_PYTHON_FRAME = re.compile(r'^ *File "(.+)", line \d+.*(?:\n {4}(.*))?', re.MULTILINE)
_NODE_FRAME = re.compile(r"^ +at (?:.*\()?(.+):\d+:\d+\)?$", re.MULTILINE)
_HTTP_STATUS = re.compile(r"(?:\bcode|\bstatus):? ([45]\d\d)\b|\b([45]\d\d):? [A-Z][a-z]")


class ToolError(Exception):
    """An error whose message is meant for the model, which gets it as it is, from any code."""


def note_caller(error: BaseException, function: object) -> None:
    """Record which function the application gave us. Its package is no library, even installed."""
    while isinstance(function, partial):
        function = function.func
    module = getattr(unwrap(function) if callable(function) else None, "__module__", None)
    vars(error).setdefault(_PACKAGE, str(module).partition(".")[0])


def describe(error: BaseException, package: str | None = None) -> str:
    """Return the type and the message of an exception, or of a library's only type and status."""
    name, package = type(error).__name__, package or vars(error).get(_PACKAGE)
    if isinstance(error, ToolError):
        return f"{name}: {error}"
    if isinstance(error, PerdureError):
        return f"{name}: {error.message}"
    if isinstance(error, BaseExceptionGroup):
        return f"{name}: " + "; ".join(describe(inner, package) for inner in error.exceptions)
    if is_from_library(error, package):
        # A library that retries a function, for example, wraps what that function raised.
        is_meant = isinstance(error.__cause__, ToolError)
        return _outline(error) + (f": {error.__cause__}" if is_meant else "")
    text, has_library = str(error), False
    for cause in _causes(error):
        if is_from_library(cause, package):
            text = _without_quotes(text, [repr(cause), str(cause)], _outline(cause))
            has_library = True
    return f"{name}: {without_credentials(text) if has_library else text}"


def is_from_library(error: BaseException, package: str | None = None) -> bool:
    """Whether code other than the application's and Perdure's raised the exception."""
    if isinstance(error, ToolError | PerdureError) or not (last := error.__traceback__):
        return False
    while last.tb_next:
        last = last.tb_next
    code, names = last.tb_frame.f_code, last.tb_frame.f_globals
    file = str(names.get("__file__") or code.co_filename)
    is_ours = str(names.get("__name__")).partition(".")[0] in (package, "perdure")
    if _is_standard(file) or (_is_installed(file) and not is_ours):
        return True
    instruction = dis.opname[code.co_code[last.tb_lasti]] if last.tb_lasti >= 0 else ""
    # Compiled code has no frame, and neither has a future that a library has failed.
    return instruction != "RAISE_VARARGS" and (
        instruction in _AWAITING or not _is_of_the_language(type(error))
    )


def describe_reported(error: ApplicationError) -> str:
    """As `describe`, for the failure of an activity or a workflow, which Temporal has recorded."""
    if error.type == ToolError.__name__:
        return f"{error.type}: {error.message}"
    if _is_reported_by_library(error):
        return _reported_outline(error)
    text = error.message
    for cause in _causes(error):
        if isinstance(cause, ApplicationError) and _is_reported_by_library(cause):
            text = _without_quotes(text, [cause.message], _reported_outline(cause))
    # Temporal records no cause that `from None` hides, so a quote of one may be left.
    return f"{error.type or 'Error'}: {without_credentials(text)}"


def _is_reported_by_library(error: ApplicationError) -> bool:
    """Read the stack trace, which may be from another machine. Python's and Node's are known."""
    if error.type == ToolError.__name__:
        return False
    trace = error.failure.stack_trace if error.failure else ""
    frames = _PYTHON_FRAME.findall(trace)
    frames = frames or [(file, "") for file in reversed(_NODE_FRAME.findall(trace))]
    if not frames:
        return False
    sources = [_source_of(file) for file, _ in frames]
    # The first frame below Temporal's own is that of the activity or the workflow.
    own = next((s for s in sources if s not in ("python", "temporalio", "@temporalio")), None)
    if sources[-1] not in (None, own):
        return True
    statement = frames[-1][1]
    is_raised = not statement or re.search(r"\braise\b", statement)
    kind = getattr(builtins, error.type or "", None)
    return not (is_raised or error.type is None or _is_of_the_language(kind))


def _source_of(file: str) -> str | None:
    """The installed package that a file belongs to, `python` for the runtime's, or else None."""
    if packages := _INSTALLED.findall(file):
        return str(packages[-1])
    return "python" if _STANDARD.search(file) else None


def _is_of_the_language(kind: object) -> bool:
    """Whether Python itself raises this class, as for a missing key or a division by zero."""
    is_built_in = isinstance(kind, type) and kind.__module__ == "builtins"
    return is_built_in and isinstance(kind, type) and not issubclass(kind, OSError)


@cache
def _is_standard(file: str) -> bool:
    is_below = Path(file).is_relative_to(sysconfig.get_path("stdlib"))
    return file.startswith("<frozen ") or (is_below and not _INSTALLED.search(file))


@cache
def _is_installed(file: str) -> bool:
    """`pip install --target` can put libraries in any folder, with their metadata beside them."""
    roots = [Path(entry) for entry in sys.path if entry and Path(file).is_relative_to(entry)]
    root = max(roots, key=lambda path: len(path.parts), default=None)
    return bool(_INSTALLED.search(file) or (root and any(root.glob("*.dist-info"))))


def _causes(error: BaseException) -> Iterator[BaseException]:
    """Every exception that led to this one, also if `from None` hides it."""
    found = [error]
    for later in found:
        members = later.exceptions if isinstance(later, BaseExceptionGroup) else ()
        for cause in (later.__cause__, later.__context__, *members):
            if cause is not None and not any(cause is known for known in found):
                found.append(cause)
                yield cause


def _without_quotes(text: str, quotes: list[str], outline: str) -> str:
    """Take a library's words out of a message that wraps its exception."""
    for quote in quotes:
        if len(quote) >= MIN_QUOTE_LENGTH:
            text = text.replace(quote, outline)
    return text


def _outline(error: BaseException) -> str:
    name = type(error).__name__
    for field in _STATUS_FIELDS:
        with suppress(Exception):  # A library's property can raise anything.
            if isinstance(status := attrgetter(field)(error), int):
                return f"{name} (status {int(status)})"
    return name


def _reported_outline(error: ApplicationError) -> str:
    """Temporal keeps no attributes, so the status has to come from the message."""
    found = _HTTP_STATUS.search(error.message)
    return (error.type or "Error") + (f" (status {found[1] or found[2]})" if found else "")
