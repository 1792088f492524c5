SELECT pg_catalog.set_config('search_path', '', false);
CREATE SCHEMA perdure;
CREATE TABLE perdure.ambiguous_ids (
    until double precision NOT NULL
);
CREATE TABLE perdure.batch_bodies (
    id text NOT NULL,
    conversation text NOT NULL,
    body bytea NOT NULL
);
CREATE TABLE perdure.batch_requests (
    id text NOT NULL,
    conversation text NOT NULL,
    run text NOT NULL,
    step bigint NOT NULL,
    head text,
    agent text NOT NULL,
    model text NOT NULL,
    asked_model text,
    kind text NOT NULL,
    digest text NOT NULL,
    note text NOT NULL,
    queue text NOT NULL,
    pool text NOT NULL,
    size bigint NOT NULL,
    queued_at double precision NOT NULL,
    tag text,
    is_done boolean DEFAULT false NOT NULL,
    is_open boolean DEFAULT true NOT NULL,
    is_told boolean DEFAULT true NOT NULL
);
CREATE TABLE perdure.batches (
    tag text NOT NULL,
    queue text NOT NULL,
    pool text NOT NULL,
    agent text NOT NULL,
    model text NOT NULL,
    created_at double precision NOT NULL,
    alive_at double precision NOT NULL,
    due double precision NOT NULL,
    count bigint,
    id text,
    error bytea,
    failing_since double precision,
    problem text,
    is_cancelled boolean DEFAULT false NOT NULL,
    is_collected boolean DEFAULT false NOT NULL
);
CREATE TABLE perdure.blob_uses (
    conversation text NOT NULL,
    hash text NOT NULL
);
CREATE TABLE perdure.blobs (
    hash text NOT NULL,
    body bytea NOT NULL
);
CREATE TABLE perdure.borrowed_blobs (
    conversation text NOT NULL,
    hash text NOT NULL
);
CREATE TABLE perdure.budget_alerts (
    id text NOT NULL,
    prefix text NOT NULL,
    budget text NOT NULL,
    body text NOT NULL,
    raised_at double precision NOT NULL,
    due double precision NOT NULL
);
CREATE TABLE perdure.budget_labels (
    prefix text NOT NULL,
    name text NOT NULL,
    value text NOT NULL,
    budget text NOT NULL,
    size bigint NOT NULL
);
CREATE TABLE perdure.budgets (
    id text NOT NULL,
    prefix text NOT NULL,
    labels text NOT NULL,
    per text NOT NULL,
    max_cost double precision NOT NULL,
    pauses boolean NOT NULL,
    since double precision,
    spent double precision DEFAULT 0 NOT NULL,
    reserved double precision DEFAULT 0 NOT NULL,
    alerted bigint DEFAULT 0 NOT NULL,
    samples text DEFAULT '{}'::text NOT NULL
);
CREATE TABLE perdure.call_ids (
    conversation text NOT NULL,
    id text NOT NULL
);
CREATE TABLE perdure.catalog (
    namespace text NOT NULL,
    task_queue text NOT NULL,
    agent text NOT NULL,
    entry text NOT NULL
);
CREATE TABLE perdure.checkpoints (
    conversation text NOT NULL,
    id text NOT NULL,
    body bytea NOT NULL
);
CREATE TABLE perdure.conversations (
    id text NOT NULL,
    run text DEFAULT ''::text NOT NULL,
    execution text DEFAULT ''::text NOT NULL,
    since double precision DEFAULT 0 NOT NULL,
    turn bigint DEFAULT 0 NOT NULL,
    token bigint DEFAULT 0 NOT NULL,
    head text,
    draft text,
    continuation text,
    last_offset bigint DEFAULT 0 NOT NULL,
    touched_at double precision DEFAULT 0 NOT NULL,
    owner text,
    context_tokens bigint DEFAULT 0 NOT NULL,
    published bigint DEFAULT 0 NOT NULL,
    owner_run text,
    owner_step bigint,
    labels text DEFAULT '{}'::text NOT NULL,
    callers text DEFAULT '{}'::text NOT NULL,
    rewound_run text
);
CREATE TABLE perdure.drafts (
    conversation text NOT NULL,
    after_offset bigint NOT NULL,
    id text NOT NULL,
    started_at double precision NOT NULL
);
CREATE TABLE perdure.encoded_queues (
    namespace text NOT NULL,
    task_queue text NOT NULL
);
CREATE TABLE perdure.endings (
    conversation text NOT NULL,
    run text NOT NULL,
    log_offset bigint NOT NULL,
    body bytea NOT NULL
);
CREATE TABLE perdure.erased_runs (
    run text NOT NULL,
    erased_at double precision NOT NULL
);
CREATE TABLE perdure.forks (
    conversation text NOT NULL,
    source text NOT NULL
);
CREATE TABLE perdure.handovers (
    conversation text NOT NULL,
    message text NOT NULL,
    call_id text NOT NULL
);
CREATE TABLE perdure.inputs (
    conversation text NOT NULL,
    id text NOT NULL,
    run text NOT NULL,
    depth bigint NOT NULL
);
CREATE TABLE perdure.job_files (
    conversation text NOT NULL,
    "position" bigint NOT NULL,
    hash text NOT NULL
);
CREATE TABLE perdure.job_inputs (
    conversation text NOT NULL,
    "position" bigint NOT NULL,
    upload text NOT NULL,
    key_hash text NOT NULL,
    item_key bytea NOT NULL,
    body bytea NOT NULL
);
CREATE TABLE perdure.job_items (
    conversation text NOT NULL,
    "position" bigint NOT NULL,
    item_key bytea NOT NULL,
    state text DEFAULT 'pending'::text NOT NULL,
    tries bigint DEFAULT 0 NOT NULL,
    run_key text,
    run text,
    place bigint,
    error_kind text,
    cost double precision DEFAULT 0 NOT NULL,
    is_unpriced boolean DEFAULT false NOT NULL
);
CREATE TABLE perdure.job_results (
    conversation text NOT NULL,
    job text NOT NULL,
    "position" bigint NOT NULL,
    body bytea NOT NULL
);
CREATE TABLE perdure.jobs (
    conversation text NOT NULL,
    agent text NOT NULL,
    upload text NOT NULL,
    is_masked boolean NOT NULL,
    settings_hash text NOT NULL,
    inputs_hash text NOT NULL,
    total bigint NOT NULL,
    concurrency bigint NOT NULL,
    max_cost double precision,
    asked_cost double precision,
    started_at double precision NOT NULL,
    state text NOT NULL,
    halt text,
    running bigint NOT NULL,
    completed bigint NOT NULL,
    failed bigint NOT NULL,
    cancelled bigint NOT NULL,
    waiting bigint NOT NULL,
    is_still boolean NOT NULL,
    last_place bigint NOT NULL,
    first_item bigint NOT NULL,
    events bigint NOT NULL,
    resumes bigint NOT NULL,
    resumes_sent bigint NOT NULL,
    spent text NOT NULL,
    settings bytea NOT NULL,
    changes bytea
);
CREATE TABLE perdure.labels (
    conversation text NOT NULL,
    name text NOT NULL,
    value text NOT NULL
);
CREATE TABLE perdure.locks (
    name text NOT NULL,
    holder text NOT NULL
);
CREATE TABLE perdure.messages (
    conversation text NOT NULL,
    id text NOT NULL,
    parent text,
    depth bigint NOT NULL,
    run text NOT NULL,
    step bigint NOT NULL,
    body bytea NOT NULL
);
CREATE TABLE perdure.model_calls (
    conversation text NOT NULL,
    run text NOT NULL,
    id text NOT NULL,
    step bigint NOT NULL,
    agent text NOT NULL,
    version text,
    started_at double precision NOT NULL,
    model text,
    is_summary boolean DEFAULT false NOT NULL,
    seconds double precision DEFAULT 0 NOT NULL,
    outcome text,
    input_token_count bigint DEFAULT 0 NOT NULL,
    output_token_count bigint DEFAULT 0 NOT NULL,
    total_token_count bigint DEFAULT 0 NOT NULL,
    cache_creation_input_token_count bigint DEFAULT 0 NOT NULL,
    cache_read_input_token_count bigint DEFAULT 0 NOT NULL,
    reasoning_output_token_count bigint DEFAULT 0 NOT NULL,
    other_counts text,
    cost double precision,
    request bytea,
    known_cost double precision
);
CREATE TABLE perdure.namespaces (
    name text NOT NULL,
    id text NOT NULL,
    address text NOT NULL
);
CREATE TABLE perdure.rate_limits (
    model text NOT NULL,
    requests double precision DEFAULT 0 NOT NULL,
    tokens double precision DEFAULT 0 NOT NULL,
    counted_at double precision DEFAULT 0 NOT NULL
);
CREATE TABLE perdure.rate_waits (
    conversation text NOT NULL,
    model text NOT NULL,
    fairness_key text NOT NULL,
    priority bigint NOT NULL,
    round bigint NOT NULL,
    since double precision NOT NULL,
    tokens bigint NOT NULL,
    due double precision NOT NULL
);
CREATE TABLE perdure.request_parts (
    conversation text NOT NULL,
    hash text NOT NULL,
    body bytea NOT NULL
);
CREATE TABLE perdure.reservations (
    conversation text NOT NULL,
    run text NOT NULL,
    call_id text NOT NULL,
    budget text NOT NULL,
    due double precision,
    amount double precision DEFAULT 0 NOT NULL,
    counted double precision DEFAULT 0 NOT NULL,
    kind text,
    input_cost double precision DEFAULT 0 NOT NULL
);
CREATE TABLE perdure.runs (
    conversation text NOT NULL,
    run text NOT NULL,
    base text,
    first_offset bigint NOT NULL,
    began_at double precision NOT NULL,
    settings bytea NOT NULL,
    follows text,
    reset_into text,
    displaced text,
    repeats text
);
CREATE TABLE perdure.spend (
    account text NOT NULL,
    agent text NOT NULL,
    version text,
    model text,
    started_at double precision NOT NULL,
    outcome text,
    unpriced bigint NOT NULL,
    cost double precision NOT NULL,
    other_counts text,
    input_token_count bigint NOT NULL,
    output_token_count bigint NOT NULL,
    total_token_count bigint NOT NULL,
    cache_creation_input_token_count bigint NOT NULL,
    cache_read_input_token_count bigint NOT NULL,
    reasoning_output_token_count bigint NOT NULL
);
CREATE TABLE perdure.spend_labels (
    account text NOT NULL,
    name text NOT NULL,
    value text NOT NULL
);
CREATE TABLE perdure.steps (
    conversation text NOT NULL,
    name text NOT NULL,
    execution text NOT NULL,
    started_at double precision NOT NULL,
    attempts bigint NOT NULL,
    result bytea,
    result_offset bigint,
    leased_until double precision DEFAULT 0 NOT NULL,
    has_effect boolean,
    notes bytea
);
CREATE TABLE perdure.store (
    identity text NOT NULL,
    version bigint NOT NULL
);
CREATE TABLE perdure.updates (
    conversation text NOT NULL,
    log_offset bigint NOT NULL,
    run text NOT NULL,
    is_delta boolean NOT NULL,
    body bytea NOT NULL
);
CREATE TABLE perdure.uploads (
    conversation text NOT NULL,
    id text NOT NULL,
    body bytea NOT NULL,
    heir text
);
INSERT INTO perdure.blob_uses VALUES ('default/saved-session', 'f39b10bf32feda398d939a151daf9bf4576f3236e6bef4cfd324849724d0f940');
INSERT INTO perdure.blobs VALUES ('f39b10bf32feda398d939a151daf9bf4576f3236e6bef4cfd324849724d0f940', '"data:application/pdf;base64,JVBERi0xLjcKAAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8gISIjJCUmJygpKissLS4vMDEyMzQ1Njc4OTo7PD0+P0BBQkNERUZHSElKS0xNTk9QUVJTVFVWV1hZWltcXV5fYGFiY2RlZmdoaWprbG1ub3BxcnN0dXZ3eHl6e3x9fn+AgYKDhIWGh4iJiouMjY6PkJGSk5SVlpeYmZqbnJ2en6ChoqOkpaanqKmqq6ytrq+wsbKztLW2t7i5uru8vb6/wMHCw8TFxsfIycrLzM3Oz9DR0tPU1dbX2Nna29zd3t/g4eLj5OXm5+jp6uvs7e7v8PHy8/T19vf4+fr7/P3+/wABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4fICEiIyQlJicoKSorLC0uLzAxMjM0NTY3ODk6Ozw9Pj9AQUJDREVGR0hJSktMTU5PUFFSU1RVVldYWVpbXF1eX2BhYmNkZWZnaGlqa2xtbm9wcXJzdHV2d3h5ent8fX5/gIGCg4SFhoeIiYqLjI2Oj5CRkpOUlZaXmJmam5ydnp+goaKjpKWmp6ipqqusra6vsLGys7S1tre4ubq7vL2+v8DBwsPExcbHyMnKy8zNzs/Q0dLT1NXW19jZ2tvc3d7f4OHi4+Tl5ufo6err7O3u7/Dx8vP09fb3+Pn6+/z9/v8AAQIDBAUGBwgJCgsMDQ4PEBESExQVFhcYGRobHB0eHyAhIiMkJSYnKCkqKywtLi8wMTIzNDU2Nzg5Ojs8PT4/QEFCQ0RFRkdISUpLTE1OT1BRUlNUVVZXWFlaW1xdXl9gYWJjZGVmZ2hpamtsbW5vcHFyc3R1dnd4eXp7fH1+f4CBgoOEhYaHiImKi4yNjo+QkZKTlJWWl5iZmpucnZ6foKGio6SlpqeoqaqrrK2ur7CxsrO0tba3uLm6u7y9vr/AwcLDxMXGx8jJysvMzc7P0NHS09TV1tfY2drb3N3e3+Dh4uPk5ebn6Onq6+zt7u/w8fLz9PX29/j5+vv8/f7/AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8gISIjJCUmJygpKissLS4vMDEyMzQ1Njc4OTo7PD0+P0BBQkNERUZHSElKS0xNTk9QUVJTVFVWV1hZWltcXV5fYGFiY2RlZmdoaWprbG1ub3BxcnN0dXZ3eHl6e3x9fn+AgYKDhIWGh4iJiouMjY6PkJGSk5SVlpeYmZqbnJ2en6ChoqOkpaanqKmqq6ytrq+wsbKztLW2t7i5uru8vb6/wMHCw8TFxsfIycrLzM3Oz9DR0tPU1dbX2Nna29zd3t/g4eLj5OXm5+jp6uvs7e7v8PHy8/T19vf4+fr7/P3+/wABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4fICEiIyQlJicoKSorLC0uLzAxMjM0NTY3ODk6Ozw9Pj9AQUJDREVGR0hJSktMTU5PUFFSU1RVVldYWVpbXF1eX2BhYmNkZWZnaGlqa2xtbm9wcXJzdHV2d3h5ent8fX5/gIGCg4SFhoeIiYqLjI2Oj5CRkpOUlZaXmJmam5ydnp+goaKjpKWmp6ipqqusra6vsLGys7S1tre4ubq7vL2+v8DBwsPExcbHyMnKy8zNzs/Q0dLT1NXW19jZ2tvc3d7f4OHi4+Tl5ufo6err7O3u7/Dx8vP09fb3+Pn6+/z9/v8AAQIDBAUGBwgJCgsMDQ4PEBESExQVFhcYGRobHB0eHyAhIiMkJSYnKCkqKywtLi8wMTIzNDU2Nzg5Ojs8PT4/QEFCQ0RFRkdISUpLTE1OT1BRUlNUVVZXWFlaW1xdXl9gYWJjZGVmZ2hpamtsbW5vcHFyc3R1dnd4eXp7fH1+f4CBgoOEhYaHiImKi4yNjo+QkZKTlJWWl5iZmpucnZ6foKGio6SlpqeoqaqrrK2ur7CxsrO0tba3uLm6u7y9vr/AwcLDxMXGx8jJysvMzc7P0NHS09TV1tfY2drb3N3e3+Dh4uPk5ebn6Onq6+zt7u/w8fLz9PX29/j5+vv8/f7/AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8gISIjJCUmJygpKissLS4vMDEyMzQ1Njc4OTo7PD0+P0BBQkNERUZHSElKS0xNTk9QUVJTVFVWV1hZWltcXV5fYGFiY2RlZmdoaWprbG1ub3BxcnN0dXZ3eHl6e3x9fn+AgYKDhIWGh4iJiouMjY6PkJGSk5SVlpeYmZqbnJ2en6ChoqOkpaanqKmqq6ytrq+wsbKztLW2t7i5uru8vb6/wMHCw8TFxsfIycrLzM3Oz9DR0tPU1dbX2Nna29zd3t/g4eLj5OXm5+jp6uvs7e7v8PHy8/T19vf4+fr7/P3+/wABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4fICEiIyQlJicoKSorLC0uLzAxMjM0NTY3ODk6Ozw9Pj9AQUJDREVGR0hJSktMTU5PUFFSU1RVVldYWVpbXF1eX2BhYmNkZWZnaGlqa2xtbm9wcXJzdHV2d3h5ent8fX5/gIGCg4SFhoeIiYqLjI2Oj5CRkpOUlZaXmJmam5ydnp+goaKjpKWmp6ipqqusra6vsLGys7S1tre4ubq7vL2+v8DBwsPExcbHyMnKy8zNzs/Q0dLT1NXW19jZ2tvc3d7f4OHi4+Tl5ufo6err7O3u7/Dx8vP09fb3+Pn6+/z9/v8AAQIDBAUGBwgJCgsMDQ4PEBESExQVFhcYGRobHB0eHyAhIiMkJSYnKCkqKywtLi8wMTIzNDU2Nzg5Ojs8PT4/QEFCQ0RFRkdISUpLTE1OT1BRUlNUVVZXWFlaW1xdXl9gYWJjZGVmZ2hpamtsbW5vcHFyc3R1dnd4eXp7fH1+f4CBgoOEhYaHiImKi4yNjo+QkZKTlJWWl5iZmpucnZ6foKGio6SlpqeoqaqrrK2ur7CxsrO0tba3uLm6u7y9vr/AwcLDxMXGx8jJysvMzc7P0NHS09TV1tfY2drb3N3e3+Dh4uPk5ebn6Onq6+zt7u/w8fLz9PX29/j5+vv8/f7/AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8gISIjJCUmJygpKissLS4vMDEyMzQ1Njc4OTo7PD0+P0BBQkNERUZHSElKS0xNTk9QUVJTVFVWV1hZWltcXV5fYGFiY2RlZmdoaWprbG1ub3BxcnN0dXZ3eHl6e3x9fn+AgYKDhIWGh4iJiouMjY6PkJGSk5SVlpeYmZqbnJ2en6ChoqOkpaanqKmqq6ytrq+wsbKztLW2t7i5uru8vb6/wMHCw8TFxsfIycrLzM3Oz9DR0tPU1dbX2Nna29zd3t/g4eLj5OXm5+jp6uvs7e7v8PHy8/T19vf4+fr7/P3+/wABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4fICEiIyQlJicoKSorLC0uLzAxMjM0NTY3ODk6Ozw9Pj9AQUJDREVGR0hJSktMTU5PUFFSU1RVVldYWVpbXF1eX2BhYmNkZWZnaGlqa2xtbm9wcXJzdHV2d3h5ent8fX5/gIGCg4SFhoeIiYqLjI2Oj5CRkpOUlZaXmJmam5ydnp+goaKjpKWmp6ipqqusra6vsLGys7S1tre4ubq7vL2+v8DBwsPExcbHyMnKy8zNzs/Q0dLT1NXW19jZ2tvc3d7f4OHi4+Tl5ufo6err7O3u7/Dx8vP09fb3+Pn6+/z9/v8AAQIDBAUGBwgJCgsMDQ4PEBESExQVFhcYGRobHB0eHyAhIiMkJSYnKCkqKywtLi8wMTIzNDU2Nzg5Ojs8PT4/QEFCQ0RFRkdISUpLTE1OT1BRUlNUVVZXWFlaW1xdXl9gYWJjZGVmZ2hpamtsbW5vcHFyc3R1dnd4eXp7fH1+f4CBgoOEhYaHiImKi4yNjo+QkZKTlJWWl5iZmpucnZ6foKGio6SlpqeoqaqrrK2ur7CxsrO0tba3uLm6u7y9vr/AwcLDxMXGx8jJysvMzc7P0NHS09TV1tfY2drb3N3e3+Dh4uPk5ebn6Onq6+zt7u/w8fLz9PX29/j5+vv8/f7/AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8gISIjJCUmJygpKissLS4vMDEyMzQ1Njc4OTo7PD0+P0BBQkNERUZHSElKS0xNTk9QUVJTVFVWV1hZWltcXV5fYGFiY2RlZmdoaWprbG1ub3BxcnN0dXZ3eHl6e3x9fn+AgYKDhIWGh4iJiouMjY6PkJGSk5SVlpeYmZqbnJ2en6ChoqOkpaanqKmqq6ytrq+wsbKztLW2t7i5uru8vb6/wMHCw8TFxsfIycrLzM3Oz9DR0tPU1dbX2Nna29zd3t/g4eLj5OXm5+jp6uvs7e7v8PHy8/T19vf4+fr7/P3+/wABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4fICEiIyQlJicoKSorLC0uLzAxMjM0NTY3ODk6Ozw9Pj9AQUJDREVGR0hJSktMTU5PUFFSU1RVVldYWVpbXF1eX2BhYmNkZWZnaGlqa2xtbm9wcXJzdHV2d3h5ent8fX5/gIGCg4SFhoeIiYqLjI2Oj5CRkpOUlZaXmJmam5ydnp+goaKjpKWmp6ipqqusra6vsLGys7S1tre4ubq7vL2+v8DBwsPExcbHyMnKy8zNzs/Q0dLT1NXW19jZ2tvc3d7f4OHi4+Tl5ufo6err7O3u7/Dx8vP09fb3+Pn6+/z9/v8AAQIDBAUGBwgJCgsMDQ4PEBESExQVFhcYGRobHB0eHyAhIiMkJSYnKCkqKywtLi8wMTIzNDU2Nzg5Ojs8PT4/QEFCQ0RFRkdISUpLTE1OT1BRUlNUVVZXWFlaW1xdXl9gYWJjZGVmZ2hpamtsbW5vcHFyc3R1dnd4eXp7fH1+f4CBgoOEhYaHiImKi4yNjo+QkZKTlJWWl5iZmpucnZ6foKGio6SlpqeoqaqrrK2ur7CxsrO0tba3uLm6u7y9vr/AwcLDxMXGx8jJysvMzc7P0NHS09TV1tfY2drb3N3e3+Dh4uPk5ebn6Onq6+zt7u/w8fLz9PX29/j5+vv8/f7/AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8gISIjJCUmJygpKissLS4vMDEyMzQ1Njc4OTo7PD0+P0BBQkNERUZHSElKS0xNTk9QUVJTVFVWV1hZWltcXV5fYGFiY2RlZmdoaWprbG1ub3BxcnN0dXZ3eHl6e3x9fn+AgYKDhIWGh4iJiouMjY6PkJGSk5SVlpeYmZqbnJ2en6ChoqOkpaanqKmqq6ytrq+wsbKztLW2t7i5uru8vb6/wMHCw8TFxsfIycrLzM3Oz9DR0tPU1dbX2Nna29zd3t/g4eLj5OXm5+jp6uvs7e7v8PHy8/T19vf4+fr7/P3+/wABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4fICEiIyQlJicoKSorLC0uLzAxMjM0NTY3ODk6Ozw9Pj9AQUJDREVGR0hJSktMTU5PUFFSU1RVVldYWVpbXF1eX2BhYmNkZWZnaGlqa2xtbm9wcXJzdHV2d3h5ent8fX5/gIGCg4SFhoeIiYqLjI2Oj5CRkpOUlZaXmJmam5ydnp+goaKjpKWmp6ipqqusra6vsLGys7S1tre4ubq7vL2+v8DBwsPExcbHyMnKy8zNzs/Q0dLT1NXW19jZ2tvc3d7f4OHi4+Tl5ufo6err7O3u7/Dx8vP09fb3+Pn6+/z9/v8AAQIDBAUGBwgJCgsMDQ4PEBESExQVFhcYGRobHB0eHyAhIiMkJSYnKCkqKywtLi8wMTIzNDU2Nzg5Ojs8PT4/QEFCQ0RFRkdISUpLTE1OT1BRUlNUVVZXWFlaW1xdXl9gYWJjZGVmZ2hpamtsbW5vcHFyc3R1dnd4eXp7fH1+f4CBgoOEhYaHiImKi4yNjo+QkZKTlJWWl5iZmpucnZ6foKGio6SlpqeoqaqrrK2ur7CxsrO0tba3uLm6u7y9vr/AwcLDxMXGx8jJysvMzc7P0NHS09TV1tfY2drb3N3e3+Dh4uPk5ebn6Onq6+zt7u/w8fLz9PX29/j5+vv8/f7/AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8gISIjJCUmJygpKissLS4vMDEyMzQ1Njc4OTo7PD0+P0BBQkNERUZHSElKS0xNTk9QUVJTVFVWV1hZWltcXV5fYGFiY2RlZmdoaWprbG1ub3BxcnN0dXZ3eHl6e3x9fn+AgYKDhIWGh4iJiouMjY6PkJGSk5SVlpeYmZqbnJ2en6ChoqOkpaanqKmqq6ytrq+wsbKztLW2t7i5uru8vb6/wMHCw8TFxsfIycrLzM3Oz9DR0tPU1dbX2Nna29zd3t/g4eLj5OXm5+jp6uvs7e7v8PHy8/T19vf4+fr7/P3+/wABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4fICEiIyQlJicoKSorLC0uLzAxMjM0NTY3ODk6Ozw9Pj9AQUJDREVGR0hJSktMTU5PUFFSU1RVVldYWVpbXF1eX2BhYmNkZWZnaGlqa2xtbm9wcXJzdHV2d3h5ent8fX5/gIGCg4SFhoeIiYqLjI2Oj5CRkpOUlZaXmJmam5ydnp+goaKjpKWmp6ipqqusra6vsLGys7S1tre4ubq7vL2+v8DBwsPExcbHyMnKy8zNzs/Q0dLT1NXW19jZ2tvc3d7f4OHi4+Tl5ufo6err7O3u7/Dx8vP09fb3+Pn6+/z9/v8AAQIDBAUGBwgJCgsMDQ4PEBESExQVFhcYGRobHB0eHyAhIiMkJSYnKCkqKywtLi8wMTIzNDU2Nzg5Ojs8PT4/QEFCQ0RFRkdISUpLTE1OT1BRUlNUVVZXWFlaW1xdXl9gYWJjZGVmZ2hpamtsbW5vcHFyc3R1dnd4eXp7fH1+f4CBgoOEhYaHiImKi4yNjo+QkZKTlJWWl5iZmpucnZ6foKGio6SlpqeoqaqrrK2ur7CxsrO0tba3uLm6u7y9vr/AwcLDxMXGx8jJysvMzc7P0NHS09TV1tfY2drb3N3e3+Dh4uPk5ebn6Onq6+zt7u/w8fLz9PX29/j5+vv8/f7/AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8gISIjJCUmJygpKissLS4vMDEyMzQ1Njc4OTo7PD0+P0BBQkNERUZHSElKS0xNTk9QUVJTVFVWV1hZWltcXV5fYGFiY2RlZmdoaWprbG1ub3BxcnN0dXZ3eHl6e3x9fn+AgYKDhIWGh4iJiouMjY6PkJGSk5SVlpeYmZqbnJ2en6ChoqOkpaanqKmqq6ytrq+wsbKztLW2t7i5uru8vb6/wMHCw8TFxsfIycrLzM3Oz9DR0tPU1dbX2Nna29zd3t/g4eLj5OXm5+jp6uvs7e7v8PHy8/T19vf4+fr7/P3+/wABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4fICEiIyQlJicoKSorLC0uLzAxMjM0NTY3ODk6Ozw9Pj9AQUJDREVGR0hJSktMTU5PUFFSU1RVVldYWVpbXF1eX2BhYmNkZWZnaGlqa2xtbm9wcXJzdHV2d3h5ent8fX5/gIGCg4SFhoeIiYqLjI2Oj5CRkpOUlZaXmJmam5ydnp+goaKjpKWmp6ipqqusra6vsLGys7S1tre4ubq7vL2+v8DBwsPExcbHyMnKy8zNzs/Q0dLT1NXW19jZ2tvc3d7f4OHi4+Tl5ufo6err7O3u7/Dx8vP09fb3+Pn6+/z9/v8AAQIDBAUGBwgJCgsMDQ4PEBESExQVFhcYGRobHB0eHyAhIiMkJSYnKCkqKywtLi8wMTIzNDU2Nzg5Ojs8PT4/QEFCQ0RFRkdISUpLTE1OT1BRUlNUVVZXWFlaW1xdXl9gYWJjZGVmZ2hpamtsbW5vcHFyc3R1dnd4eXp7fH1+f4CBgoOEhYaHiImKi4yNjo+QkZKTlJWWl5iZmpucnZ6foKGio6SlpqeoqaqrrK2ur7CxsrO0tba3uLm6u7y9vr/AwcLDxMXGx8jJysvMzc7P0NHS09TV1tfY2drb3N3e3+Dh4uPk5ebn6Onq6+zt7u/w8fLz9PX29/j5+vv8/f7/AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8gISIjJCUmJygpKissLS4vMDEyMzQ1Njc4OTo7PD0+P0BBQkNERUZHSElKS0xNTk9QUVJTVFVWV1hZWltcXV5fYGFiY2RlZmdoaWprbG1ub3BxcnN0dXZ3eHl6e3x9fn+AgYKDhIWGh4iJiouMjY6PkJGSk5SVlpeYmZqbnJ2en6ChoqOkpaanqKmqq6ytrq+wsbKztLW2t7i5uru8vb6/wMHCw8TFxsfIycrLzM3Oz9DR0tPU1dbX2Nna29zd3t/g4eLj5OXm5+jp6uvs7e7v8PHy8/T19vf4+fr7/P3+/wABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4fICEiIyQlJicoKSorLC0uLzAxMjM0NTY3ODk6Ozw9Pj9AQUJDREVGR0hJSktMTU5PUFFSU1RVVldYWVpbXF1eX2BhYmNkZWZnaGlqa2xtbm9wcXJzdHV2d3h5ent8fX5/gIGCg4SFhoeIiYqLjI2Oj5CRkpOUlZaXmJmam5ydnp+goaKjpKWmp6ipqqusra6vsLGys7S1tre4ubq7vL2+v8DBwsPExcbHyMnKy8zNzs/Q0dLT1NXW19jZ2tvc3d7f4OHi4+Tl5ufo6err7O3u7/Dx8vP09fb3+Pn6+/z9/v8AAQIDBAUGBwgJCgsMDQ4PEBESExQVFhcYGRobHB0eHyAhIiMkJSYnKCkqKywtLi8wMTIzNDU2Nzg5Ojs8PT4/QEFCQ0RFRkdISUpLTE1OT1BRUlNUVVZXWFlaW1xdXl9gYWJjZGVmZ2hpamtsbW5vcHFyc3R1dnd4eXp7fH1+f4CBgoOEhYaHiImKi4yNjo+QkZKTlJWWl5iZmpucnZ6foKGio6SlpqeoqaqrrK2ur7CxsrO0tba3uLm6u7y9vr/AwcLDxMXGx8jJysvMzc7P0NHS09TV1tfY2drb3N3e3+Dh4uPk5ebn6Onq6+zt7u/w8fLz9PX29/j5+vv8/f7/AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8gISIjJCUmJygpKissLS4vMDEyMzQ1Njc4OTo7PD0+P0BBQkNERUZHSElKS0xNTk9QUVJTVFVWV1hZWltcXV5fYGFiY2RlZmdoaWprbG1ub3BxcnN0dXZ3eHl6e3x9fn+AgYKDhIWGh4iJiouMjY6PkJGSk5SVlpeYmZqbnJ2en6ChoqOkpaanqKmqq6ytrq+wsbKztLW2t7i5uru8vb6/wMHCw8TFxsfIycrLzM3Oz9DR0tPU1dbX2Nna29zd3t/g4eLj5OXm5+jp6uvs7e7v8PHy8/T19vf4+fr7/P3+/wABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4fICEiIyQlJicoKSorLC0uLzAxMjM0NTY3ODk6Ozw9Pj9AQUJDREVGR0hJSktMTU5PUFFSU1RVVldYWVpbXF1eX2BhYmNkZWZnaGlqa2xtbm9wcXJzdHV2d3h5ent8fX5/gIGCg4SFhoeIiYqLjI2Oj5CRkpOUlZaXmJmam5ydnp+goaKjpKWmp6ipqqusra6vsLGys7S1tre4ubq7vL2+v8DBwsPExcbHyMnKy8zNzs/Q0dLT1NXW19jZ2tvc3d7f4OHi4+Tl5ufo6err7O3u7/Dx8vP09fb3+Pn6+/z9/v8AAQIDBAUGBwgJCgsMDQ4PEBESExQVFhcYGRobHB0eHyAhIiMkJSYnKCkqKywtLi8wMTIzNDU2Nzg5Ojs8PT4/QEFCQ0RFRkdISUpLTE1OT1BRUlNUVVZXWFlaW1xdXl9gYWJjZGVmZ2hpamtsbW5vcHFyc3R1dnd4eXp7fH1+f4CBgoOEhYaHiImKi4yNjo+QkZKTlJWWl5iZmpucnZ6foKGio6SlpqeoqaqrrK2ur7CxsrO0tba3uLm6u7y9vr/AwcLDxMXGx8jJysvMzc7P0NHS09TV1tfY2drb3N3e3+Dh4uPk5ebn6Onq6+zt7u/w8fLz9PX29/j5+vv8/f7/AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8gISIjJCUmJygpKissLS4vMDEyMzQ1Njc4OTo7PD0+P0BBQkNERUZHSElKS0xNTk9QUVJTVFVWV1hZWltcXV5fYGFiY2RlZmdoaWprbG1ub3BxcnN0dXZ3eHl6e3x9fn+AgYKDhIWGh4iJiouMjY6PkJGSk5SVlpeYmZqbnJ2en6ChoqOkpaanqKmqq6ytrq+wsbKztLW2t7i5uru8vb6/wMHCw8TFxsfIycrLzM3Oz9DR0tPU1dbX2Nna29zd3t/g4eLj5OXm5+jp6uvs7e7v8PHy8/T19vf4+fr7/P3+/wABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4fICEiIyQlJicoKSorLC0uLzAxMjM0NTY3ODk6Ozw9Pj9AQUJDREVGR0hJSktMTU5PUFFSU1RVVldYWVpbXF1eX2BhYmNkZWZnaGlqa2xtbm9wcXJzdHV2d3h5ent8fX5/gIGCg4SFhoeIiYqLjI2Oj5CRkpOUlZaXmJmam5ydnp+goaKjpKWmp6ipqqusra6vsLGys7S1tre4ubq7vL2+v8DBwsPExcbHyMnKy8zNzs/Q0dLT1NXW19jZ2tvc3d7f4OHi4+Tl5ufo6err7O3u7/Dx8vP09fb3+Pn6+/z9/v8AAQIDBAUGBwgJCgsMDQ4PEBESExQVFhcYGRobHB0eHyAhIiMkJSYnKCkqKywtLi8wMTIzNDU2Nzg5Ojs8PT4/QEFCQ0RFRkdISUpLTE1OT1BRUlNUVVZXWFlaW1xdXl9gYWJjZGVmZ2hpamtsbW5vcHFyc3R1dnd4eXp7fH1+f4CBgoOEhYaHiImKi4yNjo+QkZKTlJWWl5iZmpucnZ6foKGio6SlpqeoqaqrrK2ur7CxsrO0tba3uLm6u7y9vr/AwcLDxMXGx8jJysvMzc7P0NHS09TV1tfY2drb3N3e3+Dh4uPk5ebn6Onq6+zt7u/w8fLz9PX29/j5+vv8/f7/AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8gISIjJCUmJygpKissLS4vMDEyMzQ1Njc4OTo7PD0+P0BBQkNERUZHSElKS0xNTk9QUVJTVFVWV1hZWltcXV5fYGFiY2RlZmdoaWprbG1ub3BxcnN0dXZ3eHl6e3x9fn+AgYKDhIWGh4iJiouMjY6PkJGSk5SVlpeYmZqbnJ2en6ChoqOkpaanqKmqq6ytrq+wsbKztLW2t7i5uru8vb6/wMHCw8TFxsfIycrLzM3Oz9DR0tPU1dbX2Nna29zd3t/g4eLj5OXm5+jp6uvs7e7v8PHy8/T19vf4+fr7/P3+/wABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4fICEiIyQlJicoKSorLC0uLzAxMjM0NTY3ODk6Ozw9Pj9AQUJDREVGR0hJSktMTU5PUFFSU1RVVldYWVpbXF1eX2BhYmNkZWZnaGlqa2xtbm9wcXJzdHV2d3h5ent8fX5/gIGCg4SFhoeIiYqLjI2Oj5CRkpOUlZaXmJmam5ydnp+goaKjpKWmp6ipqqusra6vsLGys7S1tre4ubq7vL2+v8DBwsPExcbHyMnKy8zNzs/Q0dLT1NXW19jZ2tvc3d7f4OHi4+Tl5ufo6err7O3u7/Dx8vP09fb3+Pn6+/z9/v8AAQIDBAUGBwgJCgsMDQ4PEBESExQVFhcYGRobHB0eHyAhIiMkJSYnKCkqKywtLi8wMTIzNDU2Nzg5Ojs8PT4/QEFCQ0RFRkdISUpLTE1OT1BRUlNUVVZXWFlaW1xdXl9gYWJjZGVmZ2hpamtsbW5vcHFyc3R1dnd4eXp7fH1+f4CBgoOEhYaHiImKi4yNjo+QkZKTlJWWl5iZmpucnZ6foKGio6SlpqeoqaqrrK2ur7CxsrO0tba3uLm6u7y9vr/AwcLDxMXGx8jJysvMzc7P0NHS09TV1tfY2drb3N3e3+Dh4uPk5ebn6Onq6+zt7u/w8fLz9PX29/j5+vv8/f7/AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8gISIjJCUmJygpKissLS4vMDEyMzQ1Njc4OTo7PD0+P0BBQkNERUZHSElKS0xNTk9QUVJTVFVWV1hZWltcXV5fYGFiY2RlZmdoaWprbG1ub3BxcnN0dXZ3eHl6e3x9fn+AgYKDhIWGh4iJiouMjY6PkJGSk5SVlpeYmZqbnJ2en6ChoqOkpaanqKmqq6ytrq+wsbKztLW2t7i5uru8vb6/wMHCw8TFxsfIycrLzM3Oz9DR0tPU1dbX2Nna29zd3t/g4eLj5OXm5+jp6uvs7e7v8PHy8/T19vf4+fr7/P3+/wABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4fICEiIyQlJicoKSorLC0uLzAxMjM0NTY3ODk6Ozw9Pj9AQUJDREVGR0hJSktMTU5PUFFSU1RVVldYWVpbXF1eX2BhYmNkZWZnaGlqa2xtbm9wcXJzdHV2d3h5ent8fX5/gIGCg4SFhoeIiYqLjI2Oj5CRkpOUlZaXmJmam5ydnp+goaKjpKWmp6ipqqusra6vsLGys7S1tre4ubq7vL2+v8DBwsPExcbHyMnKy8zNzs/Q0dLT1NXW19jZ2tvc3d7f4OHi4+Tl5ufo6err7O3u7/Dx8vP09fb3+Pn6+/z9/v8AAQIDBAUGBwgJCgsMDQ4PEBESExQVFhcYGRobHB0eHyAhIiMkJSYnKCkqKywtLi8wMTIzNDU2Nzg5Ojs8PT4/QEFCQ0RFRkdISUpLTE1OT1BRUlNUVVZXWFlaW1xdXl9gYWJjZGVmZ2hpamtsbW5vcHFyc3R1dnd4eXp7fH1+f4CBgoOEhYaHiImKi4yNjo+QkZKTlJWWl5iZmpucnZ6foKGio6SlpqeoqaqrrK2ur7CxsrO0tba3uLm6u7y9vr/AwcLDxMXGx8jJysvMzc7P0NHS09TV1tfY2drb3N3e3+Dh4uPk5ebn6Onq6+zt7u/w8fLz9PX29/j5+vv8/f7/AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8gISIjJCUmJygpKissLS4vMDEyMzQ1Njc4OTo7PD0+P0BBQkNERUZHSElKS0xNTk9QUVJTVFVWV1hZWltcXV5fYGFiY2RlZmdoaWprbG1ub3BxcnN0dXZ3eHl6e3x9fn+AgYKDhIWGh4iJiouMjY6PkJGSk5SVlpeYmZqbnJ2en6ChoqOkpaanqKmqq6ytrq+wsbKztLW2t7i5uru8vb6/wMHCw8TFxsfIycrLzM3Oz9DR0tPU1dbX2Nna29zd3t/g4eLj5OXm5+jp6uvs7e7v8PHy8/T19vf4+fr7/P3+/wABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4fICEiIyQlJicoKSorLC0uLzAxMjM0NTY3ODk6Ozw9Pj9AQUJDREVGR0hJSktMTU5PUFFSU1RVVldYWVpbXF1eX2BhYmNkZWZnaGlqa2xtbm9wcXJzdHV2d3h5ent8fX5/gIGCg4SFhoeIiYqLjI2Oj5CRkpOUlZaXmJmam5ydnp+goaKjpKWmp6ipqqusra6vsLGys7S1tre4ubq7vL2+v8DBwsPExcbHyMnKy8zNzs/Q0dLT1NXW19jZ2tvc3d7f4OHi4+Tl5ufo6err7O3u7/Dx8vP09fb3+Pn6+/z9/v8AAQIDBAUGBwgJCgsMDQ4PEBESExQVFhcYGRobHB0eHyAhIiMkJSYnKCkqKywtLi8wMTIzNDU2Nzg5Ojs8PT4/QEFCQ0RFRkdISUpLTE1OT1BRUlNUVVZXWFlaW1xdXl9gYWJjZGVmZ2hpamtsbW5vcHFyc3R1dnd4eXp7fH1+f4CBgoOEhYaHiImKi4yNjo+QkZKTlJWWl5iZmpucnZ6foKGio6SlpqeoqaqrrK2ur7CxsrO0tba3uLm6u7y9vr/AwcLDxMXGx8jJysvMzc7P0NHS09TV1tfY2drb3N3e3+Dh4uPk5ebn6Onq6+zt7u/w8fLz9PX29/j5+vv8/f7/AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8gISIjJCUmJygpKissLS4vMDEyMzQ1Njc4OTo7PD0+P0BBQkNERUZHSElKS0xNTk9QUVJTVFVWV1hZWltcXV5fYGFiY2RlZmdoaWprbG1ub3BxcnN0dXZ3eHl6e3x9fn+AgYKDhIWGh4iJiouMjY6PkJGSk5SVlpeYmZqbnJ2en6ChoqOkpaanqKmqq6ytrq+wsbKztLW2t7i5uru8vb6/wMHCw8TFxsfIycrLzM3Oz9DR0tPU1dbX2Nna29zd3t/g4eLj5OXm5+jp6uvs7e7v8PHy8/T19vf4+fr7/P3+/wABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4fICEiIyQlJicoKSorLC0uLzAxMjM0NTY3ODk6Ozw9Pj9AQUJDREVGR0hJSktMTU5PUFFSU1RVVldYWVpbXF1eX2BhYmNkZWZnaGlqa2xtbm9wcXJzdHV2d3h5ent8fX5/gIGCg4SFhoeIiYqLjI2Oj5CRkpOUlZaXmJmam5ydnp+goaKjpKWmp6ipqqusra6vsLGys7S1tre4ubq7vL2+v8DBwsPExcbHyMnKy8zNzs/Q0dLT1NXW19jZ2tvc3d7f4OHi4+Tl5ufo6err7O3u7/Dx8vP09fb3+Pn6+/z9/v8AAQIDBAUGBwgJCgsMDQ4PEBESExQVFhcYGRobHB0eHyAhIiMkJSYnKCkqKywtLi8wMTIzNDU2Nzg5Ojs8PT4/QEFCQ0RFRkdISUpLTE1OT1BRUlNUVVZXWFlaW1xdXl9gYWJjZGVmZ2hpamtsbW5vcHFyc3R1dnd4eXp7fH1+f4CBgoOEhYaHiImKi4yNjo+QkZKTlJWWl5iZmpucnZ6foKGio6SlpqeoqaqrrK2ur7CxsrO0tba3uLm6u7y9vr/AwcLDxMXGx8jJysvMzc7P0NHS09TV1tfY2drb3N3e3+Dh4uPk5ebn6Onq6+zt7u/w8fLz9PX29/j5+vv8/f7/AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8gISIjJCUmJygpKissLS4vMDEyMzQ1Njc4OTo7PD0+P0BBQkNERUZHSElKS0xNTk9QUVJTVFVWV1hZWltcXV5fYGFiY2RlZmdoaWprbG1ub3BxcnN0dXZ3eHl6e3x9fn+AgYKDhIWGh4iJiouMjY6PkJGSk5SVlpeYmZqbnJ2en6ChoqOkpaanqKmqq6ytrq+wsbKztLW2t7i5uru8vb6/wMHCw8TFxsfIycrLzM3Oz9DR0tPU1dbX2Nna29zd3t/g4eLj5OXm5+jp6uvs7e7v8PHy8/T19vf4+fr7/P3+/wABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4fICEiIyQlJicoKSorLC0uLzAxMjM0NTY3ODk6Ozw9Pj9AQUJDREVGR0hJSktMTU5PUFFSU1RVVldYWVpbXF1eX2BhYmNkZWZnaGlqa2xtbm9wcXJzdHV2d3h5ent8fX5/gIGCg4SFhoeIiYqLjI2Oj5CRkpOUlZaXmJmam5ydnp+goaKjpKWmp6ipqqusra6vsLGys7S1tre4ubq7vL2+v8DBwsPExcbHyMnKy8zNzs/Q0dLT1NXW19jZ2tvc3d7f4OHi4+Tl5ufo6err7O3u7/Dx8vP09fb3+Pn6+/z9/v8AAQIDBAUGBwgJCgsMDQ4PEBESExQVFhcYGRobHB0eHyAhIiMkJSYnKCkqKywtLi8wMTIzNDU2Nzg5Ojs8PT4/QEFCQ0RFRkdISUpLTE1OT1BRUlNUVVZXWFlaW1xdXl9gYWJjZGVmZ2hpamtsbW5vcHFyc3R1dnd4eXp7fH1+f4CBgoOEhYaHiImKi4yNjo+QkZKTlJWWl5iZmpucnZ6foKGio6SlpqeoqaqrrK2ur7CxsrO0tba3uLm6u7y9vr/AwcLDxMXGx8jJysvMzc7P0NHS09TV1tfY2drb3N3e3+Dh4uPk5ebn6Onq6+zt7u/w8fLz9PX29/j5+vv8/f7/AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8gISIjJCUmJygpKissLS4vMDEyMzQ1Njc4OTo7PD0+P0BBQkNERUZHSElKS0xNTk9QUVJTVFVWV1hZWltcXV5fYGFiY2RlZmdoaWprbG1ub3BxcnN0dXZ3eHl6e3x9fn+AgYKDhIWGh4iJiouMjY6PkJGSk5SVlpeYmZqbnJ2en6ChoqOkpaanqKmqq6ytrq+wsbKztLW2t7i5uru8vb6/wMHCw8TFxsfIycrLzM3Oz9DR0tPU1dbX2Nna29zd3t/g4eLj5OXm5+jp6uvs7e7v8PHy8/T19vf4+fr7/P3+/wABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4fICEiIyQlJicoKSorLC0uLzAxMjM0NTY3ODk6Ozw9Pj9AQUJDREVGR0hJSktMTU5PUFFSU1RVVldYWVpbXF1eX2BhYmNkZWZnaGlqa2xtbm9wcXJzdHV2d3h5ent8fX5/gIGCg4SFhoeIiYqLjI2Oj5CRkpOUlZaXmJmam5ydnp+goaKjpKWmp6ipqqusra6vsLGys7S1tre4ubq7vL2+v8DBwsPExcbHyMnKy8zNzs/Q0dLT1NXW19jZ2tvc3d7f4OHi4+Tl5ufo6err7O3u7/Dx8vP09fb3+Pn6+/z9/v8AAQIDBAUGBwgJCgsMDQ4PEBESExQVFhcYGRobHB0eHyAhIiMkJSYnKCkqKywtLi8wMTIzNDU2Nzg5Ojs8PT4/QEFCQ0RFRkdISUpLTE1OT1BRUlNUVVZXWFlaW1xdXl9gYWJjZGVmZ2hpamtsbW5vcHFyc3R1dnd4eXp7fH1+f4CBgoOEhYaHiImKi4yNjo+QkZKTlJWWl5iZmpucnZ6foKGio6SlpqeoqaqrrK2ur7CxsrO0tba3uLm6u7y9vr/AwcLDxMXGx8jJysvMzc7P0NHS09TV1tfY2drb3N3e3+Dh4uPk5ebn6Onq6+zt7u/w8fLz9PX29/j5+vv8/f7/AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8gISIjJCUmJygpKissLS4vMDEyMzQ1Njc4OTo7PD0+P0BBQkNERUZHSElKS0xNTk9QUVJTVFVWV1hZWltcXV5fYGFiY2RlZmdoaWprbG1ub3BxcnN0dXZ3eHl6e3x9fn+AgYKDhIWGh4iJiouMjY6PkJGSk5SVlpeYmZqbnJ2en6ChoqOkpaanqKmqq6ytrq+wsbKztLW2t7i5uru8vb6/wMHCw8TFxsfIycrLzM3Oz9DR0tPU1dbX2Nna29zd3t/g4eLj5OXm5+jp6uvs7e7v8PHy8/T19vf4+fr7/P3+/wABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4fICEiIyQlJicoKSorLC0uLzAxMjM0NTY3ODk6Ozw9Pj9AQUJDREVGR0hJSktMTU5PUFFSU1RVVldYWVpbXF1eX2BhYmNkZWZnaGlqa2xtbm9wcXJzdHV2d3h5ent8fX5/gIGCg4SFhoeIiYqLjI2Oj5CRkpOUlZaXmJmam5ydnp+goaKjpKWmp6ipqqusra6vsLGys7S1tre4ubq7vL2+v8DBwsPExcbHyMnKy8zNzs/Q0dLT1NXW19jZ2tvc3d7f4OHi4+Tl5ufo6err7O3u7/Dx8vP09fb3+Pn6+/z9/v8AAQIDBAUGBwgJCgsMDQ4PEBESExQVFhcYGRobHB0eHyAhIiMkJSYnKCkqKywtLi8wMTIzNDU2Nzg5Ojs8PT4/QEFCQ0RFRkdISUpLTE1OT1BRUlNUVVZXWFlaW1xdXl9gYWJjZGVmZ2hpamtsbW5vcHFyc3R1dnd4eXp7fH1+f4CBgoOEhYaHiImKi4yNjo+QkZKTlJWWl5iZmpucnZ6foKGio6SlpqeoqaqrrK2ur7CxsrO0tba3uLm6u7y9vr/AwcLDxMXGx8jJysvMzc7P0NHS09TV1tfY2drb3N3e3+Dh4uPk5ebn6Onq6+zt7u/w8fLz9PX29/j5+vv8/f7/AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8gISIjJCUmJygpKissLS4vMDEyMzQ1Njc4OTo7PD0+P0BBQkNERUZHSElKS0xNTk9QUVJTVFVWV1hZWltcXV5fYGFiY2RlZmdoaWprbG1ub3BxcnN0dXZ3eHl6e3x9fn+AgYKDhIWGh4iJiouMjY6PkJGSk5SVlpeYmZqbnJ2en6ChoqOkpaanqKmqq6ytrq+wsbKztLW2t7i5uru8vb6/wMHCw8TFxsfIycrLzM3Oz9DR0tPU1dbX2Nna29zd3t/g4eLj5OXm5+jp6uvs7e7v8PHy8/T19vf4+fr7/P3+/wABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4fICEiIyQlJicoKSorLC0uLzAxMjM0NTY3ODk6Ozw9Pj9AQUJDREVGR0hJSktMTU5PUFFSU1RVVldYWVpbXF1eX2BhYmNkZWZnaGlqa2xtbm9wcXJzdHV2d3h5ent8fX5/gIGCg4SFhoeIiYqLjI2Oj5CRkpOUlZaXmJmam5ydnp+goaKjpKWmp6ipqqusra6vsLGys7S1tre4ubq7vL2+v8DBwsPExcbHyMnKy8zNzs/Q0dLT1NXW19jZ2tvc3d7f4OHi4+Tl5ufo6err7O3u7/Dx8vP09fb3+Pn6+/z9/v8AAQIDBAUGBwgJCgsMDQ4PEBESExQVFhcYGRobHB0eHyAhIiMkJSYnKCkqKywtLi8wMTIzNDU2Nzg5Ojs8PT4/QEFCQ0RFRkdISUpLTE1OT1BRUlNUVVZXWFlaW1xdXl9gYWJjZGVmZ2hpamtsbW5vcHFyc3R1dnd4eXp7fH1+f4CBgoOEhYaHiImKi4yNjo+QkZKTlJWWl5iZmpucnZ6foKGio6SlpqeoqaqrrK2ur7CxsrO0tba3uLm6u7y9vr/AwcLDxMXGx8jJysvMzc7P0NHS09TV1tfY2drb3N3e3+Dh4uPk5ebn6Onq6+zt7u/w8fLz9PX29/j5+vv8/f7/AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8gISIjJCUmJygpKissLS4vMDEyMzQ1Njc4OTo7PD0+P0BBQkNERUZHSElKS0xNTk9QUVJTVFVWV1hZWltcXV5fYGFiY2RlZmdoaWprbG1ub3BxcnN0dXZ3eHl6e3x9fn+AgYKDhIWGh4iJiouMjY6PkJGSk5SVlpeYmZqbnJ2en6ChoqOkpaanqKmqq6ytrq+wsbKztLW2t7i5uru8vb6/wMHCw8TFxsfIycrLzM3Oz9DR0tPU1dbX2Nna29zd3t/g4eLj5OXm5+jp6uvs7e7v8PHy8/T19vf4+fr7/P3+/wABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4fICEiIyQlJicoKSorLC0uLzAxMjM0NTY3ODk6Ozw9Pj9AQUJDREVGR0hJSktMTU5PUFFSU1RVVldYWVpbXF1eX2BhYmNkZWZnaGlqa2xtbm9wcXJzdHV2d3h5ent8fX5/gIGCg4SFhoeIiYqLjI2Oj5CRkpOUlZaXmJmam5ydnp+goaKjpKWmp6ipqqusra6vsLGys7S1tre4ubq7vL2+v8DBwsPExcbHyMnKy8zNzs/Q0dLT1NXW19jZ2tvc3d7f4OHi4+Tl5ufo6err7O3u7/Dx8vP09fb3+Pn6+/z9/v8AAQIDBAUGBwgJCgsMDQ4PEBESExQVFhcYGRobHB0eHyAhIiMkJSYnKCkqKywtLi8wMTIzNDU2Nzg5Ojs8PT4/QEFCQ0RFRkdISUpLTE1OT1BRUlNUVVZXWFlaW1xdXl9gYWJjZGVmZ2hpamtsbW5vcHFyc3R1dnd4eXp7fH1+f4CBgoOEhYaHiImKi4yNjo+QkZKTlJWWl5iZmpucnZ6foKGio6SlpqeoqaqrrK2ur7CxsrO0tba3uLm6u7y9vr/AwcLDxMXGx8jJysvMzc7P0NHS09TV1tfY2drb3N3e3+Dh4uPk5ebn6Onq6+zt7u/w8fLz9PX29/j5+vv8/f7/AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8gISIjJCUmJygpKissLS4vMDEyMzQ1Njc4OTo7PD0+P0BBQkNERUZHSElKS0xNTk9QUVJTVFVWV1hZWltcXV5fYGFiY2RlZmdoaWprbG1ub3BxcnN0dXZ3eHl6e3x9fn+AgYKDhIWGh4iJiouMjY6PkJGSk5SVlpeYmZqbnJ2en6ChoqOkpaanqKmqq6ytrq+wsbKztLW2t7i5uru8vb6/wMHCw8TFxsfIycrLzM3Oz9DR0tPU1dbX2Nna29zd3t/g4eLj5OXm5+jp6uvs7e7v8PHy8/T19vf4+fr7/P3+/wABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4fICEiIyQlJicoKSorLC0uLzAxMjM0NTY3ODk6Ozw9Pj9AQUJDREVGR0hJSktMTU5PUFFSU1RVVldYWVpbXF1eX2BhYmNkZWZnaGlqa2xtbm9wcXJzdHV2d3h5ent8fX5/gIGCg4SFhoeIiYqLjI2Oj5CRkpOUlZaXmJmam5ydnp+goaKjpKWmp6ipqqusra6vsLGys7S1tre4ubq7vL2+v8DBwsPExcbHyMnKy8zNzs/Q0dLT1NXW19jZ2tvc3d7f4OHi4+Tl5ufo6err7O3u7/Dx8vP09fb3+Pn6+/z9/v8AAQIDBAUGBwgJCgsMDQ4PEBESExQVFhcYGRobHB0eHyAhIiMkJSYnKCkqKywtLi8wMTIzNDU2Nzg5Ojs8PT4/QEFCQ0RFRkdISUpLTE1OT1BRUlNUVVZXWFlaW1xdXl9gYWJjZGVmZ2hpamtsbW5vcHFyc3R1dnd4eXp7fH1+f4CBgoOEhYaHiImKi4yNjo+QkZKTlJWWl5iZmpucnZ6foKGio6SlpqeoqaqrrK2ur7CxsrO0tba3uLm6u7y9vr/AwcLDxMXGx8jJysvMzc7P0NHS09TV1tfY2drb3N3e3+Dh4uPk5ebn6Onq6+zt7u/w8fLz9PX29/j5+vv8/f7/AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8gISIjJCUmJygpKissLS4vMDEyMzQ1Njc4OTo7PD0+P0BBQkNERUZHSElKS0xNTk9QUVJTVFVWV1hZWltcXV5fYGFiY2RlZmdoaWprbG1ub3BxcnN0dXZ3eHl6e3x9fn+AgYKDhIWGh4iJiouMjY6PkJGSk5SVlpeYmZqbnJ2en6ChoqOkpaanqKmqq6ytrq+wsbKztLW2t7i5uru8vb6/wMHCw8TFxsfIycrLzM3Oz9DR0tPU1dbX2Nna29zd3t/g4eLj5OXm5+jp6uvs7e7v8PHy8/T19vf4+fr7/P3+/w=="');
INSERT INTO perdure.catalog VALUES ('default', 'postgres', 'agent', '{"name":"agent","screens_input":false,"handoffs":[],"worker_middleware":[],"has_guards":false,"tools":["lookup"],"sub_agents":[],"unbatched":[]}');
INSERT INTO perdure.conversations VALUES ('default/saved-session', '01a2d740-dfd1-7686-9f34-7d6c3e1945d2', '01a2d740-dfd1-7686-9f34-7d6c3e1945d2', 1, 1, 9, 'b2d891e5c74930346191', NULL, NULL, 34, 1798907683.029926, NULL, 5840, 0, NULL, NULL, '{}', '{}', NULL);
INSERT INTO perdure.drafts VALUES ('default/saved-session', 3, '8150fe07b77b831edb9b', 1798907679.932491);
INSERT INTO perdure.drafts VALUES ('default/saved-session', 7, 'cc6fc439799b610f230f', 1798907681.300196);
INSERT INTO perdure.drafts VALUES ('default/saved-session', 13, '9aaacbbac65cd6ef5b06', 1798907681.668718);
INSERT INTO perdure.drafts VALUES ('default/saved-session', 28, 'a9e7a89daac348a66308', 1798907682.391624);
INSERT INTO perdure.drafts VALUES ('default/saved-session', 30, 'b2d891e5c74930346191', 1798907683.001049);
INSERT INTO perdure.endings VALUES ('default/saved-session', '01a2d740-dd28-7af0-8ee8-0a471c9274ca', 28, '{"run":"01a2d740-dd28-7af0-8ee8-0a471c9274ca","status":{"cost":0.0,"state":"failed","agent":"agent","step":1,"usage":{"input_token_count":0,"output_token_count":0,"total_token_count":0},"pending_approvals":[],"queued":0,"error":{"kind":"auth","message":"openai:scripted answered 401: The scripted provider failed this request."}}}');
INSERT INTO perdure.inputs VALUES ('default/saved-session', 'first-turn', '01a2d740-d2f1-76cf-94e5-93fcf2f0e5fc', 1);
INSERT INTO perdure.inputs VALUES ('default/saved-session', 'bd703c6b-73e7-490c-b38c-97cc51778067', '01a2d740-dd28-7af0-8ee8-0a471c9274ca', 6);
INSERT INTO perdure.inputs VALUES ('default/saved-session', 'ce156f53-8a7d-41a9-a83d-f1511fb805f8', '01a2d740-dfd1-7686-9f34-7d6c3e1945d2', 7);
INSERT INTO perdure.messages VALUES ('default/saved-session', '0aa0779d8a3877ff22bc', NULL, 1, '01a2d740-d2f1-76cf-94e5-93fcf2f0e5fc', 1, '{"role":"user","contents":[{"type":"text","text":"Where is this?"}],"message_id":"0aa0779d8a3877ff22bc","input_id":"first-turn","created_at":"2027-01-02T16:34:39.910505Z"}');
INSERT INTO perdure.messages VALUES ('default/saved-session', '2b6d0fb43142ef7a79fb', '0aa0779d8a3877ff22bc', 2, '01a2d740-d2f1-76cf-94e5-93fcf2f0e5fc', 1, '{"role":"user","contents":[{"type":"data","uri":\000f39b10bf32feda398d939a151daf9bf4576f3236e6bef4cfd324849724d0f940\000,"media_type":"application/pdf","name":"a.pdf"}],"message_id":"2b6d0fb43142ef7a79fb","input_id":"first-turn","created_at":"2027-01-02T16:34:39.910685Z"}');
INSERT INTO perdure.messages VALUES ('default/saved-session', 'cc6fc439799b610f230f', '2b6d0fb43142ef7a79fb', 3, '01a2d740-d2f1-76cf-94e5-93fcf2f0e5fc', 1, '{"role":"assistant","contents":[{"type":"function_call","additional_properties":{"openai":{"item":{"id":"fc_a046f719cd784beab78e90ca","status":"completed","type":"function_call"}}},"call_id":"call_2d4a05522c084b8dbbd29f0f","name":"lookup","arguments":"{}"}],"message_id":"cc6fc439799b610f230f","author_name":"agent","created_at":"2027-01-02T16:34:41.332282Z","additional_properties":{"openai":{"origin":"responses-4d6c8bb6"}}}');
INSERT INTO perdure.messages VALUES ('default/saved-session', '76291c8784cb4683ecd2', 'cc6fc439799b610f230f', 4, '01a2d740-d2f1-76cf-94e5-93fcf2f0e5fc', 2, '{"role":"tool","contents":[{"type":"function_result","call_id":"call_2d4a05522c084b8dbbd29f0f","result":"Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. "}],"message_id":"cc6fc439799b610f230f-0","created_at":"2027-01-02T16:34:41.512213Z"}');
INSERT INTO perdure.messages VALUES ('default/saved-session', '9aaacbbac65cd6ef5b06', '76291c8784cb4683ecd2', 5, '01a2d740-d2f1-76cf-94e5-93fcf2f0e5fc', 2, '{"role":"assistant","contents":[{"type":"text_reasoning","additional_properties":{"openai":{"item":{"id":"rs_14d270cccd744635ace7517d","type":"reasoning","summary":[{"type":"summary_text","text":"Let me see"}]}}},"text":"Let me see","id":"rs_14d270cccd744635ace7517d","protected_data":"encrypted-9c480d6cae634c46bf22a8bd"},{"type":"text","additional_properties":{"openai":{"item":{"id":"msg_28f46e3b844a45ae833df9b1","type":"message","role":"assistant","status":"completed"}}},"text":"It''s on its way; na\303\257ve \360\237\231\202","id":"msg_28f46e3b844a45ae833df9b1"}],"message_id":"9aaacbbac65cd6ef5b06","author_name":"agent","created_at":"2027-01-02T16:34:41.768952Z","additional_properties":{"openai":{"origin":"responses-4d6c8bb6"}}}');
INSERT INTO perdure.messages VALUES ('default/saved-session', 'c4117e89cf5c91b8e755', '9aaacbbac65cd6ef5b06', 6, '01a2d740-dd28-7af0-8ee8-0a471c9274ca', 1, '{"role":"user","contents":[{"type":"text","text":"This fails"}],"message_id":"c4117e89cf5c91b8e755","input_id":"bd703c6b-73e7-490c-b38c-97cc51778067","created_at":"2027-01-02T16:34:42.387412Z"}');
INSERT INTO perdure.messages VALUES ('default/saved-session', 'd65109594aecd56b4f62', 'c4117e89cf5c91b8e755', 7, '01a2d740-dfd1-7686-9f34-7d6c3e1945d2', 1, '{"role":"user","contents":[{"type":"text","text":"Bye"}],"message_id":"d65109594aecd56b4f62","input_id":"ce156f53-8a7d-41a9-a83d-f1511fb805f8","created_at":"2027-01-02T16:34:42.994345Z"}');
INSERT INTO perdure.messages VALUES ('default/saved-session', 'b2d891e5c74930346191', 'd65109594aecd56b4f62', 8, '01a2d740-dfd1-7686-9f34-7d6c3e1945d2', 1, '{"role":"assistant","contents":[{"type":"text","additional_properties":{"openai":{"item":{"id":"msg_600602eb38374230b2fb2666","type":"message","role":"assistant","status":"completed"}}},"text":"Goodbye.","id":"msg_600602eb38374230b2fb2666"}],"message_id":"b2d891e5c74930346191","author_name":"agent","created_at":"2027-01-02T16:34:43.019524Z","additional_properties":{"openai":{"origin":"responses-4d6c8bb6"}}}');
INSERT INTO perdure.model_calls VALUES ('default/saved-session', '01a2d740-d2f1-76cf-94e5-93fcf2f0e5fc', '8150fe07b77b831edb9b', 1, 'agent', NULL, 1798907679.9155216, 'openai:scripted', false, 0.18394077800257946, 'network', 1531, 2, 1533, 0, 0, 0, '{"estimated_calls": 1}', NULL, '{"head":"2b6d0fb43142ef7a79fb","settings":"e7955e391561095f33602c11714e5601f6e8fb6ce13eb730ecacbd6f356706c7","kept":0,"pieces":[[0,2]]}', 0);
INSERT INTO perdure.model_calls VALUES ('default/saved-session', '01a2d740-d2f1-76cf-94e5-93fcf2f0e5fc', 'cc6fc439799b610f230f', 1, 'agent', NULL, 1798907681.287627, 'openai:scripted', false, 0.052426887003093725, 'answered', 5567, 2, 5569, 0, 0, 0, NULL, NULL, '{"head":"2b6d0fb43142ef7a79fb","settings":"e7955e391561095f33602c11714e5601f6e8fb6ce13eb730ecacbd6f356706c7","kept":0,"pieces":[[0,2]]}', 0);
INSERT INTO perdure.model_calls VALUES ('default/saved-session', '01a2d740-d2f1-76cf-94e5-93fcf2f0e5fc', '9aaacbbac65cd6ef5b06', 2, 'agent', NULL, 1798907681.6545246, 'openai:scripted', false, 0.14193177000197466, 'answered', 5732, 9, 5741, 0, 0, 0, NULL, NULL, '{"head":"76291c8784cb4683ecd2","settings":"e7955e391561095f33602c11714e5601f6e8fb6ce13eb730ecacbd6f356706c7","kept":0,"pieces":[[0,4]]}', 0);
INSERT INTO perdure.model_calls VALUES ('default/saved-session', '01a2d740-dd28-7af0-8ee8-0a471c9274ca', 'a9e7a89daac348a66308', 1, 'agent', NULL, 1798907682.3878865, 'openai:scripted', false, 0.07576605400026892, 'auth', 0, 0, 0, 0, 0, 0, NULL, 0, '{"head":"c4117e89cf5c91b8e755","settings":"e7955e391561095f33602c11714e5601f6e8fb6ce13eb730ecacbd6f356706c7","kept":0,"pieces":[[0,6]]}', 0);
INSERT INTO perdure.model_calls VALUES ('default/saved-session', '01a2d740-dfd1-7686-9f34-7d6c3e1945d2', 'b2d891e5c74930346191', 1, 'agent', NULL, 1798907682.9950876, 'openai:scripted', false, 0.03467624699987937, 'answered', 5838, 2, 5840, 0, 0, 0, NULL, NULL, '{"head":"d65109594aecd56b4f62","settings":"e7955e391561095f33602c11714e5601f6e8fb6ce13eb730ecacbd6f356706c7","kept":0,"pieces":[[0,7]]}', 0);
INSERT INTO perdure.namespaces VALUES ('default', '01a2d740-7bae-71f8-8285-77c11356ffce', 'temporal');
INSERT INTO perdure.request_parts VALUES ('default/saved-session', 'e7955e391561095f33602c11714e5601f6e8fb6ce13eb730ecacbd6f356706c7', '{"instructions": null, "tools": [{"function": {"name": "lookup", "description": "", "parameters": {"additionalProperties": false, "properties": {"order": {"default": 7, "type": "integer"}}, "type": "object"}, "namespace": null, "defer_loading": false, "allowed_callers": [], "output_schema": null, "provider_tool": null}}], "options": {"retry": {"backoff": {"initial": 0.01}}}, "output_schema": null}');
INSERT INTO perdure.runs VALUES ('default/saved-session', '01a2d740-d2f1-76cf-94e5-93fcf2f0e5fc', NULL, 1, 1798907679.840914, '{"agent":"agent","session":true}', NULL, NULL, NULL, NULL);
INSERT INTO perdure.runs VALUES ('default/saved-session', '01a2d740-dd28-7af0-8ee8-0a471c9274ca', '9aaacbbac65cd6ef5b06', 27, 1798907682.302498, '{"agent":"agent","session":true}', '01a2d740-d2f1-76cf-94e5-93fcf2f0e5fc', NULL, NULL, NULL);
INSERT INTO perdure.runs VALUES ('default/saved-session', '01a2d740-dfd1-7686-9f34-7d6c3e1945d2', 'c4117e89cf5c91b8e755', 29, 1798907682.907687, '{"agent":"agent","session":true}', '01a2d740-dd28-7af0-8ee8-0a471c9274ca', NULL, NULL, NULL);
INSERT INTO perdure.steps VALUES ('default/saved-session', 'cc6fc439799b610f230f-0', '01a2d740-d2f1-76cf-94e5-93fcf2f0e5fc', 1798907681.466613, 1, '{"role":"tool","contents":[{"type":"function_result","call_id":"call_2d4a05522c084b8dbbd29f0f","result":"Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. "}],"message_id":"cc6fc439799b610f230f-0","created_at":"2027-01-02T16:34:41.512213Z"}', 12, 1798907689.50312, false, NULL);
INSERT INTO perdure.steps VALUES ('default/saved-session', 'turn-3', '01a2d740-d2f1-76cf-94e5-93fcf2f0e5fc', 1798907681.605605, 1, '{"head":"9aaacbbac65cd6ef5b06","store":"4f63a3160fc4","usage":{"input_token_count":5732,"output_token_count":9,"total_token_count":5741,"unpriced_calls":1},"cost":0.0,"finish_reason":"stop","text":"It''s on its way; na\303\257ve \360\237\231\202","result":{"text":"It''s on its way; na\303\257ve \360\237\231\202","answer":"It''s on its way; na\303\257ve \360\237\231\202","messages":[{"role":"assistant","contents":[{"type":"function_call","additional_properties":{"openai":{"item":{"id":"fc_a046f719cd784beab78e90ca","status":"completed","type":"function_call"}}},"call_id":"call_2d4a05522c084b8dbbd29f0f","name":"lookup","arguments":"{}"}],"message_id":"cc6fc439799b610f230f","author_name":"agent","created_at":"2027-01-02T16:34:41.332282Z","additional_properties":{"openai":{"origin":"responses-4d6c8bb6"}}},{"role":"tool","contents":[{"type":"function_result","call_id":"call_2d4a05522c084b8dbbd29f0f","result":"Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. "}],"message_id":"cc6fc439799b610f230f-0","created_at":"2027-01-02T16:34:41.512213Z"},{"role":"assistant","contents":[{"type":"text_reasoning","additional_properties":{"openai":{"item":{"id":"rs_14d270cccd744635ace7517d","type":"reasoning","summary":[{"type":"summary_text","text":"Let me see"}]}}},"text":"Let me see","id":"rs_14d270cccd744635ace7517d","protected_data":"encrypted-9c480d6cae634c46bf22a8bd"},{"type":"text","additional_properties":{"openai":{"item":{"id":"msg_28f46e3b844a45ae833df9b1","type":"message","role":"assistant","status":"completed"}}},"text":"It''s on its way; na\303\257ve \360\237\231\202","id":"msg_28f46e3b844a45ae833df9b1"}],"message_id":"9aaacbbac65cd6ef5b06","author_name":"agent","created_at":"2027-01-02T16:34:41.768952Z","additional_properties":{"openai":{"origin":"responses-4d6c8bb6"}}}],"usage":{"input_token_count":12830,"output_token_count":13,"total_token_count":12843,"estimated_calls":1},"finish_reason":"stop","head":"9aaacbbac65cd6ef5b06","response_id":"01a2d740-d2f1-76cf-94e5-93fcf2f0e5fc"}}', 13, 1798907689.638067, false, NULL);
INSERT INTO perdure.steps VALUES ('default/saved-session', 'turn-2', '01a2d740-dd28-7af0-8ee8-0a471c9274ca', 1798907682.503005, 1, '{"head":"c4117e89cf5c91b8e755","store":"4f63a3160fc4","agent":"agent"}', 28, 1798907690.548982, false, NULL);
INSERT INTO perdure.steps VALUES ('default/saved-session', 'turn-1', '01a2d740-dfd1-7686-9f34-7d6c3e1945d2', 1798907682.87004, 1, '{"head":"b2d891e5c74930346191","store":"4f63a3160fc4","policy":{"limits":{},"searchable":true,"keeps_start_attributes":true},"usage":{"input_token_count":5838,"output_token_count":2,"total_token_count":5840,"unpriced_calls":1},"cost":0.0,"finish_reason":"stop","text":"Goodbye.","question":"Bye","said":[{"role":"user","text":"Where is this?"},{"role":"user","text":"[a.pdf]"},{"role":"assistant","text":"It''s on its way; na\303\257ve \360\237\231\202"},{"role":"user","text":"This fails"},{"role":"user","text":"Bye"}],"result":{"text":"Goodbye.","answer":"Goodbye.","messages":[{"role":"assistant","contents":[{"type":"text","additional_properties":{"openai":{"item":{"id":"msg_600602eb38374230b2fb2666","type":"message","role":"assistant","status":"completed"}}},"text":"Goodbye.","id":"msg_600602eb38374230b2fb2666"}],"message_id":"b2d891e5c74930346191","author_name":"agent","created_at":"2027-01-02T16:34:43.019524Z","additional_properties":{"openai":{"origin":"responses-4d6c8bb6"}}}],"usage":{"input_token_count":5838,"output_token_count":2,"total_token_count":5840},"finish_reason":"stop","head":"b2d891e5c74930346191","response_id":"01a2d740-dfd1-7686-9f34-7d6c3e1945d2"},"agent":"agent"}', 30, 1798907690.920528, false, NULL);
INSERT INTO perdure.store VALUES ('4f63a3160fc4', 5);
INSERT INTO perdure.updates VALUES ('default/saved-session', 1, '01a2d740-d2f1-76cf-94e5-93fcf2f0e5fc', false, '{"contents":[],"merge_mode":"append","event":{"type":"start","message":""}}');
INSERT INTO perdure.updates VALUES ('default/saved-session', 2, '01a2d740-d2f1-76cf-94e5-93fcf2f0e5fc', false, '{"message_id":"0aa0779d8a3877ff22bc","role":"user","contents":[{"type":"text","text":"Where is this?"}],"merge_mode":"append","input_id":"first-turn","created_at":"2027-01-02T16:34:39.910505Z"}');
INSERT INTO perdure.updates VALUES ('default/saved-session', 3, '01a2d740-d2f1-76cf-94e5-93fcf2f0e5fc', false, '{"message_id":"2b6d0fb43142ef7a79fb","role":"user","contents":[{"type":"data","uri":\000f39b10bf32feda398d939a151daf9bf4576f3236e6bef4cfd324849724d0f940\000,"media_type":"application/pdf","name":"a.pdf"}],"merge_mode":"append","input_id":"first-turn","created_at":"2027-01-02T16:34:39.910685Z"}');
INSERT INTO perdure.updates VALUES ('default/saved-session', 4, '01a2d740-d2f1-76cf-94e5-93fcf2f0e5fc', true, '{"message_id":"8150fe07b77b831edb9b","role":"assistant","contents":[{"type":"text","text":"Half ","id":"msg_c5878106007043d58ab153bf"}],"merge_mode":"append","author_name":"agent"}');
INSERT INTO perdure.updates VALUES ('default/saved-session', 5, '01a2d740-d2f1-76cf-94e5-93fcf2f0e5fc', true, '{"message_id":"8150fe07b77b831edb9b","role":"assistant","contents":[{"type":"text","text":"an","id":"msg_c5878106007043d58ab153bf"}],"merge_mode":"append"}');
INSERT INTO perdure.updates VALUES ('default/saved-session', 6, '01a2d740-d2f1-76cf-94e5-93fcf2f0e5fc', false, '{"message_id":"8150fe07b77b831edb9b","role":"assistant","contents":[],"merge_mode":"replace"}');
INSERT INTO perdure.updates VALUES ('default/saved-session', 7, '01a2d740-d2f1-76cf-94e5-93fcf2f0e5fc', false, '{"contents":[],"merge_mode":"append","created_at":"2027-01-02T16:34:40.078468Z","event":{"type":"retry","message":"openai:scripted: the connection broke (ClientPayloadError: Response payload is not completed: <TransferEncodingError: 400, message=''Not enough data to satisfy transfer length header.''>)","kind":"network","attempt":1,"delay":0.010201414939176968}}');
INSERT INTO perdure.updates VALUES ('default/saved-session', 8, '01a2d740-d2f1-76cf-94e5-93fcf2f0e5fc', true, '{"message_id":"cc6fc439799b610f230f","role":"assistant","contents":[{"type":"function_call","call_id":"call_2d4a05522c084b8dbbd29f0f","name":"lookup","arguments":""}],"merge_mode":"append","author_name":"agent"}');
INSERT INTO perdure.updates VALUES ('default/saved-session', 9, '01a2d740-d2f1-76cf-94e5-93fcf2f0e5fc', true, '{"message_id":"cc6fc439799b610f230f","role":"assistant","contents":[{"type":"function_call","call_id":"call_2d4a05522c084b8dbbd29f0f","name":"","arguments":"{}"}],"merge_mode":"append"}');
INSERT INTO perdure.updates VALUES ('default/saved-session', 10, '01a2d740-d2f1-76cf-94e5-93fcf2f0e5fc', true, '{"message_id":"cc6fc439799b610f230f","role":"assistant","contents":[{"type":"function_call","additional_properties":{"openai":{"item":{"id":"fc_a046f719cd784beab78e90ca","status":"completed","type":"function_call"}}},"call_id":"call_2d4a05522c084b8dbbd29f0f","name":"lookup","arguments":""}],"merge_mode":"append"}');
INSERT INTO perdure.updates VALUES ('default/saved-session', 11, '01a2d740-d2f1-76cf-94e5-93fcf2f0e5fc', true, '{"message_id":"cc6fc439799b610f230f","role":"assistant","contents":[],"merge_mode":"append","additional_properties":{"openai":{"origin":"responses-4d6c8bb6"}}}');
INSERT INTO perdure.updates VALUES ('default/saved-session', 12, '01a2d740-d2f1-76cf-94e5-93fcf2f0e5fc', false, '{"message_id":"cc6fc439799b610f230f","role":"assistant","contents":[{"type":"usage","merge_mode":"replace","usage_details":{"input_token_count":7098,"output_token_count":4,"total_token_count":7102,"estimated_calls":1}}],"merge_mode":"append","author_name":"agent","created_at":"2027-01-02T16:34:41.332282Z","finish_reason":"tool_calls"}');
INSERT INTO perdure.updates VALUES ('default/saved-session', 13, '01a2d740-d2f1-76cf-94e5-93fcf2f0e5fc', false, '{"message_id":"cc6fc439799b610f230f-0","role":"tool","contents":[{"type":"function_result","call_id":"call_2d4a05522c084b8dbbd29f0f","result":"Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. "}],"merge_mode":"append","created_at":"2027-01-02T16:34:41.512213Z"}');
INSERT INTO perdure.updates VALUES ('default/saved-session', 14, '01a2d740-d2f1-76cf-94e5-93fcf2f0e5fc', true, '{"message_id":"9aaacbbac65cd6ef5b06","role":"assistant","contents":[{"type":"text_reasoning","text":"Let ","id":"rs_14d270cccd744635ace7517d"}],"merge_mode":"append","author_name":"agent"}');
INSERT INTO perdure.updates VALUES ('default/saved-session', 15, '01a2d740-d2f1-76cf-94e5-93fcf2f0e5fc', true, '{"message_id":"9aaacbbac65cd6ef5b06","role":"assistant","contents":[{"type":"text_reasoning","text":"me ","id":"rs_14d270cccd744635ace7517d"}],"merge_mode":"append"}');
INSERT INTO perdure.updates VALUES ('default/saved-session', 16, '01a2d740-d2f1-76cf-94e5-93fcf2f0e5fc', true, '{"message_id":"9aaacbbac65cd6ef5b06","role":"assistant","contents":[{"type":"text_reasoning","text":"see","id":"rs_14d270cccd744635ace7517d"}],"merge_mode":"append"}');
INSERT INTO perdure.updates VALUES ('default/saved-session', 17, '01a2d740-d2f1-76cf-94e5-93fcf2f0e5fc', true, '{"message_id":"9aaacbbac65cd6ef5b06","role":"assistant","contents":[{"type":"text_reasoning","additional_properties":{"openai":{"item":{"id":"rs_14d270cccd744635ace7517d","type":"reasoning","summary":[{"type":"summary_text","text":"Let me see"}]}}},"text":"","id":"rs_14d270cccd744635ace7517d","protected_data":"encrypted-9c480d6cae634c46bf22a8bd"}],"merge_mode":"append"}');
INSERT INTO perdure.updates VALUES ('default/saved-session', 18, '01a2d740-d2f1-76cf-94e5-93fcf2f0e5fc', true, '{"message_id":"9aaacbbac65cd6ef5b06","role":"assistant","contents":[{"type":"text","text":"It''s ","id":"msg_28f46e3b844a45ae833df9b1"}],"merge_mode":"append"}');
INSERT INTO perdure.updates VALUES ('default/saved-session', 19, '01a2d740-d2f1-76cf-94e5-93fcf2f0e5fc', true, '{"message_id":"9aaacbbac65cd6ef5b06","role":"assistant","contents":[{"type":"text","text":"on ","id":"msg_28f46e3b844a45ae833df9b1"}],"merge_mode":"append"}');
INSERT INTO perdure.updates VALUES ('default/saved-session', 20, '01a2d740-d2f1-76cf-94e5-93fcf2f0e5fc', true, '{"message_id":"9aaacbbac65cd6ef5b06","role":"assistant","contents":[{"type":"text","text":"its ","id":"msg_28f46e3b844a45ae833df9b1"}],"merge_mode":"append"}');
INSERT INTO perdure.updates VALUES ('default/saved-session', 21, '01a2d740-d2f1-76cf-94e5-93fcf2f0e5fc', true, '{"message_id":"9aaacbbac65cd6ef5b06","role":"assistant","contents":[{"type":"text","text":"way; ","id":"msg_28f46e3b844a45ae833df9b1"}],"merge_mode":"append"}');
INSERT INTO perdure.updates VALUES ('default/saved-session', 22, '01a2d740-d2f1-76cf-94e5-93fcf2f0e5fc', true, '{"message_id":"9aaacbbac65cd6ef5b06","role":"assistant","contents":[{"type":"text","text":"na\303\257ve ","id":"msg_28f46e3b844a45ae833df9b1"}],"merge_mode":"append"}');
INSERT INTO perdure.updates VALUES ('default/saved-session', 23, '01a2d740-d2f1-76cf-94e5-93fcf2f0e5fc', true, '{"message_id":"9aaacbbac65cd6ef5b06","role":"assistant","contents":[{"type":"text","text":"\360\237\231\202","id":"msg_28f46e3b844a45ae833df9b1"}],"merge_mode":"append"}');
INSERT INTO perdure.updates VALUES ('default/saved-session', 24, '01a2d740-d2f1-76cf-94e5-93fcf2f0e5fc', true, '{"message_id":"9aaacbbac65cd6ef5b06","role":"assistant","contents":[{"type":"text","additional_properties":{"openai":{"item":{"id":"msg_28f46e3b844a45ae833df9b1","type":"message","role":"assistant","status":"completed"}}},"text":"","id":"msg_28f46e3b844a45ae833df9b1"}],"merge_mode":"append"}');
INSERT INTO perdure.updates VALUES ('default/saved-session', 25, '01a2d740-d2f1-76cf-94e5-93fcf2f0e5fc', true, '{"message_id":"9aaacbbac65cd6ef5b06","role":"assistant","contents":[],"merge_mode":"append","additional_properties":{"openai":{"origin":"responses-4d6c8bb6"}}}');
INSERT INTO perdure.updates VALUES ('default/saved-session', 26, '01a2d740-d2f1-76cf-94e5-93fcf2f0e5fc', false, '{"message_id":"9aaacbbac65cd6ef5b06","role":"assistant","contents":[{"type":"usage","merge_mode":"replace","usage_details":{"input_token_count":12830,"output_token_count":13,"total_token_count":12843,"estimated_calls":1}}],"merge_mode":"append","author_name":"agent","created_at":"2027-01-02T16:34:41.768952Z","finish_reason":"stop"}');
INSERT INTO perdure.updates VALUES ('default/saved-session', 29, '01a2d740-dfd1-7686-9f34-7d6c3e1945d2', false, '{"contents":[],"merge_mode":"append","event":{"type":"start","message":""}}');
INSERT INTO perdure.updates VALUES ('default/saved-session', 30, '01a2d740-dfd1-7686-9f34-7d6c3e1945d2', false, '{"message_id":"d65109594aecd56b4f62","role":"user","contents":[{"type":"text","text":"Bye"}],"merge_mode":"append","input_id":"ce156f53-8a7d-41a9-a83d-f1511fb805f8","created_at":"2027-01-02T16:34:42.994345Z"}');
INSERT INTO perdure.updates VALUES ('default/saved-session', 27, '01a2d740-dd28-7af0-8ee8-0a471c9274ca', false, '{"contents":[],"merge_mode":"append","event":{"type":"start","message":""}}');
INSERT INTO perdure.updates VALUES ('default/saved-session', 28, '01a2d740-dd28-7af0-8ee8-0a471c9274ca', false, '{"message_id":"c4117e89cf5c91b8e755","role":"user","contents":[{"type":"text","text":"This fails"}],"merge_mode":"append","input_id":"bd703c6b-73e7-490c-b38c-97cc51778067","created_at":"2027-01-02T16:34:42.387412Z"}');
INSERT INTO perdure.updates VALUES ('default/saved-session', 31, '01a2d740-dfd1-7686-9f34-7d6c3e1945d2', true, '{"message_id":"b2d891e5c74930346191","role":"assistant","contents":[{"type":"text","text":"Goodbye.","id":"msg_600602eb38374230b2fb2666"}],"merge_mode":"append","author_name":"agent"}');
INSERT INTO perdure.updates VALUES ('default/saved-session', 32, '01a2d740-dfd1-7686-9f34-7d6c3e1945d2', true, '{"message_id":"b2d891e5c74930346191","role":"assistant","contents":[{"type":"text","additional_properties":{"openai":{"item":{"id":"msg_600602eb38374230b2fb2666","type":"message","role":"assistant","status":"completed"}}},"text":"","id":"msg_600602eb38374230b2fb2666"}],"merge_mode":"append"}');
INSERT INTO perdure.updates VALUES ('default/saved-session', 33, '01a2d740-dfd1-7686-9f34-7d6c3e1945d2', true, '{"message_id":"b2d891e5c74930346191","role":"assistant","contents":[],"merge_mode":"append","additional_properties":{"openai":{"origin":"responses-4d6c8bb6"}}}');
INSERT INTO perdure.updates VALUES ('default/saved-session', 34, '01a2d740-dfd1-7686-9f34-7d6c3e1945d2', false, '{"message_id":"b2d891e5c74930346191","role":"assistant","contents":[{"type":"usage","merge_mode":"replace","usage_details":{"input_token_count":5838,"output_token_count":2,"total_token_count":5840}}],"merge_mode":"append","author_name":"agent","created_at":"2027-01-02T16:34:43.019524Z","finish_reason":"stop"}');
ALTER TABLE ONLY perdure.batch_bodies
    ADD CONSTRAINT batch_bodies_pkey PRIMARY KEY (id);
