-- What the model calls of deleted conversations have cost. An `account` stands for one such
-- conversation: it is the prefix of its namespace and a random id. `cost` is the known part.
CREATE TABLE spend (
    account TEXT NOT NULL,
    agent TEXT NOT NULL,
    version TEXT,
    model TEXT,
    started_at DOUBLE PRECISION NOT NULL,
    outcome TEXT,
    unpriced BIGINT NOT NULL,
    cost DOUBLE PRECISION NOT NULL,
    other_counts TEXT,
    input_token_count BIGINT NOT NULL,
    output_token_count BIGINT NOT NULL,
    total_token_count BIGINT NOT NULL,
    cache_creation_input_token_count BIGINT NOT NULL,
    cache_read_input_token_count BIGINT NOT NULL,
    reasoning_output_token_count BIGINT NOT NULL
);

CREATE INDEX spend_by_account ON spend (account);

CREATE TABLE spend_labels (
    account TEXT NOT NULL,
    name TEXT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (account, name)
);

CREATE INDEX spend_labels_by_value ON spend_labels (name, value, account);

-- What the conversations with these `labels`, as JSON, may spend in a period. `spent` is a running
-- total of the period that began at `since`, which is null until the earlier calls are counted.
-- `alerted` is the highest percentage that was announced, and `samples` is JSON of what calls cost.
CREATE TABLE budgets (
    id TEXT PRIMARY KEY,
    prefix TEXT NOT NULL,
    labels TEXT NOT NULL,
    per TEXT NOT NULL,
    max_cost DOUBLE PRECISION NOT NULL,
    pauses BOOLEAN NOT NULL,
    since DOUBLE PRECISION,
    spent DOUBLE PRECISION NOT NULL DEFAULT 0,
    reserved DOUBLE PRECISION NOT NULL DEFAULT 0,
    alerted BIGINT NOT NULL DEFAULT 0,
    samples TEXT NOT NULL DEFAULT '{}',
    UNIQUE (prefix, labels, per)
);

-- The same labels, for finding a conversation's budgets. `size` is how many the budget has.
CREATE TABLE budget_labels (
    prefix TEXT NOT NULL,
    name TEXT NOT NULL,
    value TEXT NOT NULL,
    budget TEXT NOT NULL,
    size BIGINT NOT NULL,
    PRIMARY KEY (prefix, name, value, budget)
);

-- The model calls that a budget has yet to settle. Each holds `amount`, and is looked at when it is
-- `due`. `counted` is the part of its cost that the budget has already added to `spent`.
CREATE TABLE reservations (
    conversation TEXT NOT NULL,
    run TEXT NOT NULL,
    call_id TEXT NOT NULL,
    budget TEXT NOT NULL,
    due DOUBLE PRECISION,
    amount DOUBLE PRECISION NOT NULL DEFAULT 0,
    counted DOUBLE PRECISION NOT NULL DEFAULT 0,
    kind TEXT,
    input_cost DOUBLE PRECISION NOT NULL DEFAULT 0,
    PRIMARY KEY (conversation, run, call_id, budget)
);

CREATE INDEX reservations_by_budget ON reservations (budget, due);

-- News of budgets that the webhook has yet to accept. `body` is what each attempt sends.
CREATE TABLE budget_alerts (
    id TEXT PRIMARY KEY,
    prefix TEXT NOT NULL,
    budget TEXT NOT NULL,
    body TEXT NOT NULL,
    raised_at DOUBLE PRECISION NOT NULL,
    due DOUBLE PRECISION NOT NULL
);

-- A model request on its way through a batch API. `id` is that of its row in `model_calls`.
-- `pool` is a digest of what must not be mixed in one batch, and `queue` names the namespace and the
-- task queue whose workers have the key. `tag` is set once a batch has the request. It `is_open`
-- while its run wants the result, and `is_told` unless that run has to be woken for news.
CREATE TABLE batch_requests (
    id TEXT PRIMARY KEY,
    conversation TEXT NOT NULL,
    run TEXT NOT NULL,
    step BIGINT NOT NULL,
    head TEXT,
    agent TEXT NOT NULL,
    model TEXT NOT NULL,
    asked_model TEXT,
    kind TEXT NOT NULL,
    digest TEXT NOT NULL,
    note TEXT NOT NULL,
    queue TEXT NOT NULL,
    pool TEXT NOT NULL,
    size BIGINT NOT NULL,
    queued_at DOUBLE PRECISION NOT NULL,
    tag TEXT,
    is_done BOOLEAN NOT NULL DEFAULT FALSE,
    is_open BOOLEAN NOT NULL DEFAULT TRUE,
    is_told BOOLEAN NOT NULL DEFAULT TRUE
);

CREATE INDEX batch_requests_by_conversation ON batch_requests (conversation);
CREATE INDEX batch_requests_by_tag ON batch_requests (tag, id);
CREATE INDEX batch_requests_queued ON batch_requests (queue, pool, queued_at, id)
    WHERE tag IS NULL AND NOT is_done;
CREATE INDEX batch_requests_untold ON batch_requests (queue, pool, id)
    WHERE is_open AND NOT is_told;

