"""Folding a stream by the rules of the wire contract, for the content that these runs have."""

from chaos.records import Record


def fold(updates: list[Record]) -> tuple[list[Record], Record | None]:
    """The messages that aren't empty, input included, and the run's usage."""
    messages: dict[str, Record] = {}
    usage = None
    for update in updates:
        if update.get("event", {}).get("type") == "start":
            messages, usage = {}, None
        if "event" in update:
            continue
        id = update["message_id"]
        blank = {"message_id": id, "role": update["role"], "input_id": update.get("input_id")}
        if id not in messages or update["merge_mode"] == "replace":
            messages[id] = {**blank, "contents": []}
        for content in update["contents"]:
            if content["type"] == "usage":
                usage = content["usage_details"]
            else:
                _add(messages[id]["contents"], dict(content))
    return [message for message in messages.values() if message["contents"]], usage


def _add(contents: list[Record], new: Record) -> None:
    replaces = new.pop("merge_mode", None) == "replace"
    if new["type"] == "text":
        field, key, candidates = "text", "id", contents[-1:]
    elif new["type"] == "function_call":
        field, key, candidates = "arguments", "call_id", contents
    else:
        return contents.append(new)
    for old in candidates:
        if old["type"] == new["type"] and new.get(key) in (None, old.get(key)):
            if replaces:
                old.clear()
            joined = old.get(field, "") + new.get(field, "")
            return old.update(
                {name: value for name, value in new.items() if value}, **{field: joined}
            )
    return contents.append(new)
