"""What every stream parser needs to turn deltas into content."""

import json
import secrets

from perdure.protocol.content import TextContent


class Growing:
    """A string that arrives in deltas, which may split a surrogate pair."""

    def __init__(self) -> None:
        self.pieces: list[str] = []
        self._held = ""

    def add(self, delta: str) -> str:
        """The text that is ready to pass on."""
        text, self._held = self._held + delta, ""
        if text and "\ud800" <= text[-1] <= "\udbff":
            text, self._held = text[:-1], text[-1]
        if text:
            self.pieces.append(text)
        return text

    def flush(self) -> str:
        """Half a pair whose other half never came."""
        held, self._held = self._held, ""
        return held

    def rest(self, whole: str) -> str | None:
        """What `whole` adds to the text passed on, or None if it contradicts that text."""
        sent, final = (
            s.encode("utf-16-le", "surrogatepass") for s in ("".join(self.pieces), whole)
        )
        if not final.startswith(sent):
            return None
        return final[len(sent) :].decode("utf-16-le", "replace")


class CallIds:
    """Gives each call of a message an id of its own: the provider's, if that is usable."""

    def __init__(self) -> None:
        self._taken: set[str] = set()

    def __bool__(self) -> bool:
        return bool(self._taken)

    def claim(self, given: object) -> str:
        call_id = str(given or "")
        if not call_id.strip() or call_id in self._taken:
            call_id = f"call_{secrets.token_hex(12)}"
        self._taken.add(call_id)
        return call_id


def arguments_text(arguments: object) -> str:
    """Arguments as JSON text. Some servers send an object, or null."""
    if isinstance(arguments, str | None):
        return arguments or ""
    return json.dumps(arguments, ensure_ascii=False)


def refusal(text: str) -> TextContent:
    return TextContent(text=text, additional_properties={"core": {"model_output_kind": "refusal"}})
