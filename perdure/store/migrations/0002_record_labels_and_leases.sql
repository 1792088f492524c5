-- What a run's latest closing activity saw. It holds unless the run's log goes on past `log_offset`.
CREATE TABLE endings (
    conversation TEXT NOT NULL,
    run TEXT NOT NULL,
    log_offset BIGINT NOT NULL,
    body BYTEA NOT NULL,
    PRIMARY KEY (conversation, run)
);

-- The attempt that has claimed a step is alive until this time, and keeps moving it on.
ALTER TABLE steps ADD COLUMN leased_until DOUBLE PRECISION NOT NULL DEFAULT 0;

-- How many tokens the conversation took at its latest model call, or 0 if that isn't known.
ALTER TABLE conversations ADD COLUMN context_tokens BIGINT NOT NULL DEFAULT 0;

-- How many of the events that the run's workflow has announced are in the log.
ALTER TABLE conversations ADD COLUMN published BIGINT NOT NULL DEFAULT 0;

-- One row per attempt at a model call. `id` is that of the message which it was to write.
-- `outcome` is "answered", "interrupted" or an error's kind. It is null while the attempt runs, and
-- stays so if its worker is lost. `other_counts` is JSON, with the counts that a provider adds.
CREATE TABLE model_calls (
    conversation TEXT NOT NULL,
    run TEXT NOT NULL,
    id TEXT NOT NULL,
    step BIGINT NOT NULL,
    agent TEXT NOT NULL,
    version TEXT,
    started_at DOUBLE PRECISION NOT NULL,
    model TEXT,
    is_summary BOOLEAN NOT NULL DEFAULT FALSE,
    seconds DOUBLE PRECISION NOT NULL DEFAULT 0,
    outcome TEXT,
    input_token_count BIGINT NOT NULL DEFAULT 0,
    output_token_count BIGINT NOT NULL DEFAULT 0,
    total_token_count BIGINT NOT NULL DEFAULT 0,
    cache_creation_input_token_count BIGINT NOT NULL DEFAULT 0,
    cache_read_input_token_count BIGINT NOT NULL DEFAULT 0,
    reasoning_output_token_count BIGINT NOT NULL DEFAULT 0,
    other_counts TEXT,
    cost DOUBLE PRECISION,
    request BYTEA,
    PRIMARY KEY (conversation, run, id)
);

-- What requests share and the transcript lacks: instructions, tools, options and edited messages.
CREATE TABLE request_parts (
    conversation TEXT NOT NULL,
    hash TEXT NOT NULL,
    body BYTEA NOT NULL,
    PRIMARY KEY (conversation, hash)
);

-- The run of `owner`, and the step of it, that called this conversation as a sub-agent.
ALTER TABLE conversations ADD COLUMN owner_run TEXT;
ALTER TABLE conversations ADD COLUMN owner_step BIGINT;

-- What a model had used at the time `counted_at`, less what its rate limit had drained by then.
CREATE TABLE rate_limits (
    model TEXT PRIMARY KEY,
    requests DOUBLE PRECISION NOT NULL DEFAULT 0,
    tokens DOUBLE PRECISION NOT NULL DEFAULT 0,
    counted_at DOUBLE PRECISION NOT NULL DEFAULT 0
);

-- The line of calls that wait for a model's rate limit. Each will ask again when it is `due`.
CREATE TABLE rate_waits (
    conversation TEXT NOT NULL,
    model TEXT NOT NULL,
    fairness_key TEXT NOT NULL,
    priority BIGINT NOT NULL,
    round BIGINT NOT NULL,
    since DOUBLE PRECISION NOT NULL,
    tokens BIGINT NOT NULL,
    due DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (conversation, model)
);

-- A conversation's labels as JSON, which every step reads with the row that it locks.
ALTER TABLE conversations ADD COLUMN labels TEXT NOT NULL DEFAULT '{}';

-- The same labels, for finding conversations by them.
CREATE TABLE labels (
    conversation TEXT NOT NULL,
    name TEXT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (conversation, name)
);

CREATE INDEX labels_by_value ON labels (name, value, conversation);

-- Which conversations were forked from which, so that a label that comes later reaches them too.
CREATE TABLE forks (
    conversation TEXT NOT NULL,
    source TEXT NOT NULL,
    PRIMARY KEY (conversation, source)
);

CREATE INDEX forks_by_source ON forks (source);

-- The window at a conversation's latest summary, whose `id` this is, and all else that a step needs
-- of the messages before it. Without this row, a step reads those messages and writes it.
CREATE TABLE checkpoints (
    conversation TEXT PRIMARY KEY,
    id TEXT NOT NULL,
    body BYTEA NOT NULL
);
