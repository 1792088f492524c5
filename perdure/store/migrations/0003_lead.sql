-- A worker of format 2 reads this column only when it claims a step. So from now on it is refused
-- every new step, with an error that runs wait out, and can still commit the work that it has begun.
ALTER TABLE runs RENAME COLUMN request TO settings;

-- The agents that a task queue's workers serve. `entry` is JSON.
CREATE TABLE catalog (
    namespace TEXT NOT NULL,
    task_queue TEXT NOT NULL,
    agent TEXT NOT NULL,
    entry TEXT NOT NULL,
    PRIMARY KEY (namespace, task_queue, agent)
);

-- Input that travels through Temporal only as its `id`. Once it has been delivered, `body` holds
-- only what the `input` hooks kept.
CREATE TABLE uploads (
    conversation TEXT NOT NULL,
    id TEXT NOT NULL,
    body BYTEA NOT NULL,
    PRIMARY KEY (conversation, id)
);
