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
