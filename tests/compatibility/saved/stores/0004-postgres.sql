SELECT pg_catalog.set_config('search_path', '', false);
CREATE SCHEMA perdure;
CREATE TABLE perdure.ambiguous_ids (
    until double precision NOT NULL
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
INSERT INTO perdure.catalog VALUES ('default', 'postgres', 'agent', '{"name":"agent","screens_input":false,"handoffs":[],"worker_middleware":[],"has_guards":false,"tools":["lookup"]}');
INSERT INTO perdure.conversations VALUES ('default/saved-session', '01a2d67e-55fc-7531-a0dd-30f9e63f97a5', '01a2d67e-55fc-7531-a0dd-30f9e63f97a5', 1, 1, 9, '0e5410d51c1add521453', NULL, NULL, 34, 1798894933.530905, NULL, 5840, 0, NULL, NULL, '{}', '{}', NULL);
INSERT INTO perdure.drafts VALUES ('default/saved-session', 3, '8bf8696258018f79901a', 1798894932.330321);
INSERT INTO perdure.drafts VALUES ('default/saved-session', 7, '358fe43fe52c587d0e62', 1798894933.36666);
INSERT INTO perdure.drafts VALUES ('default/saved-session', 13, '4c634ec24f1721b87a61', 1798894933.404069);
INSERT INTO perdure.drafts VALUES ('default/saved-session', 28, '06dd1397df3c58317736', 1798894933.455754);
INSERT INTO perdure.drafts VALUES ('default/saved-session', 30, '0e5410d51c1add521453', 1798894933.524102);
INSERT INTO perdure.endings VALUES ('default/saved-session', '01a2d67e-55b6-7d38-8b3e-bcbaf0711814', 28, '{"run":"01a2d67e-55b6-7d38-8b3e-bcbaf0711814","status":{"cost":0.0,"state":"failed","agent":"agent","step":1,"usage":{"input_token_count":0,"output_token_count":0,"total_token_count":0},"pending_approvals":[],"queued":0,"error":{"kind":"auth","message":"openai:scripted answered 401: The scripted provider failed this request."}}}');
INSERT INTO perdure.inputs VALUES ('default/saved-session', 'first-turn', '01a2d67e-5140-7b09-a75c-726fb48726ee', 1);
INSERT INTO perdure.inputs VALUES ('default/saved-session', '55ae18f5-015a-4d72-840b-cd948efe4924', '01a2d67e-55b6-7d38-8b3e-bcbaf0711814', 6);
INSERT INTO perdure.inputs VALUES ('default/saved-session', '0a0a4ea1-9167-427f-9442-c22ce4c7b791', '01a2d67e-55fc-7531-a0dd-30f9e63f97a5', 7);
INSERT INTO perdure.messages VALUES ('default/saved-session', '43a69c9955cbdec86ca6', NULL, 1, '01a2d67e-5140-7b09-a75c-726fb48726ee', 1, '{"role":"user","contents":[{"type":"text","text":"Where is this?"}],"message_id":"43a69c9955cbdec86ca6","input_id":"first-turn","created_at":"2027-01-02T13:02:12.326050Z"}');
INSERT INTO perdure.messages VALUES ('default/saved-session', '7ac974c9557171e25470', '43a69c9955cbdec86ca6', 2, '01a2d67e-5140-7b09-a75c-726fb48726ee', 1, '{"role":"user","contents":[{"type":"data","uri":\000f39b10bf32feda398d939a151daf9bf4576f3236e6bef4cfd324849724d0f940\000,"media_type":"application/pdf","name":"a.pdf"}],"message_id":"7ac974c9557171e25470","input_id":"first-turn","created_at":"2027-01-02T13:02:12.326178Z"}');
INSERT INTO perdure.messages VALUES ('default/saved-session', '358fe43fe52c587d0e62', '7ac974c9557171e25470', 3, '01a2d67e-5140-7b09-a75c-726fb48726ee', 1, '{"role":"assistant","contents":[{"type":"function_call","additional_properties":{"openai":{"item":{"id":"fc_9f7b083937f44b33ac87a7f9","status":"completed","type":"function_call"}}},"call_id":"call_d4f0e5f73fac4ef2ae5f718f","name":"lookup","arguments":"{}"}],"message_id":"358fe43fe52c587d0e62","author_name":"agent","created_at":"2027-01-02T13:02:13.372375Z","additional_properties":{"openai":{"origin":"responses-204c6cc5"}}}');
INSERT INTO perdure.messages VALUES ('default/saved-session', '0c317da46e0ac6a2b9fa', '358fe43fe52c587d0e62', 4, '01a2d67e-5140-7b09-a75c-726fb48726ee', 2, '{"role":"tool","contents":[{"type":"function_result","call_id":"call_d4f0e5f73fac4ef2ae5f718f","result":"Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. "}],"message_id":"358fe43fe52c587d0e62-0","created_at":"2027-01-02T13:02:13.388776Z"}');
INSERT INTO perdure.messages VALUES ('default/saved-session', '4c634ec24f1721b87a61', '0c317da46e0ac6a2b9fa', 5, '01a2d67e-5140-7b09-a75c-726fb48726ee', 2, '{"role":"assistant","contents":[{"type":"text_reasoning","additional_properties":{"openai":{"item":{"id":"rs_bccd584cf1f745c0a96b7420","type":"reasoning","summary":[{"type":"summary_text","text":"Let me see"}]}}},"text":"Let me see","id":"rs_bccd584cf1f745c0a96b7420","protected_data":"encrypted-c1a3ac0c939640cebe41f7b6"},{"type":"text","additional_properties":{"openai":{"item":{"id":"msg_5a8cd37013b143d48e162bc4","type":"message","role":"assistant","status":"completed"}}},"text":"It''s on its way; na\303\257ve \360\237\231\202","id":"msg_5a8cd37013b143d48e162bc4"}],"message_id":"4c634ec24f1721b87a61","author_name":"agent","created_at":"2027-01-02T13:02:13.410060Z","additional_properties":{"openai":{"origin":"responses-204c6cc5"}}}');
INSERT INTO perdure.messages VALUES ('default/saved-session', '28edf52ad3b167f0056a', '4c634ec24f1721b87a61', 6, '01a2d67e-55b6-7d38-8b3e-bcbaf0711814', 1, '{"role":"user","contents":[{"type":"text","text":"This fails"}],"message_id":"28edf52ad3b167f0056a","input_id":"55ae18f5-015a-4d72-840b-cd948efe4924","created_at":"2027-01-02T13:02:13.454823Z"}');
INSERT INTO perdure.messages VALUES ('default/saved-session', '4a6c041bdb4eb04cd130', '28edf52ad3b167f0056a', 7, '01a2d67e-55fc-7531-a0dd-30f9e63f97a5', 1, '{"role":"user","contents":[{"type":"text","text":"Bye"}],"message_id":"4a6c041bdb4eb04cd130","input_id":"0a0a4ea1-9167-427f-9442-c22ce4c7b791","created_at":"2027-01-02T13:02:13.523085Z"}');
INSERT INTO perdure.messages VALUES ('default/saved-session', '0e5410d51c1add521453', '4a6c041bdb4eb04cd130', 8, '01a2d67e-55fc-7531-a0dd-30f9e63f97a5', 1, '{"role":"assistant","contents":[{"type":"text","additional_properties":{"openai":{"item":{"id":"msg_0d9409e5ca11497ea6c2ff21","type":"message","role":"assistant","status":"completed"}}},"text":"Goodbye.","id":"msg_0d9409e5ca11497ea6c2ff21"}],"message_id":"0e5410d51c1add521453","author_name":"agent","created_at":"2027-01-02T13:02:13.529172Z","additional_properties":{"openai":{"origin":"responses-204c6cc5"}}}');
INSERT INTO perdure.model_calls VALUES ('default/saved-session', '01a2d67e-5140-7b09-a75c-726fb48726ee', '8bf8696258018f79901a', 1, 'agent', NULL, 1798894932.326884, 'openai:scripted', false, 0.01841649799825973, 'network', 1531, 2, 1533, 0, 0, 0, '{"estimated_calls": 1}', NULL, '{"head":"7ac974c9557171e25470","settings":"e7955e391561095f33602c11714e5601f6e8fb6ce13eb730ecacbd6f356706c7","kept":0,"pieces":[[0,2]]}', 0);
INSERT INTO perdure.model_calls VALUES ('default/saved-session', '01a2d67e-5140-7b09-a75c-726fb48726ee', '358fe43fe52c587d0e62', 1, 'agent', NULL, 1798894933.366228, 'openai:scripted', false, 0.007541672999650473, 'answered', 5567, 2, 5569, 0, 0, 0, NULL, NULL, '{"head":"7ac974c9557171e25470","settings":"e7955e391561095f33602c11714e5601f6e8fb6ce13eb730ecacbd6f356706c7","kept":0,"pieces":[[0,2]]}', 0);
INSERT INTO perdure.model_calls VALUES ('default/saved-session', '01a2d67e-5140-7b09-a75c-726fb48726ee', '4c634ec24f1721b87a61', 2, 'agent', NULL, 1798894933.4036157, 'openai:scripted', false, 0.00790764900011709, 'answered', 5732, 9, 5741, 0, 0, 0, NULL, NULL, '{"head":"0c317da46e0ac6a2b9fa","settings":"e7955e391561095f33602c11714e5601f6e8fb6ce13eb730ecacbd6f356706c7","kept":0,"pieces":[[0,4]]}', 0);
INSERT INTO perdure.model_calls VALUES ('default/saved-session', '01a2d67e-55b6-7d38-8b3e-bcbaf0711814', '06dd1397df3c58317736', 1, 'agent', NULL, 1798894933.4552207, 'openai:scripted', false, 0.008405229997151764, 'auth', 0, 0, 0, 0, 0, 0, NULL, 0, '{"head":"28edf52ad3b167f0056a","settings":"e7955e391561095f33602c11714e5601f6e8fb6ce13eb730ecacbd6f356706c7","kept":0,"pieces":[[0,6]]}', 0);
INSERT INTO perdure.model_calls VALUES ('default/saved-session', '01a2d67e-55fc-7531-a0dd-30f9e63f97a5', '0e5410d51c1add521453', 1, 'agent', NULL, 1798894933.5234516, 'openai:scripted', false, 0.007200493997515878, 'answered', 5838, 2, 5840, 0, 0, 0, NULL, NULL, '{"head":"4a6c041bdb4eb04cd130","settings":"e7955e391561095f33602c11714e5601f6e8fb6ce13eb730ecacbd6f356706c7","kept":0,"pieces":[[0,7]]}', 0);
INSERT INTO perdure.namespaces VALUES ('default', '01a2d67e-4373-7ae0-ba0a-a63d1486622b', 'temporal');
INSERT INTO perdure.request_parts VALUES ('default/saved-session', 'e7955e391561095f33602c11714e5601f6e8fb6ce13eb730ecacbd6f356706c7', '{"instructions": null, "tools": [{"function": {"name": "lookup", "description": "", "parameters": {"additionalProperties": false, "properties": {"order": {"default": 7, "type": "integer"}}, "type": "object"}, "namespace": null, "defer_loading": false, "allowed_callers": [], "output_schema": null, "provider_tool": null}}], "options": {"retry": {"backoff": {"initial": 0.01}}}, "output_schema": null}');
INSERT INTO perdure.runs VALUES ('default/saved-session', '01a2d67e-5140-7b09-a75c-726fb48726ee', NULL, 1, 1798894932.318244, '{"agent":"agent","session":true}', NULL, NULL, NULL, NULL);
INSERT INTO perdure.runs VALUES ('default/saved-session', '01a2d67e-55b6-7d38-8b3e-bcbaf0711814', '4c634ec24f1721b87a61', 27, 1798894933.447838, '{"agent":"agent","session":true}', '01a2d67e-5140-7b09-a75c-726fb48726ee', NULL, NULL, NULL);
INSERT INTO perdure.runs VALUES ('default/saved-session', '01a2d67e-55fc-7531-a0dd-30f9e63f97a5', '28edf52ad3b167f0056a', 29, 1798894933.51613, '{"agent":"agent","session":true}', '01a2d67e-55b6-7d38-8b3e-bcbaf0711814', NULL, NULL, NULL);
INSERT INTO perdure.steps VALUES ('default/saved-session', '358fe43fe52c587d0e62-0', '01a2d67e-5140-7b09-a75c-726fb48726ee', 1798894933.384377, 1, '{"role":"tool","contents":[{"type":"function_result","call_id":"call_d4f0e5f73fac4ef2ae5f718f","result":"Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. "}],"message_id":"358fe43fe52c587d0e62-0","created_at":"2027-01-02T13:02:13.388776Z"}', 12, 1798894941.387052, false, NULL);
INSERT INTO perdure.steps VALUES ('default/saved-session', 'turn-3', '01a2d67e-5140-7b09-a75c-726fb48726ee', 1798894933.398763, 1, '{"head":"4c634ec24f1721b87a61","store":"5ef6f2c0cd9f","usage":{"input_token_count":5732,"output_token_count":9,"total_token_count":5741,"unpriced_calls":1},"cost":0.0,"finish_reason":"stop","text":"It''s on its way; na\303\257ve \360\237\231\202","result":{"text":"It''s on its way; na\303\257ve \360\237\231\202","answer":"It''s on its way; na\303\257ve \360\237\231\202","messages":[{"role":"assistant","contents":[{"type":"function_call","additional_properties":{"openai":{"item":{"id":"fc_9f7b083937f44b33ac87a7f9","status":"completed","type":"function_call"}}},"call_id":"call_d4f0e5f73fac4ef2ae5f718f","name":"lookup","arguments":"{}"}],"message_id":"358fe43fe52c587d0e62","author_name":"agent","created_at":"2027-01-02T13:02:13.372375Z","additional_properties":{"openai":{"origin":"responses-204c6cc5"}}},{"role":"tool","contents":[{"type":"function_result","call_id":"call_d4f0e5f73fac4ef2ae5f718f","result":"Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. "}],"message_id":"358fe43fe52c587d0e62-0","created_at":"2027-01-02T13:02:13.388776Z"},{"role":"assistant","contents":[{"type":"text_reasoning","additional_properties":{"openai":{"item":{"id":"rs_bccd584cf1f745c0a96b7420","type":"reasoning","summary":[{"type":"summary_text","text":"Let me see"}]}}},"text":"Let me see","id":"rs_bccd584cf1f745c0a96b7420","protected_data":"encrypted-c1a3ac0c939640cebe41f7b6"},{"type":"text","additional_properties":{"openai":{"item":{"id":"msg_5a8cd37013b143d48e162bc4","type":"message","role":"assistant","status":"completed"}}},"text":"It''s on its way; na\303\257ve \360\237\231\202","id":"msg_5a8cd37013b143d48e162bc4"}],"message_id":"4c634ec24f1721b87a61","author_name":"agent","created_at":"2027-01-02T13:02:13.410060Z","additional_properties":{"openai":{"origin":"responses-204c6cc5"}}}],"usage":{"input_token_count":12830,"output_token_count":13,"total_token_count":12843,"estimated_calls":1},"finish_reason":"stop","head":"4c634ec24f1721b87a61","response_id":"01a2d67e-5140-7b09-a75c-726fb48726ee"}}', 13, 1798894941.401533, false, NULL);
INSERT INTO perdure.steps VALUES ('default/saved-session', 'turn-2', '01a2d67e-55b6-7d38-8b3e-bcbaf0711814', 1798894933.474875, 1, '{"head":"28edf52ad3b167f0056a","store":"5ef6f2c0cd9f","agent":"agent"}', 28, 1798894941.478423, false, NULL);
INSERT INTO perdure.steps VALUES ('default/saved-session', 'turn-1', '01a2d67e-55fc-7531-a0dd-30f9e63f97a5', 1798894933.511603, 1, '{"head":"0e5410d51c1add521453","store":"5ef6f2c0cd9f","policy":{"limits":{},"searchable":true,"keeps_start_attributes":true},"usage":{"input_token_count":5838,"output_token_count":2,"total_token_count":5840,"unpriced_calls":1},"cost":0.0,"finish_reason":"stop","text":"Goodbye.","question":"Bye","said":[{"role":"user","text":"Where is this?"},{"role":"user","text":"[a.pdf]"},{"role":"assistant","text":"It''s on its way; na\303\257ve \360\237\231\202"},{"role":"user","text":"This fails"},{"role":"user","text":"Bye"}],"result":{"text":"Goodbye.","answer":"Goodbye.","messages":[{"role":"assistant","contents":[{"type":"text","additional_properties":{"openai":{"item":{"id":"msg_0d9409e5ca11497ea6c2ff21","type":"message","role":"assistant","status":"completed"}}},"text":"Goodbye.","id":"msg_0d9409e5ca11497ea6c2ff21"}],"message_id":"0e5410d51c1add521453","author_name":"agent","created_at":"2027-01-02T13:02:13.529172Z","additional_properties":{"openai":{"origin":"responses-204c6cc5"}}}],"usage":{"input_token_count":5838,"output_token_count":2,"total_token_count":5840},"finish_reason":"stop","head":"0e5410d51c1add521453","response_id":"01a2d67e-55fc-7531-a0dd-30f9e63f97a5"},"agent":"agent"}', 30, 1798894941.517109, false, NULL);
INSERT INTO perdure.store VALUES ('5ef6f2c0cd9f', 4);
INSERT INTO perdure.updates VALUES ('default/saved-session', 1, '01a2d67e-5140-7b09-a75c-726fb48726ee', false, '{"contents":[],"merge_mode":"append","event":{"type":"start","message":""}}');
INSERT INTO perdure.updates VALUES ('default/saved-session', 2, '01a2d67e-5140-7b09-a75c-726fb48726ee', false, '{"message_id":"43a69c9955cbdec86ca6","role":"user","contents":[{"type":"text","text":"Where is this?"}],"merge_mode":"append","input_id":"first-turn","created_at":"2027-01-02T13:02:12.326050Z"}');
INSERT INTO perdure.updates VALUES ('default/saved-session', 3, '01a2d67e-5140-7b09-a75c-726fb48726ee', false, '{"message_id":"7ac974c9557171e25470","role":"user","contents":[{"type":"data","uri":\000f39b10bf32feda398d939a151daf9bf4576f3236e6bef4cfd324849724d0f940\000,"media_type":"application/pdf","name":"a.pdf"}],"merge_mode":"append","input_id":"first-turn","created_at":"2027-01-02T13:02:12.326178Z"}');
INSERT INTO perdure.updates VALUES ('default/saved-session', 4, '01a2d67e-5140-7b09-a75c-726fb48726ee', true, '{"message_id":"8bf8696258018f79901a","role":"assistant","contents":[{"type":"text","text":"Half ","id":"msg_80bc6a73b825481585c09dc2"}],"merge_mode":"append","author_name":"agent"}');
INSERT INTO perdure.updates VALUES ('default/saved-session', 5, '01a2d67e-5140-7b09-a75c-726fb48726ee', true, '{"message_id":"8bf8696258018f79901a","role":"assistant","contents":[{"type":"text","text":"an","id":"msg_80bc6a73b825481585c09dc2"}],"merge_mode":"append"}');
INSERT INTO perdure.updates VALUES ('default/saved-session', 6, '01a2d67e-5140-7b09-a75c-726fb48726ee', false, '{"message_id":"8bf8696258018f79901a","role":"assistant","contents":[],"merge_mode":"replace"}');
INSERT INTO perdure.updates VALUES ('default/saved-session', 7, '01a2d67e-5140-7b09-a75c-726fb48726ee', false, '{"contents":[],"merge_mode":"append","created_at":"2027-01-02T13:02:12.343603Z","event":{"type":"retry","message":"openai:scripted: the connection broke (ClientPayloadError: Response payload is not completed: <TransferEncodingError: 400, message=''Not enough data to satisfy transfer length header.''>)","kind":"network","attempt":1,"delay":0.009456491665305647}}');
INSERT INTO perdure.updates VALUES ('default/saved-session', 8, '01a2d67e-5140-7b09-a75c-726fb48726ee', true, '{"message_id":"358fe43fe52c587d0e62","role":"assistant","contents":[{"type":"function_call","call_id":"call_d4f0e5f73fac4ef2ae5f718f","name":"lookup","arguments":""}],"merge_mode":"append","author_name":"agent"}');
INSERT INTO perdure.updates VALUES ('default/saved-session', 9, '01a2d67e-5140-7b09-a75c-726fb48726ee', true, '{"message_id":"358fe43fe52c587d0e62","role":"assistant","contents":[{"type":"function_call","call_id":"call_d4f0e5f73fac4ef2ae5f718f","name":"","arguments":"{}"}],"merge_mode":"append"}');
INSERT INTO perdure.updates VALUES ('default/saved-session', 10, '01a2d67e-5140-7b09-a75c-726fb48726ee', true, '{"message_id":"358fe43fe52c587d0e62","role":"assistant","contents":[{"type":"function_call","additional_properties":{"openai":{"item":{"id":"fc_9f7b083937f44b33ac87a7f9","status":"completed","type":"function_call"}}},"call_id":"call_d4f0e5f73fac4ef2ae5f718f","name":"lookup","arguments":""}],"merge_mode":"append"}');
INSERT INTO perdure.updates VALUES ('default/saved-session', 11, '01a2d67e-5140-7b09-a75c-726fb48726ee', true, '{"message_id":"358fe43fe52c587d0e62","role":"assistant","contents":[],"merge_mode":"append","additional_properties":{"openai":{"origin":"responses-204c6cc5"}}}');
INSERT INTO perdure.updates VALUES ('default/saved-session', 12, '01a2d67e-5140-7b09-a75c-726fb48726ee', false, '{"message_id":"358fe43fe52c587d0e62","role":"assistant","contents":[{"type":"usage","merge_mode":"replace","usage_details":{"input_token_count":7098,"output_token_count":4,"total_token_count":7102,"estimated_calls":1}}],"merge_mode":"append","author_name":"agent","created_at":"2027-01-02T13:02:13.372375Z","finish_reason":"tool_calls"}');
INSERT INTO perdure.updates VALUES ('default/saved-session', 13, '01a2d67e-5140-7b09-a75c-726fb48726ee', false, '{"message_id":"358fe43fe52c587d0e62-0","role":"tool","contents":[{"type":"function_result","call_id":"call_d4f0e5f73fac4ef2ae5f718f","result":"Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. "}],"merge_mode":"append","created_at":"2027-01-02T13:02:13.388776Z"}');
INSERT INTO perdure.updates VALUES ('default/saved-session', 14, '01a2d67e-5140-7b09-a75c-726fb48726ee', true, '{"message_id":"4c634ec24f1721b87a61","role":"assistant","contents":[{"type":"text_reasoning","text":"Let ","id":"rs_bccd584cf1f745c0a96b7420"}],"merge_mode":"append","author_name":"agent"}');
INSERT INTO perdure.updates VALUES ('default/saved-session', 15, '01a2d67e-5140-7b09-a75c-726fb48726ee', true, '{"message_id":"4c634ec24f1721b87a61","role":"assistant","contents":[{"type":"text_reasoning","text":"me ","id":"rs_bccd584cf1f745c0a96b7420"}],"merge_mode":"append"}');
INSERT INTO perdure.updates VALUES ('default/saved-session', 16, '01a2d67e-5140-7b09-a75c-726fb48726ee', true, '{"message_id":"4c634ec24f1721b87a61","role":"assistant","contents":[{"type":"text_reasoning","text":"see","id":"rs_bccd584cf1f745c0a96b7420"}],"merge_mode":"append"}');
INSERT INTO perdure.updates VALUES ('default/saved-session', 17, '01a2d67e-5140-7b09-a75c-726fb48726ee', true, '{"message_id":"4c634ec24f1721b87a61","role":"assistant","contents":[{"type":"text_reasoning","additional_properties":{"openai":{"item":{"id":"rs_bccd584cf1f745c0a96b7420","type":"reasoning","summary":[{"type":"summary_text","text":"Let me see"}]}}},"text":"","id":"rs_bccd584cf1f745c0a96b7420","protected_data":"encrypted-c1a3ac0c939640cebe41f7b6"}],"merge_mode":"append"}');
INSERT INTO perdure.updates VALUES ('default/saved-session', 18, '01a2d67e-5140-7b09-a75c-726fb48726ee', true, '{"message_id":"4c634ec24f1721b87a61","role":"assistant","contents":[{"type":"text","text":"It''s ","id":"msg_5a8cd37013b143d48e162bc4"}],"merge_mode":"append"}');
INSERT INTO perdure.updates VALUES ('default/saved-session', 19, '01a2d67e-5140-7b09-a75c-726fb48726ee', true, '{"message_id":"4c634ec24f1721b87a61","role":"assistant","contents":[{"type":"text","text":"on ","id":"msg_5a8cd37013b143d48e162bc4"}],"merge_mode":"append"}');
INSERT INTO perdure.updates VALUES ('default/saved-session', 20, '01a2d67e-5140-7b09-a75c-726fb48726ee', true, '{"message_id":"4c634ec24f1721b87a61","role":"assistant","contents":[{"type":"text","text":"its ","id":"msg_5a8cd37013b143d48e162bc4"}],"merge_mode":"append"}');
INSERT INTO perdure.updates VALUES ('default/saved-session', 21, '01a2d67e-5140-7b09-a75c-726fb48726ee', true, '{"message_id":"4c634ec24f1721b87a61","role":"assistant","contents":[{"type":"text","text":"way; ","id":"msg_5a8cd37013b143d48e162bc4"}],"merge_mode":"append"}');
INSERT INTO perdure.updates VALUES ('default/saved-session', 22, '01a2d67e-5140-7b09-a75c-726fb48726ee', true, '{"message_id":"4c634ec24f1721b87a61","role":"assistant","contents":[{"type":"text","text":"na\303\257ve ","id":"msg_5a8cd37013b143d48e162bc4"}],"merge_mode":"append"}');
INSERT INTO perdure.updates VALUES ('default/saved-session', 23, '01a2d67e-5140-7b09-a75c-726fb48726ee', true, '{"message_id":"4c634ec24f1721b87a61","role":"assistant","contents":[{"type":"text","text":"\360\237\231\202","id":"msg_5a8cd37013b143d48e162bc4"}],"merge_mode":"append"}');
INSERT INTO perdure.updates VALUES ('default/saved-session', 24, '01a2d67e-5140-7b09-a75c-726fb48726ee', true, '{"message_id":"4c634ec24f1721b87a61","role":"assistant","contents":[{"type":"text","additional_properties":{"openai":{"item":{"id":"msg_5a8cd37013b143d48e162bc4","type":"message","role":"assistant","status":"completed"}}},"text":"","id":"msg_5a8cd37013b143d48e162bc4"}],"merge_mode":"append"}');
INSERT INTO perdure.updates VALUES ('default/saved-session', 25, '01a2d67e-5140-7b09-a75c-726fb48726ee', true, '{"message_id":"4c634ec24f1721b87a61","role":"assistant","contents":[],"merge_mode":"append","additional_properties":{"openai":{"origin":"responses-204c6cc5"}}}');
INSERT INTO perdure.updates VALUES ('default/saved-session', 26, '01a2d67e-5140-7b09-a75c-726fb48726ee', false, '{"message_id":"4c634ec24f1721b87a61","role":"assistant","contents":[{"type":"usage","merge_mode":"replace","usage_details":{"input_token_count":12830,"output_token_count":13,"total_token_count":12843,"estimated_calls":1}}],"merge_mode":"append","author_name":"agent","created_at":"2027-01-02T13:02:13.410060Z","finish_reason":"stop"}');
INSERT INTO perdure.updates VALUES ('default/saved-session', 27, '01a2d67e-55b6-7d38-8b3e-bcbaf0711814', false, '{"contents":[],"merge_mode":"append","event":{"type":"start","message":""}}');
INSERT INTO perdure.updates VALUES ('default/saved-session', 28, '01a2d67e-55b6-7d38-8b3e-bcbaf0711814', false, '{"message_id":"28edf52ad3b167f0056a","role":"user","contents":[{"type":"text","text":"This fails"}],"merge_mode":"append","input_id":"55ae18f5-015a-4d72-840b-cd948efe4924","created_at":"2027-01-02T13:02:13.454823Z"}');
INSERT INTO perdure.updates VALUES ('default/saved-session', 29, '01a2d67e-55fc-7531-a0dd-30f9e63f97a5', false, '{"contents":[],"merge_mode":"append","event":{"type":"start","message":""}}');
INSERT INTO perdure.updates VALUES ('default/saved-session', 30, '01a2d67e-55fc-7531-a0dd-30f9e63f97a5', false, '{"message_id":"4a6c041bdb4eb04cd130","role":"user","contents":[{"type":"text","text":"Bye"}],"merge_mode":"append","input_id":"0a0a4ea1-9167-427f-9442-c22ce4c7b791","created_at":"2027-01-02T13:02:13.523085Z"}');
INSERT INTO perdure.updates VALUES ('default/saved-session', 31, '01a2d67e-55fc-7531-a0dd-30f9e63f97a5', true, '{"message_id":"0e5410d51c1add521453","role":"assistant","contents":[{"type":"text","text":"Goodbye.","id":"msg_0d9409e5ca11497ea6c2ff21"}],"merge_mode":"append","author_name":"agent"}');
INSERT INTO perdure.updates VALUES ('default/saved-session', 32, '01a2d67e-55fc-7531-a0dd-30f9e63f97a5', true, '{"message_id":"0e5410d51c1add521453","role":"assistant","contents":[{"type":"text","additional_properties":{"openai":{"item":{"id":"msg_0d9409e5ca11497ea6c2ff21","type":"message","role":"assistant","status":"completed"}}},"text":"","id":"msg_0d9409e5ca11497ea6c2ff21"}],"merge_mode":"append"}');
INSERT INTO perdure.updates VALUES ('default/saved-session', 33, '01a2d67e-55fc-7531-a0dd-30f9e63f97a5', true, '{"message_id":"0e5410d51c1add521453","role":"assistant","contents":[],"merge_mode":"append","additional_properties":{"openai":{"origin":"responses-204c6cc5"}}}');
INSERT INTO perdure.updates VALUES ('default/saved-session', 34, '01a2d67e-55fc-7531-a0dd-30f9e63f97a5', false, '{"message_id":"0e5410d51c1add521453","role":"assistant","contents":[{"type":"usage","merge_mode":"replace","usage_details":{"input_token_count":5838,"output_token_count":2,"total_token_count":5840}}],"merge_mode":"append","author_name":"agent","created_at":"2027-01-02T13:02:13.529172Z","finish_reason":"stop"}');
ALTER TABLE ONLY perdure.blob_uses
    ADD CONSTRAINT blob_uses_pkey PRIMARY KEY (conversation, hash);
ALTER TABLE ONLY perdure.blobs
    ADD CONSTRAINT blobs_pkey PRIMARY KEY (hash);
ALTER TABLE ONLY perdure.borrowed_blobs
    ADD CONSTRAINT borrowed_blobs_pkey PRIMARY KEY (conversation, hash);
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
ALTER TABLE ONLY perdure.runs
    ADD CONSTRAINT runs_pkey PRIMARY KEY (conversation, run);
ALTER TABLE ONLY perdure.steps
    ADD CONSTRAINT steps_pkey PRIMARY KEY (conversation, name);
ALTER TABLE ONLY perdure.updates
    ADD CONSTRAINT updates_pkey PRIMARY KEY (conversation, log_offset);
ALTER TABLE ONLY perdure.uploads
    ADD CONSTRAINT uploads_pkey PRIMARY KEY (conversation, id);
CREATE INDEX blob_uses_by_hash ON perdure.blob_uses USING btree (hash);
CREATE INDEX conversations_by_owner ON perdure.conversations USING btree (owner) WHERE (owner IS NOT NULL);
CREATE INDEX forks_by_source ON perdure.forks USING btree (source);
CREATE INDEX labels_by_value ON perdure.labels USING btree (name, value, conversation);
CREATE INDEX messages_by_id ON perdure.messages USING btree (id);
