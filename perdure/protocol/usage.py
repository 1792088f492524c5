"""Token counts."""

from collections import Counter
from typing import Annotated

from pydantic import ConfigDict, Field

from perdure.protocol.values import SPARSE, Wire


class Usage(Wire):
    """Tokens used. The input count includes cached tokens, and the output count reasoning.

    A provider may add counts of its own.
    """

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, int] = Field(init=False)

    input_token_count: int = 0
    output_token_count: int = 0
    total_token_count: int = 0
    cache_creation_input_token_count: Annotated[int, SPARSE] = 0
    cache_read_input_token_count: Annotated[int, SPARSE] = 0
    reasoning_output_token_count: Annotated[int, SPARSE] = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage.model_validate(Counter(self.to_dict()) + Counter(other.to_dict()))
