-- A worker of format 2 reads this column only when it claims a step. So from now on it is refused
-- every new step, with an error that runs wait out, and can still commit the work that it has begun.
ALTER TABLE runs RENAME COLUMN request TO settings;
-- The same for the fork point, which it looks up before its claim and might not understand.
ALTER TABLE runs RENAME COLUMN started_at TO began_at;

-- The agents that a task queue's workers serve. `entry` is JSON.
CREATE TABLE catalog (
    namespace TEXT NOT NULL,
    task_queue TEXT NOT NULL,
    agent TEXT NOT NULL,
    entry TEXT NOT NULL,
    PRIMARY KEY (namespace, task_queue, agent)
);

-- Input for an agent with `input` hooks, which travels through Temporal only as its `id`. Once the
-- hooks have seen it, `body` holds only what they kept. What a terminated run had accepted has an
-- `heir`: the run that is to deliver it, or at first the empty string.
CREATE TABLE uploads (
    conversation TEXT NOT NULL,
    id TEXT NOT NULL,
    body BYTEA NOT NULL,
    heir TEXT,
    PRIMARY KEY (conversation, id)
);

-- The Temporal run id of the execution that wrote to the conversation last before this run.
ALTER TABLE runs ADD COLUMN follows TEXT;

-- The execution in which this run went on after its latest reset.
ALTER TABLE runs ADD COLUMN reset_into TEXT;

-- The head that a session had when this run forked it.
ALTER TABLE runs ADD COLUMN displaced TEXT;

-- The earlier run that had already taken this run's input, and whose answer this run repeats.
ALTER TABLE runs ADD COLUMN repeats TEXT;

-- The one Temporal namespace whose conversations the store holds under each name. `id` is
-- Temporal's own, which differs between clusters. `address` is only for messages.
CREATE TABLE namespaces (
    name TEXT PRIMARY KEY,
    id TEXT NOT NULL,
    address TEXT NOT NULL
);

-- The task queues whose workers have a payload codec. A worker without one would fail their runs.
CREATE TABLE encoded_queues (
    namespace TEXT NOT NULL,
    task_queue TEXT NOT NULL,
    PRIMARY KEY (namespace, task_queue)
);

-- The agents that led to a sub-agent's conversation, outermost first. It is a JSON object, which
-- says of each whether it had guards to pass on.
ALTER TABLE conversations ADD COLUMN callers TEXT NOT NULL DEFAULT '{}';

-- Whether an attempt at a tool call may have had an effect that must not be repeated. It is null
-- for the steps of earlier formats.
ALTER TABLE steps ADD COLUMN has_effect BOOLEAN;

-- What an attempt that ended without a result has left for the next: a request for approval, or
-- the child workflow that does the work.
ALTER TABLE steps ADD COLUMN notes BYTEA;

-- The run of which a reset has taken messages back, until the model has been told of their calls.
ALTER TABLE conversations ADD COLUMN rewound_run TEXT;

-- The ids under which calls have waited for a decision or an answer. None is used again.
CREATE TABLE call_ids (
    conversation TEXT NOT NULL,
    id TEXT NOT NULL,
    PRIMARY KEY (conversation, id)
);

-- The part of a model call's cost that is known, for a call whose `cost` is null.
ALTER TABLE model_calls ADD COLUMN known_cost DOUBLE PRECISION;

-- The calls that a page has been given to run. `message` is the model's message that made the call.
CREATE TABLE handovers (
    conversation TEXT NOT NULL,
    message TEXT NOT NULL,
    call_id TEXT NOT NULL,
    PRIMARY KEY (conversation, message, call_id)
);

-- The runs that were deleted before they could end by themselves. An activity of theirs may still be
-- on its way, and must not bring the conversation back.
CREATE TABLE erased_runs (
    run TEXT PRIMARY KEY,
    erased_at DOUBLE PRECISION NOT NULL
);

-- The rows of `blob_uses` that a fork took over from its source, and may not need.
CREATE TABLE borrowed_blobs (
    conversation TEXT NOT NULL,
    hash TEXT NOT NULL,
    PRIMARY KEY (conversation, hash)
);

-- Format 1 noted no fork's source. A fork holds messages that a run of its source wrote.
INSERT INTO forks
SELECT DISTINCT copied.conversation, original.conversation FROM messages copied
JOIN messages original ON original.id = copied.id AND original.run = copied.run
JOIN runs ON runs.conversation = original.conversation AND runs.run = original.run
WHERE copied.conversation <> original.conversation
ON CONFLICT DO NOTHING;

INSERT INTO borrowed_blobs
SELECT DISTINCT held.conversation, held.hash FROM forks
JOIN blob_uses held ON held.conversation = forks.conversation
JOIN blob_uses lent ON lent.conversation = forks.source AND lent.hash = held.hash;

-- Until the time `until`, a slash in a namespace's name went into conversations' ids as it was.
-- The row is deleted once those conversations have their new ids.
CREATE TABLE ambiguous_ids (
    until DOUBLE PRECISION NOT NULL
);

INSERT INTO ambiguous_ids
SELECT touched_at + 1 FROM conversations WHERE id LIKE '%/%/%' ORDER BY touched_at DESC LIMIT 1;
