"""Names in Temporal. Callers and recorded histories depend on each of them."""

import hashlib

from temporalio.common import SearchAttributeKey

TASK_QUEUE = "perdure"

RUN_WORKFLOW = "AgentRun"
READER_WORKFLOW = "AgentRunReader"
TRANSCRIPT_WORKFLOW = "AgentRunTranscript"
NOTIFICATION_WORKFLOW = "AgentRunNotification"
ACTIVITY_WORKFLOW = "AgentRunActivity"
REMOTE_WORKFLOW = "AgentRunRemote"
GUARD_WORKFLOW = "AgentRunGuard"
TURN_WORKFLOW = "AgentRunTurn"
QUEUE_WORKFLOW = "AgentRunQueue"
REPLAY_WORKFLOW = "AgentRunReplay"
POOL_WORKFLOW = "AgentBatchPool"
JOB_WORKFLOW = "AgentJob"
PROBE_WORKFLOW = "AgentIndexProbe"

REPLAY_AGENT = "perdure.replay"
"""The agent that every worker serves, whose runs are the items of a job of replays."""
REPLAY_LABEL = "perdure.replay"
"""The label of a replay's conversations."""

ENQUEUE_SIGNAL = "enqueue"
PLACE_SIGNAL = "perdure.place"
ORDERS_SIGNAL = "perdure.orders"
BUDGET_SIGNAL = "perdure.budget"
REPORT_SIGNAL = "perdure.report"
OBSTACLE_SIGNAL = "perdure.obstacle"
BATCH_SIGNAL = "perdure.batch"
JOB_ORDER = "perdure.order"
CHILDREN_QUERY = "perdure.children"

HEARTBEAT_SETTING = "perdure.heartbeat_seconds"
ATTRIBUTES_SETTING = "perdure.search_attributes"
WEBHOOK_SETTING = "perdure.has_webhook"
"""The functions through which a worker gives its workflows these settings."""
CLOSED_LOOKUP = "perdure.closed_as"
"""The function through which a query learns that Temporal has closed its execution."""

AGENT_ATTRIBUTE = SearchAttributeKey.for_keyword("PerdureAgent")
STATE_ATTRIBUTE = SearchAttributeKey.for_keyword("PerdureState")
LABELS_ATTRIBUTE = SearchAttributeKey.for_keyword_list("PerdureLabels")
WAITS_ATTRIBUTE = SearchAttributeKey.for_keyword_list("PerdureWaits")

CALL_MODEL = "perdure.call_model"
CALL_TOOL = "perdure.call_tool"
CALL_REMOTE = "perdure.call_remote"
CLOSE_RUN = "perdure.close_run"
PUBLISH_EVENTS = "perdure.publish_events"
STASH_INPUT = "perdure.stash_input"
FIND_RESENDS = "perdure.find_resends"
RECOUNT = "perdure.recount"
AWAIT_CHILD = "perdure.await_child"
AWAIT_CLOSE = "perdure.await_close"
CANCEL_ORPHANS = "perdure.cancel_orphans"
READ_PAGE = "perdure.read_page"
READ_TRANSCRIPT = "perdure.read_transcript"
READ_ENDING = "perdure.read_ending"
REPLAY = "perdure.replay"
TEND_POOL = "perdure.tend_pool"
ORDER_JOB = "perdure.order_job"
RUN_JOB = "perdure.run_job"
SEND_WEBHOOK = "perdure.send_webhook"

JOB_PREFIX = "perdure-job/"
"""How the id of the conversation that holds a job begins."""


def reader_queue(task_queue: str) -> str:
    """Where subscribers without a store are served, so that they take no slot from a run."""
    return f"{task_queue}-readers"


def reader_prefix(workflow_id: str) -> str:
    """How the ids of a conversation's readers begin, so that erasing it can find them."""
    return f"perdure-reader-{hashlib.sha256(workflow_id.encode()).hexdigest()[:16]}-"


def early_guard_id(workflow_id: str) -> str:
    """The id of the guard through which a session's next turn finds a run that the store lacks."""
    return f"perdure-guard-{hashlib.sha256(workflow_id.encode()).hexdigest()[:32]}"


def webhook_queue(task_queue: str) -> str:
    return f"{task_queue}-webhooks"


def conversation_key(namespace: str, workflow_id: str) -> str:
    """A conversation's id in the store. Its first slash always ends the namespace."""
    # A namespace's name travels in a header, so it never holds this control character.
    return namespace.replace("/", "\x1f") + f"/{workflow_id}"
