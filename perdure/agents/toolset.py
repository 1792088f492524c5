"""Tools that are known only once a worker asks for them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from perdure.agents.tool import Tool


class Toolset(ABC):
    @abstractmethod
    async def tools(self) -> Sequence[Tool[..., Any]]:
        """Called at every step. A `ModelError` is retried as a failed model call would be."""

    @abstractmethod
    async def close(self) -> None:
        """Called when the worker stops. A later worker may ask for the tools again."""
