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
