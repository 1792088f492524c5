"""One response's worth of UI message chunks: where it starts, and how it ends."""

from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing

from perdure.gateway.ui.reader import Pending, Reader, Updates
from perdure.gateway.ui.tools import Chunk, ClientTools, decided
from perdure.gateway.ui.translator import Retries, Translator
from perdure.log import log
from perdure.protocol.errors import PerdureError
from perdure.protocol.status import PendingCall
from perdure.protocol.updates import CUT_OFF

_FINISH_REASONS: dict[str | None, str] = {
    "stop": "stop",
    "length": "length",
    "content_filter": "content-filter",
    "tool_calls": "tool-calls",
}


def ui_message_chunks(
    stream: Updates,
    *,
    message_id: str | None = None,
    retries: Retries = "hold",
    answered: Mapping[str, bool] | None = None,
    pending: Pending | None = None,
) -> AsyncGenerator[Chunk, None]:
    """A run as one assistant message. It ends with the run, or when the run asks for approval.

    A request's `toolCallId` is the id to pass to `run.approve` or `run.deny`.

    Args:
        stream: The run's updates from its start. It is closed at the end; the run goes on.
        message_id: The id of the UI message. Keep it the same in every response about a run.
        retries: `hold` sends each step once it is final, and suits every client. `reset` sends
            tokens as they come, and takes them back with `reset-step` (ai 7.0.70 and later).
        answered: For the request that brings decisions: each `approval.id`, and whether it was
            approved. Only what follows the response that asked for them is sent.
        pending: For a replay: an async function that returns the call ids in the run's
            `status().pending_approvals`. Requests that have been decided then don't end it.
            If it also returns the ids of the questions in `pending_calls`, those end it too.
    """
    return translate(Reader(stream), Translator(retries), message_id, answered, pending)


async def translate(
    reader: Reader,
    translator: Translator,
    message_id: str | None,
    answered: Mapping[str, bool] | None,
    pending: Pending | None,
    client_tools: ClientTools | None = None,
) -> AsyncGenerator[Chunk, None]:
    async with (
        aclosing(reader),
        aclosing(_body(reader, translator, answered or {}, pending, client_tools)) as body,
    ):
        yield {"type": "start", **({"messageId": message_id} if message_id else {})}
        has_spoken = False
        try:
            async for chunk in body:
                has_spoken = True
                yield chunk
        except Exception as error:
            if translator.finish_reason == "interrupted":
                yield {"type": "message-metadata", "messageMetadata": {"interrupted": True}}
            for chunk in [
                *(translator.withdraw() if has_spoken else ()),
                *_failure(reportable(error)),
            ]:
                yield chunk


async def _body(
    reader: Reader,
    translator: Translator,
    answered: Mapping[str, bool],
    pending: Pending | None,
    client_tools: ClientTools | None,
) -> AsyncGenerator[Chunk, None]:
    # The page has all that comes before the requests and the call that it has responded to.
    unseen, handed = set(answered), client_tools.answered if client_tools else None
    async for update in reader:
        for chunk in translator.add(update):
            if chunk["type"].startswith("tool-output") and chunk["toolCallId"] == handed:
                handed = None  # A transcript has no event of the wait.
            if not (unseen or handed):
                yield chunk
            elif chunk["type"] == "tool-approval-request":
                # After a reset, the request comes only with its result.
                unseen.discard(chunk["approvalId"])
        call = update.event.call if update.event else None
        if call and call.call_id == handed:
            handed = None
        elif call and pending and not (unseen or handed):
            last = await _ending_at(call, reader, translator, pending, client_tools)
            for chunk in last:
                yield chunk
            if last:
                return
        if not (asked := translator.questions()):
            continue
        was_sent = bool(unseen or handed)
        unseen -= {request.id for request in asked}
        for request in asked:
            request.is_shown = bool(unseen or handed) or request.id in answered
            if request.call and request.id in answered:
                yield decided(request.call_id, approved=answered[request.id])
        asked = [request for request in asked if not request.is_shown]
        if asked and pending:
            waiting = await reader.still_waiting(pending)
            asked = [request for request in asked if request.call_id in waiting]
        if asked and (pending or not was_sent):
            for request in () if was_sent else asked:
                for chunk in request.show():
                    yield chunk
            yield {"type": "finish", "finishReason": "tool-calls"}
            return
    if unseen:
        raise PerdureError("not_found", f"the run has not asked for the approval {min(unseen)!r}")
    for chunk in translator.complete():
        yield chunk
    end = {"finishReason": _FINISH_REASONS.get(translator.finish_reason, "other")}
    if translator.finish_reason in CUT_OFF:
        yield {"type": "message-metadata", "messageMetadata": end}
    yield {"type": "finish", **end}


async def _ending_at(
    call: PendingCall,
    reader: Reader,
    translator: Translator,
    pending: Pending,
    tools: ClientTools | None,
) -> list[Chunk]:
    """The response's last chunks if the call waits for the page, and otherwise none.

    A page posts nothing while a response is open, and its post is the answer.
    """
    finish = {"type": "finish", "finishReason": "tool-calls"}
    handover = list(translator.hand_over(call)) if tools and await tools.may_run(call) else []
    if not ((call.is_question or handover) and call.call_id in await reader.still_waiting(pending)):
        return []
    if not (tools and handover) or await tools.claim(call, translator.message_id):
        return [*handover, finish]
    # Another page has the call. One that has just posted an output would post it again at once.
    if tools.answered:
        return []
    notice = {"type": "data-handed_over", "data": {"call_id": call.call_id}, "transient": True}
    return [notice, finish]


def reportable(error: Exception) -> PerdureError:
    """Other errors come from an application's own code, such as a gate, and are only logged."""
    if isinstance(error, PerdureError):
        return error
    log.error("a UI stream failed", exc_info=error)
    return PerdureError("internal", "the stream failed; the server's log has the cause")


def _failure(error: PerdureError) -> list[Chunk]:
    if error.kind == "cancelled":
        return [{"type": "abort", "reason": error.message}]
    return [{"type": "error", "errorText": str(error)}, {"type": "finish", "finishReason": "error"}]
