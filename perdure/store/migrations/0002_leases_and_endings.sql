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
