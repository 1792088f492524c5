"""Test agents against a scripted model that speaks real providers' wire formats."""

from perdure.testing.background import Generation
from perdure.testing.batches import ScriptedBatch
from perdure.testing.environment import Environment, environment
from perdure.testing.provider import ScriptedProvider
from perdure.testing.replaying import replay
from perdure.testing.script import Fault, Raw, Reply, ToolCall
from perdure.testing.wire import Request, RequestMessage

__all__ = [
    "Environment",
    "Fault",
    "Generation",
    "Raw",
    "Reply",
    "Request",
    "RequestMessage",
    "ScriptedBatch",
    "ScriptedProvider",
    "ToolCall",
    "environment",
    "replay",
]
