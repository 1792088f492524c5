"""What a run needs from a person, with the commands that give it."""

import json
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from perdure.protocol.status import PendingApproval
from perdure.protocol.values import preview, shorten

ARGUMENT_LENGTH = 4000


def call_text(name: str, arguments: Mapping[str, object] | str) -> str:
    """One line. Whoever decides on a call sees much more of it than a preview."""
    if not isinstance(arguments, str):
        arguments = json.dumps(arguments, ensure_ascii=False)
    return f"{preview(name)} {shorten(arguments, ARGUMENT_LENGTH)}".replace("\n", " ")


@dataclass(frozen=True)
class Hints:
    run_id: str
    address: str | None = None

    def command(self, verb: str, *arguments: str, options: Sequence[str] = ()) -> str:
        """A command on this run, to be pasted into a shell."""
        values = [self.run_id, *arguments]
        flags = [*(["--address", self.address] if self.address else []), *options]
        looks_like_flag = any(value.startswith("-") for value in values)
        words = [*flags, "--", *values] if looks_like_flag else [*values, *flags]
        return shlex.join(["perdure", verb, *words])

    def approval(self, call: PendingApproval) -> str:
        ids = [call.call_id] if call.call_id else []
        shown = call_text(call.name, "…" if call.truncated else call.arguments)
        lines = [f"? needs approval: {shown}"]
        if call.consent_link:
            lines = [f"? needs consent at {preview(call.consent_link, 8000)}"]
        elif shown.endswith("…"):
            lines.append(f"  See all:  {self.command('transcript')}")
        if call.expires_at:
            lines.append(f"  Expires:  {call.expires_at:%Y-%m-%d %H:%M:%S} UTC")
        lines.append(f"  Approve:  {self.command('approve', *ids)}")
        lines.append(f"  Deny:     {self.command('approve', *ids, options=['--deny'])}")
        return "\n".join(lines)

    def resume(self, kind: str | None = None) -> str:
        advice = "  # with higher --limits" if kind == "limit_exceeded" else ""
        return f"  Resume:   {self.command('resume')}{advice}"
