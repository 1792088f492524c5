-- One row per workflow id. Every write locks it, which orders the log and fences stale writers.
CREATE TABLE conversations (
    id TEXT PRIMARY KEY,
    run TEXT NOT NULL DEFAULT '',
    execution TEXT NOT NULL DEFAULT '',
    -- When Temporal scheduled the activity with which `execution` took over.
    since DOUBLE PRECISION NOT NULL DEFAULT 0,
    turn BIGINT NOT NULL DEFAULT 0,
    token BIGINT NOT NULL DEFAULT 0,
    head TEXT,
    -- The message that is being streamed, and is in the log but not in the transcript.
    draft TEXT,
    -- The background response that the provider is working on.
    continuation TEXT,
    last_offset BIGINT NOT NULL DEFAULT 0,
    touched_at DOUBLE PRECISION NOT NULL DEFAULT 0,
    -- The conversation that called this one as a sub-agent.
    owner TEXT
);

CREATE INDEX conversations_by_owner ON conversations (owner) WHERE owner IS NOT NULL;

CREATE TABLE runs (
    conversation TEXT NOT NULL,
    run TEXT NOT NULL,
    base TEXT,
    first_offset BIGINT NOT NULL,
    started_at DOUBLE PRECISION NOT NULL,
    request BYTEA NOT NULL,
    PRIMARY KEY (conversation, run)
);

CREATE TABLE messages (
    conversation TEXT NOT NULL,
    id TEXT NOT NULL,
    parent TEXT,
    depth BIGINT NOT NULL,
    run TEXT NOT NULL,
    step BIGINT NOT NULL,
    body BYTEA NOT NULL,
    PRIMARY KEY (conversation, id)
);

CREATE INDEX messages_by_id ON messages (id);

-- The ids of the inputs that were delivered.
CREATE TABLE inputs (
    conversation TEXT NOT NULL,
    id TEXT NOT NULL,
    run TEXT NOT NULL,
    depth BIGINT NOT NULL,
    PRIMARY KEY (conversation, id)
);

-- One row per activity: a claim while `result` is null. `result_offset` is where the log stood then.
CREATE TABLE steps (
    conversation TEXT NOT NULL,
    name TEXT NOT NULL,
    execution TEXT NOT NULL,
    started_at DOUBLE PRECISION NOT NULL,
    attempts BIGINT NOT NULL,
    result BYTEA,
    result_offset BIGINT,
    PRIMARY KEY (conversation, name)
);

CREATE TABLE updates (
    conversation TEXT NOT NULL,
    log_offset BIGINT NOT NULL,
    run TEXT NOT NULL,
    is_delta BOOLEAN NOT NULL,
    body BYTEA NOT NULL,
    PRIMARY KEY (conversation, log_offset)
);

-- The messages whose deltas are still in the log, from `after_offset` up to the next such message.
CREATE TABLE drafts (
    conversation TEXT NOT NULL,
    after_offset BIGINT NOT NULL,
    id TEXT NOT NULL,
    started_at DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (conversation, after_offset)
);

-- Long strings and uploads, by hash.
CREATE TABLE blobs (
    hash TEXT PRIMARY KEY,
    body BYTEA NOT NULL
);

CREATE TABLE blob_uses (
    conversation TEXT NOT NULL,
    hash TEXT NOT NULL,
    PRIMARY KEY (conversation, hash)
);

CREATE INDEX blob_uses_by_hash ON blob_uses (hash);