ALTER TABLE ONLY perdure.batch_requests
    ADD CONSTRAINT batch_requests_pkey PRIMARY KEY (id);
ALTER TABLE ONLY perdure.batches
    ADD CONSTRAINT batches_pkey PRIMARY KEY (tag);
ALTER TABLE ONLY perdure.blob_uses
    ADD CONSTRAINT blob_uses_pkey PRIMARY KEY (conversation, hash);
ALTER TABLE ONLY perdure.blobs
    ADD CONSTRAINT blobs_pkey PRIMARY KEY (hash);
ALTER TABLE ONLY perdure.borrowed_blobs
    ADD CONSTRAINT borrowed_blobs_pkey PRIMARY KEY (conversation, hash);
ALTER TABLE ONLY perdure.budget_alerts
    ADD CONSTRAINT budget_alerts_pkey PRIMARY KEY (id);
ALTER TABLE ONLY perdure.budget_labels
    ADD CONSTRAINT budget_labels_pkey PRIMARY KEY (prefix, name, value, budget);
ALTER TABLE ONLY perdure.budgets
    ADD CONSTRAINT budgets_pkey PRIMARY KEY (id);
ALTER TABLE ONLY perdure.budgets
    ADD CONSTRAINT budgets_prefix_labels_per_key UNIQUE (prefix, labels, per);
