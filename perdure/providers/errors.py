"""How an attempt at a model call fails."""

from typing import Literal

from perdure.protocol.errors import PerdureError

ReplaySafety = Literal["safe", "unsafe", "unknown"]


class ModelError(PerdureError):
    """One failed attempt. It holds no header and no key, so it is safe to log and to store.

    `kind` is `network`, `timeout`, `rate_limit`, `quota`, `auth`, `context_overflow`,
    `invalid_input` or `provider`. `suggested` is the provider's advice on whether to retry, and
    `retry_after` its delay in seconds. `replay_safety` is `unsafe` if the request may have had an
    effect at the provider, and `stateful` if it continued a conversation that the provider keeps.
    It is `resumable` if a background response goes on, and the next attempt should return to it.
    `param` is the field of the request that the provider blames.
    """

    def __init__(
        self,
        kind: str,
        message: str,
        *,
        status: int | None = None,
        code: str | None = None,
        suggested: bool | None = None,
        retry_after: float | None = None,
        replay_safety: ReplaySafety = "unknown",
        stateful: bool = False,
        resumable: bool = False,
        param: str | None = None,
    ) -> None:
        super().__init__(kind, message)
        self.status = status
        self.code = code
        self.suggested = suggested
        self.retry_after = retry_after
        self.replay_safety = replay_safety
        self.stateful = stateful
        self.resumable = resumable
        self.param = param
