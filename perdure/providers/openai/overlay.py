"""`provider_options["openai"]`: a caller's own fields for the request's body."""

from perdure.providers import overlay
from perdure.providers.model import ModelRequest
from perdure.providers.openai.wire import NAMESPACE, Object

_OWNED = (
    *("model", "input", "messages", "instructions", "prompt", "tools", "functions", "n"),
    *("stream", "background", "conversation", "previous_response_id", "extra_body"),
)


def laid_over(fields: Object, request: ModelRequest) -> Object:
    return overlay.laid_over(fields, request, NAMESPACE, _OWNED)