ALTER TABLE ONLY perdure.call_ids
    ADD CONSTRAINT call_ids_pkey PRIMARY KEY (conversation, id);
ALTER TABLE ONLY perdure.catalog
    ADD CONSTRAINT catalog_pkey PRIMARY KEY (namespace, task_queue, agent);
ALTER TABLE ONLY perdure.checkpoints
    ADD CONSTRAINT checkpoints_pkey PRIMARY KEY (conversation);
ALTER TABLE ONLY perdure.conversations
    ADD CONSTRAINT conversations_pkey PRIMARY KEY (id);
ALTER TABLE ONLY perdure.drafts
    ADD CONSTRAINT drafts_pkey PRIMARY KEY (conversation, after_offset);
ALTER TABLE ONLY perdure.encoded_queues
    ADD CONSTRAINT encoded_queues_pkey PRIMARY KEY (namespace, task_queue);
ALTER TABLE ONLY perdure.endings
    ADD CONSTRAINT endings_pkey PRIMARY KEY (conversation, run);
ALTER TABLE ONLY perdure.erased_runs
    ADD CONSTRAINT erased_runs_pkey PRIMARY KEY (run);
ALTER TABLE ONLY perdure.forks
    ADD CONSTRAINT forks_pkey PRIMARY KEY (conversation, source);
