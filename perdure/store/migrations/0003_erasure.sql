-- The runs that were deleted before they could end by themselves. An activity of theirs may still be
-- on its way, and must not bring the conversation back.
CREATE TABLE erased_runs (
    run TEXT PRIMARY KEY,
    erased_at DOUBLE PRECISION NOT NULL
);

-- The rows of `blob_uses` that a fork took over from its source, and may not need.
CREATE TABLE borrowed_blobs (
    conversation TEXT NOT NULL,
    hash TEXT NOT NULL,
    PRIMARY KEY (conversation, hash)
);

-- Format 1 noted no fork's source. A fork holds messages that a run of its source wrote.
INSERT INTO forks
SELECT DISTINCT copied.conversation, original.conversation FROM messages copied
JOIN messages original ON original.id = copied.id AND original.run = copied.run
JOIN runs ON runs.conversation = original.conversation AND runs.run = original.run
WHERE copied.conversation <> original.conversation
ON CONFLICT DO NOTHING;

INSERT INTO borrowed_blobs
SELECT DISTINCT held.conversation, held.hash FROM forks
JOIN blob_uses held ON held.conversation = forks.conversation
JOIN blob_uses lent ON lent.conversation = forks.source AND lent.hash = held.hash;

-- Until the time `until`, a slash in a namespace's name went into conversations' ids as it was.
-- The row is deleted once those conversations have their new ids.
CREATE TABLE ambiguous_ids (
    until DOUBLE PRECISION NOT NULL
);

INSERT INTO ambiguous_ids
SELECT touched_at + 1 FROM conversations WHERE id LIKE '%/%/%' ORDER BY touched_at DESC LIMIT 1;