-- An open request's body, and later its result. They are apart so that its row is cheap to update.
CREATE TABLE batch_bodies (
    id TEXT PRIMARY KEY,
    conversation TEXT NOT NULL,
    body BYTEA NOT NULL
);

CREATE INDEX batch_bodies_by_conversation ON batch_bodies (conversation);

-- A batch, from just before it is submitted until its files are deleted. `count` is set before the
-- vendor can have heard of it, and `id` once the vendor has named it. Its submitter was last alive
-- at `alive_at`, and `error` is the result for its requests if that submit proves to have failed.
-- `problem` is what its runs show while it is out of reach.
CREATE TABLE batches (
    tag TEXT PRIMARY KEY,
    queue TEXT NOT NULL,
    pool TEXT NOT NULL,
    agent TEXT NOT NULL,
    model TEXT NOT NULL,
    created_at DOUBLE PRECISION NOT NULL,
    alive_at DOUBLE PRECISION NOT NULL,
    due DOUBLE PRECISION NOT NULL,
    count BIGINT,
    id TEXT,
    error BYTEA,
    failing_since DOUBLE PRECISION,
    problem TEXT,
    is_cancelled BOOLEAN NOT NULL DEFAULT FALSE,
    is_collected BOOLEAN NOT NULL DEFAULT FALSE
);

-- One row per job, under a conversation of its own that has its labels and its inputs' files.
CREATE TABLE jobs (
    conversation TEXT PRIMARY KEY,
    agent TEXT NOT NULL,
    -- The upload that made the job. It is random, and a part of the ids of the items' runs.
    upload TEXT NOT NULL,
    is_masked BOOLEAN NOT NULL,
    -- By these a caller attaches.
    settings_hash TEXT NOT NULL,
    inputs_hash TEXT NOT NULL,
    total BIGINT NOT NULL,
    concurrency BIGINT NOT NULL,
    max_cost DOUBLE PRECISION,
    -- The limit that a caller last started or attached with. A resume changes only `max_cost`.
    asked_cost DOUBLE PRECISION,
    started_at DOUBLE PRECISION NOT NULL,
    state TEXT NOT NULL,
    -- Why it has paused by itself.
    halt TEXT,
    running BIGINT NOT NULL,
    completed BIGINT NOT NULL,
    failed BIGINT NOT NULL,
    cancelled BIGINT NOT NULL,
    waiting BIGINT NOT NULL,
    -- Whether a worker has found, in this state, that all running items wait.
    is_still BOOLEAN NOT NULL,
    last_place BIGINT NOT NULL,
    -- The position from which items count as its first, which must not all fail alike.
    first_item BIGINT NOT NULL,
    -- How often its state has changed.
    events BIGINT NOT NULL,
    -- How many resumes it has had, and how many of them its running items have been sent.
    resumes BIGINT NOT NULL,
    resumes_sent BIGINT NOT NULL,
    -- JSON: what the tries that have ended have used.
    spent TEXT NOT NULL,
    settings BYTEA NOT NULL,
    -- The options and limits of its resumes.
    changes BYTEA
);

-- What a caller has sent for each item, until that has completed.
CREATE TABLE job_inputs (
    conversation TEXT NOT NULL,
    position BIGINT NOT NULL,
    upload TEXT NOT NULL,
    key_hash TEXT NOT NULL,
    item_key BYTEA NOT NULL,
    body BYTEA NOT NULL,
    PRIMARY KEY (conversation, position, upload)
);

-- The hash covers the upload.
CREATE UNIQUE INDEX job_inputs_by_key ON job_inputs (key_hash);

-- `run_key` is the conversation of an item's latest try. `place` orders the results as they came.
CREATE TABLE job_items (
    conversation TEXT NOT NULL,
    position BIGINT NOT NULL,
    item_key BYTEA NOT NULL,
    state TEXT NOT NULL DEFAULT 'pending',
    tries BIGINT NOT NULL DEFAULT 0,
    run_key TEXT,
    run TEXT,
    place BIGINT,
    error_kind TEXT,
    cost DOUBLE PRECISION NOT NULL DEFAULT 0,
    is_unpriced BOOLEAN NOT NULL DEFAULT FALSE,
    PRIMARY KEY (conversation, position)
);

CREATE INDEX job_items_by_state ON job_items (conversation, state, position);

CREATE INDEX job_items_by_place ON job_items (conversation, place) WHERE place IS NOT NULL;

CREATE INDEX job_items_by_run ON job_items (run_key) WHERE run_key IS NOT NULL;

-- The blobs that a job holds for the files of one item alone.
CREATE TABLE job_files (
    conversation TEXT NOT NULL,
    position BIGINT NOT NULL,
    hash TEXT NOT NULL,
    PRIMARY KEY (conversation, position, hash)
);

-- The result of one try of an item, in that try's conversation. `job` is the job's conversation.
CREATE TABLE job_results (
    conversation TEXT PRIMARY KEY,
    job TEXT NOT NULL,
    position BIGINT NOT NULL,
    body BYTEA NOT NULL
);
