"""The waits and thresholds that tests change, so that they need not wait for the real ones."""

from dataclasses import dataclass


@dataclass(slots=True)
class Timings:
    """Times in seconds, and the sizes at which a run rolls over. It is not part of the public API.

    The three sizes decide when a workflow continues as new, so a change to one needs a patch.
    """

    rollover_events: int = 1500
    """The length of a history from which a run rolls over between two activities."""
    forced_rollover_events: int = 3000
    """The length from which a rollover no longer waits for the work in flight."""
    rollover_messages: int = 250
    """Signals and updates in one execution. Temporal refuses them past 10,000 and 2,000."""
    child_poll: float = 30
    """The longest pause between two looks at a child that an earlier execution started."""
    remote_reply: float = 30
    """How long a remote task may go on showing a question that has had its reply."""
    parent_poll: float = 3600
    """How often a watcher looks at its run, since Temporal tells no child of a reset."""
    unguarded_input: float = 60
    """How long input waits in a session's run before a guard is started to save it."""
    inline_patience: float = 1
    """How long a model's activity waits for read-only calls after the model has finished."""
    run_check: float = 5
    """How often an attempt that Temporal has forgotten asks whether its run was terminated."""
    progress_patience: float = 5
    """How long a tool waits for the store to take its progress. Its own work matters more."""
    sandbox_check: float = 0.05
    """The pause between two measurements of what a command uses."""
    command_progress: float = 0.2
    """How long a command's output is collected for one progress event."""
    store_retry: float = 0.5
    """The pause before work is offered again to a store that was away."""
    response_drain: float = 0.5
    """How long a finished response may take to end, so that its connection can be reused."""
    crowded_streams: int = 60
    """How many model streams a process may have open before their reads are spaced out."""
    crowded_read: float = 0.06
    """The least time between two reads of one of those streams."""
    codec_call: float = 5
    """The deadline of one call to the codec, which gets a second more for each megabyte."""
    postgres_silence: float = 5
    """After this long without a byte, the server is asked whether it is still at work."""
    postgres_statement: float = 600
    """How long the server may be at work on one statement, except in a migration."""
    postgres_queue: int = 30
    """How long work waits for one of the pool's connections."""
    postgres_poll: float = 1
    """Readers look this often in any case, so a missed notification only delays them."""
    run_answer: float = 20
    """How long a run may answer none of a client's calls before they fail."""
    crowded_lane: float = 10
    """How long a client's calls to a run go one at a time after Temporal has turned one away."""
    few_waits: int = 16
    """While a connection waits for no more workflows than this, each has a long poll."""
    long_polls: int = 56
    """The most that it holds otherwise. nginx allows 128 calls, and a worker needs some too."""
    long_poll: float = 10
    """How long one of many waits keeps its long poll, once it is new or is expected to end."""
    closing_sweep: float = 2
    """The pause between two questions to Temporal's index about the waits without a long poll."""
    listed_status: float = 10
    """How long a list waits for the status of a run that has no search attributes."""
    relay_patience: float = 30
    """How long a read waits for a worker, unless it follows a run that is still going."""
    bookmark: float = 10
    """How long a worker keeps the place of a reader without a store, for its next page."""
    running_calls: float = 10
    """How long a front end's response stays open for calls that run beside one that waits."""
    function_result: float = 86_400
    """How long a run waits for the result of a function that an OpenAI client has declared."""
    sdk_retry_pause: float = 10
    """The most that OpenAI's SDKs wait between two tries of a request, with some room."""
    unserved: float = 5
    """How long a client waits for a run before it asks whether any worker is there."""
    keep_alive: float = 15
    """The pause between two comments on an idle event stream."""
    dev_server_start: float = 60
    """How long a local Temporal server may take to start."""
    keep_deltas: float = 3600
    """How long a message's token deltas stay in the log."""
    tidy_interval: float = 60
    """The pause between two searches for old deltas."""
    webhook_answer: float = 15
    """How long a webhook may take to answer."""
    budget_alerts: float = 2
    """How often a worker with a webhook looks for news of budgets."""
    pairing_check: float = 10
    """How often a worker checks that its store is still paired with its task queue."""
    index_lag: float = 60
    """How long a removal waits for Temporal's index to catch up."""
    history_removal: float = 300
    """How long `delete` waits for Temporal to finish deleting histories."""
    transcript_cache: float = 300
    """A cached transcript that stays unused for this long is dropped within as long again."""
    folder_sweep: float = 2
    """How often a worker looks for workspaces' folders that it must remove."""
    keep_folder: float = 3600
    """How long a workspace's folder stays on a worker that doesn't use it."""
    folder_patience: float = 1
    """How long a call waits for a folder that others are reading, before it gets its own."""
    keep_window: float = 60
    """How long the context window that a server has told is used before it is asked again."""
    keep_refusal: float = 6 * 3600
    """How long an option that a model has refused is left out before it is tried again."""
    batch_quiet: float = 1
    """How long a pool waits for another request before it submits a batch, at the least."""
    batch_gathering: float = 60
    """How long a batch gathers requests that keep coming."""
    batch_poll: float = 0.25
    """The first pause between two polls of a batch. Later ones grow with its age."""
    lost_batch: float = 5
    """How long a batch may take to appear at its vendor after a submit that got no reply."""
    lost_key: float = 30
    """How long a pool waits for a worker that has the very key of its requests."""
    batch_outage: float = 60
    """How long a batch is asked for in vain before its runs show the reason."""
    unreachable_batch: float = 3600
    """How long a batch is asked for in vain, once it has expired or its key is refused."""
    pool_check: float = 60
    """How often a worker looks for pools that have work, and whose workflows have been ended."""
    job_shift: float = 10
    """How long one activity works on a job, after which its workflow shows the new status."""
    job_linger: float = 1
    """How long that activity stays once none of the job's items is at work."""
    job_look: float = 0.25
    """The shortest pause between two looks at a job's orders, or at its items that wait."""
    job_rest: float = 60
    """The longest such pause, for a job whose items have all been waiting for minutes."""
    stall_tick: float = 0.25
    """How often a worker checks that its event loop is running."""
    stall: float = 3.0
    """How long the event loop may be blocked before that is reported."""
    stuck: float = 60.0
    """A stall is reported when it ends. One that lasts this long is reported at once."""


TIMINGS = Timings()
