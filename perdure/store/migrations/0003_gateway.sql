-- The calls that a page has been given to run. `message` is the model's message that made the call.
CREATE TABLE handovers (
    conversation TEXT NOT NULL,
    message TEXT NOT NULL,
    call_id TEXT NOT NULL,
    PRIMARY KEY (conversation, message, call_id)
);
