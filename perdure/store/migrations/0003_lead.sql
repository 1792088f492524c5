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

-- The head that a session had when this run forked it.
ALTER TABLE runs ADD COLUMN displaced TEXT;

-- The earlier run that had already taken this run's input, and whose answer this run repeats.
ALTER TABLE runs ADD COLUMN repeats TEXT;