ALTER TABLE ONLY perdure.handovers
    ADD CONSTRAINT handovers_pkey PRIMARY KEY (conversation, message, call_id);
ALTER TABLE ONLY perdure.inputs
    ADD CONSTRAINT inputs_pkey PRIMARY KEY (conversation, id);
ALTER TABLE ONLY perdure.job_files
    ADD CONSTRAINT job_files_pkey PRIMARY KEY (conversation, "position", hash);
ALTER TABLE ONLY perdure.job_inputs
    ADD CONSTRAINT job_inputs_pkey PRIMARY KEY (conversation, "position", upload);
ALTER TABLE ONLY perdure.job_items
    ADD CONSTRAINT job_items_pkey PRIMARY KEY (conversation, "position");
ALTER TABLE ONLY perdure.job_results
    ADD CONSTRAINT job_results_pkey PRIMARY KEY (conversation);
ALTER TABLE ONLY perdure.jobs
    ADD CONSTRAINT jobs_pkey PRIMARY KEY (conversation);
ALTER TABLE ONLY perdure.labels
    ADD CONSTRAINT labels_pkey PRIMARY KEY (conversation, name);
ALTER TABLE ONLY perdure.locks
    ADD CONSTRAINT locks_pkey PRIMARY KEY (name);
ALTER TABLE ONLY perdure.messages
    ADD CONSTRAINT messages_pkey PRIMARY KEY (conversation, id);
