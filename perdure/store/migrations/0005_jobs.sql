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
