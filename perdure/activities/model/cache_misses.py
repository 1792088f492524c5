"""The notice for a run whose requests begin differently at every step, and so miss the cache."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any

from perdure.activities.model.meter import settings_of
from perdure.agents.tool import full_name
from perdure.protocol.values import preview
from perdure.providers.model import ModelRequest
from perdure.store.attempts import Attempt
from perdure.store.database import StoreError
from perdure.store.prefixes import RequestPrefix, read_prefixes
from perdure.store.store import Store

KIND = "changing_prefix"
CHANGES = 2
"""So many changes of one part in a row are a habit. One can be a deploy, or a tool that opens."""
MAX_CAUSES = 3
_TOOL_LIST = "the list of tools"
_SETTINGS = {"instructions": "the instructions", "output_schema": "the output schema"}


async def notice_for(store: Store, attempt: Attempt, request: ModelRequest) -> str | None:
    """Return the notice, if the request that this attempt has sent makes it due."""
    call = attempt.call
    if not call or call.step <= CHANGES or attempt.repeats_prefix:  # A steady run reads nothing.
        return None
    if request.options.get("cache") is False:
        return None
    with suppress(StoreError):  # Advice must not cost an answer that is paid for.
        settings, transcript = settings_of(request), attempt.transcript
        latest = await read_prefixes(
            store.database, store.bodies, transcript, call, settings, CHANGES + 1
        )
        if causes := new_causes(latest):
            return (
                f"each step changes {' and '.join(causes[:MAX_CAUSES])}, so the provider can't "
                "read the conversation from its prompt cache; keep the start of the prompt the "
                "same, and put what changes into a new message or a tool's result"
            )
    return None


def new_causes(latest: Sequence[RequestPrefix]) -> list[str]:
    """Name the parts that have just changed often enough in a row. The newest request is first.

    A part that had changed before that as well was named at an earlier step.
    """
    changes = [_differences(new, old) for new, old in pairwise(latest)]
    if len(changes) < CHANGES:
        return []
    causes = [cause for cause in changes[0] if all(cause in each for each in changes[1:CHANGES])]
    if any(cause in earlier for earlier in changes[CHANGES:] for cause in causes):
        return []
    return [cause for cause in causes if cause != _TOOL_LIST] or causes


def _differences(new: RequestPrefix, old: RequestPrefix) -> dict[str, None]:
    """Name the parts in which two prefixes differ, as an ordered set."""
    causes = [words for key, words in _SETTINGS.items() if new.settings[key] != old.settings[key]]
    now, before = _tools_of(new), _tools_of(old)
    changed = (name for name in sorted(now | before) if now.get(name) != before.get(name))
    causes += [f"the tool {preview(name, 64)!r}" for name in changed]
    if list(now) != list(before):
        causes.append(_TOOL_LIST)
    # A position and a hash can stand for one message.
    if type(new.first) is type(old.first) and new.first != old.first:
        causes.append("the first message")
    return dict.fromkeys(causes)


def _tools_of(prefix: RequestPrefix) -> dict[str, list[dict[str, Any]]]:
    """The definitions by name. One that is loaded only on demand is no part of the prefix."""
    found: dict[str, list[dict[str, Any]]] = {}
    for stored in prefix.settings["tools"]:
        (tool,) = stored.values()
        if not tool.get("defer_loading"):
            name = tool.get("name") or tool.get("server_label") or tool.get("type")
            found.setdefault(full_name(tool.get("namespace"), str(name)), []).append(tool)
    return found