ALTER TABLE ONLY perdure.model_calls
    ADD CONSTRAINT model_calls_pkey PRIMARY KEY (conversation, run, id);
ALTER TABLE ONLY perdure.namespaces
    ADD CONSTRAINT namespaces_pkey PRIMARY KEY (name);
ALTER TABLE ONLY perdure.rate_limits
    ADD CONSTRAINT rate_limits_pkey PRIMARY KEY (model);
ALTER TABLE ONLY perdure.rate_waits
    ADD CONSTRAINT rate_waits_pkey PRIMARY KEY (conversation, model);
ALTER TABLE ONLY perdure.request_parts
    ADD CONSTRAINT request_parts_pkey PRIMARY KEY (conversation, hash);
ALTER TABLE ONLY perdure.reservations
    ADD CONSTRAINT reservations_pkey PRIMARY KEY (conversation, run, call_id, budget);
ALTER TABLE ONLY perdure.runs
    ADD CONSTRAINT runs_pkey PRIMARY KEY (conversation, run);
ALTER TABLE ONLY perdure.spend_labels
    ADD CONSTRAINT spend_labels_pkey PRIMARY KEY (account, name);
ALTER TABLE ONLY perdure.steps
    ADD CONSTRAINT steps_pkey PRIMARY KEY (conversation, name);
