"""What the latest requests of a run began with, whichever workers sent them."""

import json
from itertools import islice, takewhile
from typing import Any, NamedTuple

from perdure.store.bodies import Bodies
from perdure.store.database import Database, placeholders, query
from perdure.store.model_calls import CallRecord
from perdure.store.requests import RequestLayout, read_part
from perdure.store.transcripts import Transcript


class RequestPrefix(NamedTuple):
    """A request's `settings`, and its `first` message.

    That is a position in the window, or the hash of an edited message. It is None if the request
    has kept that of the one before it.
    """

    settings: dict[str, Any]
    first: int | str | None


async def read_prefixes(
    database: Database,
    bodies: Bodies,
    transcript: Transcript,
    call: CallRecord,
    settings: bytes,
    limit: int,
) -> list[RequestPrefix]:
    """Return the prefix of this call, which has `settings`, and then those of the steps before it.

    They end after `limit` earlier steps, or at a step of another agent or model.
    """
    runs, messages = reversed(transcript.runs), reversed(transcript.messages)
    latest = zip(runs, reversed(transcript.ids), messages, strict=True)
    own = takewhile(lambda entry: entry[0] == call.run, latest)
    answers = (id for _, id, message in own if message.role == "assistant" and not message.input_id)
    if not (call.request and (ids := list(islice(answers, limit)))):
        return []
    select = (
        "SELECT id, request FROM model_calls WHERE conversation = ? AND run = ? "
        f"AND id IN ({placeholders(ids)}) AND agent = ? AND model = ? AND request IS NOT NULL"
    )
    key = (call.conversation, call.run)
    stored = dict(await query(database, select, *key, *ids, call.agent, call.model))
    found = [call.request.body.data, *(stored[id] for id in takewhile(stored.__contains__, ids))]
    layouts = [await bodies.load(RequestLayout, body) for body in found]
    known = {layouts[0].settings: json.loads(settings)}
    for hash in {layout.settings for layout in layouts} - known.keys():
        known[hash] = json.loads(await read_part(database, bodies, call.conversation, hash))
    return [RequestPrefix(known[layout.settings], _first_of(layout)) for layout in layouts]


def _first_of(layout: RequestLayout) -> int | str | None:
    if layout.kept or not layout.pieces:
        return None
    piece = layout.pieces[0]
    return piece if isinstance(piece, str) else piece[0]
