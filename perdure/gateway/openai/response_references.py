"""Input that names an earlier response's items instead of repeating them, as the AI SDK's does."""

from functools import partial

from perdure.client.origins import for_each
from perdure.gateway.openai.errors import Refused
from perdure.gateway.openai.response_input import Item
from perdure.gateway.openai.response_parts import ResponseId
from perdure.gateway.openai.response_reading import FoundResponse
from perdure.gateway.scope import RequestScope
from perdure.protocol.errors import PerdureError
from perdure.protocol.values import preview

MAX_RESPONSES = 2000
"""To how many responses one request may refer. Each is read from its run's log."""
READS_AT_ONCE = 8


async def resolve_references(call: RequestScope, items: list[Item]) -> list[Item]:
    """Return the items, with each reference replaced by the output that it names."""
    ids = [str(item.get("id")) for item in items if _is_reference(item)]
    if len(set(ids)) < len(ids):  # Else a small request could stand for a huge input.
        raise Refused("invalid_input", "the input refers to an item twice", param="input")
    responses = list(dict.fromkeys(filter(None, map(ResponseId.of_item, ids))))
    if len(responses) > MAX_RESPONSES:
        reason = f"the input refers to over {MAX_RESPONSES:,} responses; use previous_response_id"
        raise Refused("invalid_input", reason, param="input")
    outputs: dict[str, list[Item]] = {}
    for output in await for_each(partial(_output_of, call), responses, READS_AT_ONCE):
        outputs |= output
    if missing := [id for id in ids if id not in outputs]:
        reason = f"no stored response has the item {preview(missing[0])!r}; send the item itself"
        raise Refused("not_found", reason, param="input")
    return [
        each for item in items for each in (outputs[item["id"]] if _is_reference(item) else [item])
    ]


def _is_reference(item: Item) -> bool:
    kind = item.get("type")
    return kind == "item_reference" or (kind is None and "id" in item and "role" not in item)


async def _output_of(call: RequestScope, id: ResponseId) -> dict[str, list[Item]]:
    """Return what each id in a response's output stands for. One that is gone has none."""
    try:
        found = await FoundResponse.find(call, id)
        seen = await found.look()
    except PerdureError as error:
        if error.kind != "not_found":
            raise
        return {}
    notes, output = seen.cutter.notes, dict[str, list[Item]]()
    for item in (await found.as_it_stands(seen))["output"] if notes.store else ():
        output[item["id"]] = [item]
        # A live stream has sent all the messages of a step as its first one.
        first = f"{item['id'].rpartition('_')[0]}_0"
        if notes.is_live and item["type"] == "message" and first != item["id"]:
            output.get(first, []).append(item)
    return output