ALTER TABLE ONLY perdure.updates
    ADD CONSTRAINT updates_pkey PRIMARY KEY (conversation, log_offset);
ALTER TABLE ONLY perdure.uploads
    ADD CONSTRAINT uploads_pkey PRIMARY KEY (conversation, id);
CREATE INDEX batch_bodies_by_conversation ON perdure.batch_bodies USING btree (conversation);
CREATE INDEX batch_requests_by_conversation ON perdure.batch_requests USING btree (conversation);
CREATE INDEX batch_requests_by_tag ON perdure.batch_requests USING btree (tag, id);
CREATE INDEX batch_requests_queued ON perdure.batch_requests USING btree (queue, pool, queued_at, id) WHERE ((tag IS NULL) AND (NOT is_done));
CREATE INDEX batch_requests_untold ON perdure.batch_requests USING btree (queue, pool, id) WHERE (is_open AND (NOT is_told));
CREATE INDEX blob_uses_by_hash ON perdure.blob_uses USING btree (hash);
CREATE INDEX conversations_by_owner ON perdure.conversations USING btree (owner) WHERE (owner IS NOT NULL);
CREATE INDEX forks_by_source ON perdure.forks USING btree (source);
CREATE UNIQUE INDEX job_inputs_by_key ON perdure.job_inputs USING btree (key_hash);
CREATE INDEX job_items_by_place ON perdure.job_items USING btree (conversation, place) WHERE (place IS NOT NULL);
CREATE INDEX job_items_by_run ON perdure.job_items USING btree (run_key) WHERE (run_key IS NOT NULL);
CREATE INDEX job_items_by_state ON perdure.job_items USING btree (conversation, state, "position");
CREATE INDEX labels_by_value ON perdure.labels USING btree (name, value, conversation);
CREATE INDEX messages_by_id ON perdure.messages USING btree (id);
CREATE INDEX reservations_by_budget ON perdure.reservations USING btree (budget, due);
CREATE INDEX spend_by_account ON perdure.spend USING btree (account);
CREATE INDEX spend_labels_by_value ON perdure.spend_labels USING btree (name, value, account);
