"""How the store fails."""

from perdure.protocol.errors import PerdureError


class StoreError(PerdureError):
    """A failure that is waited out.

    The store or its payload codec is out of reach (`store_unavailable`), or the store is the wrong
    one (`store_mismatch`).
    """


class Fenced(PerdureError):
    """A later attempt, turn or run owns the conversation now."""

    def __init__(self) -> None:
        super().__init__("fenced", "a later attempt has taken over this step")
