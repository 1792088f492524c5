BEGIN TRANSACTION;
CREATE TABLE ambiguous_ids (
    until DOUBLE PRECISION NOT NULL
);
CREATE TABLE batch_bodies (
    id TEXT PRIMARY KEY,
    conversation TEXT NOT NULL,
    body BYTEA NOT NULL
);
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
CREATE TABLE blob_uses (
    conversation TEXT NOT NULL,
    hash TEXT NOT NULL,
    PRIMARY KEY (conversation, hash)
);
INSERT INTO "blob_uses" VALUES('default/saved-session','f39b10bf32feda398d939a151daf9bf4576f3236e6bef4cfd324849724d0f940');
CREATE TABLE blobs (
    hash TEXT PRIMARY KEY,
    body BYTEA NOT NULL
);
INSERT INTO "blobs" VALUES('f39b10bf32feda398d939a151daf9bf4576f3236e6bef4cfd324849724d0f940',CAST('"data:application/pdf;base64,JVBERi0xLjcKAAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8gISIjJCUmJygpKissLS4vMDEyMzQ1Njc4OTo7PD0+P0BBQkNERUZHSElKS0xNTk9QUVJTVFVWV1hZWltcXV5fYGFiY2RlZmdoaWprbG1ub3BxcnN0dXZ3eHl6e3x9fn+AgYKDhIWGh4iJiouMjY6PkJGSk5SVlpeYmZqbnJ2en6ChoqOkpaanqKmqq6ytrq+wsbKztLW2t7i5uru8vb6/wMHCw8TFxsfIycrLzM3Oz9DR0tPU1dbX2Nna29zd3t/g4eLj5OXm5+jp6uvs7e7v8PHy8/T19vf4+fr7/P3+/wABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4fICEiIyQlJicoKSorLC0uLzAxMjM0NTY3ODk6Ozw9Pj9AQUJDREVGR0hJSktMTU5PUFFSU1RVVldYWVpbXF1eX2BhYmNkZWZnaGlqa2xtbm9wcXJzdHV2d3h5ent8fX5/gIGCg4SFhoeIiYqLjI2Oj5CRkpOUlZaXmJmam5ydnp+goaKjpKWmp6ipqqusra6vsLGys7S1tre4ubq7vL2+v8DBwsPExcbHyMnKy8zNzs/Q0dLT1NXW19jZ2tvc3d7f4OHi4+Tl5ufo6err7O3u7/Dx8vP09fb3+Pn6+/z9/v8AAQIDBAUGBwgJCgsMDQ4PEBESExQVFhcYGRobHB0eHyAhIiMkJSYnKCkqKywtLi8wMTIzNDU2Nzg5Ojs8PT4/QEFCQ0RFRkdISUpLTE1OT1BRUlNUVVZXWFlaW1xdXl9gYWJjZGVmZ2hpamtsbW5vcHFyc3R1dnd4eXp7fH1+f4CBgoOEhYaHiImKi4yNjo+QkZKTlJWWl5iZmpucnZ6foKGio6SlpqeoqaqrrK2ur7CxsrO0tba3uLm6u7y9vr/AwcLDxMXGx8jJysvMzc7P0NHS09TV1tfY2drb3N3e3+Dh4uPk5ebn6Onq6+zt7u/w8fLz9PX29/j5+vv8/f7/AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8gISIjJCUmJygpKissLS4vMDEyMzQ1Njc4OTo7PD0+P0BBQkNERUZHSElKS0xNTk9QUVJTVFVWV1hZWltcXV5fYGFiY2RlZmdoaWprbG1ub3BxcnN0dXZ3eHl6e3x9fn+AgYKDhIWGh4iJiouMjY6PkJGSk5SVlpeYmZqbnJ2en6ChoqOkpaanqKmqq6ytrq+wsbKztLW2t7i5uru8vb6/wMHCw8TFxsfIycrLzM3Oz9DR0tPU1dbX2Nna29zd3t/g4eLj5OXm5+jp6uvs7e7v8PHy8/T19vf4+fr7/P3+/wABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4fICEiIyQlJicoKSorLC0uLzAxMjM0NTY3ODk6Ozw9Pj9AQUJDREVGR0hJSktMTU5PUFFSU1RVVldYWVpbXF1eX2BhYmNkZWZnaGlqa2xtbm9wcXJzdHV2d3h5ent8fX5/gIGCg4SFhoeIiYqLjI2Oj5CRkpOUlZaXmJmam5ydnp+goaKjpKWmp6ipqqusra6vsLGys7S1tre4ubq7vL2+v8DBwsPExcbHyMnKy8zNzs/Q0dLT1NXW19jZ2tvc3d7f4OHi4+Tl5ufo6err7O3u7/Dx8vP09fb3+Pn6+/z9/v8AAQIDBAUGBwgJCgsMDQ4PEBESExQVFhcYGRobHB0eHyAhIiMkJSYnKCkqKywtLi8wMTIzNDU2Nzg5Ojs8PT4/QEFCQ0RFRkdISUpLTE1OT1BRUlNUVVZXWFlaW1xdXl9gYWJjZGVmZ2hpamtsbW5vcHFyc3R1dnd4eXp7fH1+f4CBgoOEhYaHiImKi4yNjo+QkZKTlJWWl5iZmpucnZ6foKGio6SlpqeoqaqrrK2ur7CxsrO0tba3uLm6u7y9vr/AwcLDxMXGx8jJysvMzc7P0NHS09TV1tfY2drb3N3e3+Dh4uPk5ebn6Onq6+zt7u/w8fLz9PX29/j5+vv8/f7/AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8gISIjJCUmJygpKissLS4vMDEyMzQ1Njc4OTo7PD0+P0BBQkNERUZHSElKS0xNTk9QUVJTVFVWV1hZWltcXV5fYGFiY2RlZmdoaWprbG1ub3BxcnN0dXZ3eHl6e3x9fn+AgYKDhIWGh4iJiouMjY6PkJGSk5SVlpeYmZqbnJ2en6ChoqOkpaanqKmqq6ytrq+wsbKztLW2t7i5uru8vb6/wMHCw8TFxsfIycrLzM3Oz9DR0tPU1dbX2Nna29zd3t/g4eLj5OXm5+jp6uvs7e7v8PHy8/T19vf4+fr7/P3+/wABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4fICEiIyQlJicoKSorLC0uLzAxMjM0NTY3ODk6Ozw9Pj9AQUJDREVGR0hJSktMTU5PUFFSU1RVVldYWVpbXF1eX2BhYmNkZWZnaGlqa2xtbm9wcXJzdHV2d3h5ent8fX5/gIGCg4SFhoeIiYqLjI2Oj5CRkpOUlZaXmJmam5ydnp+goaKjpKWmp6ipqqusra6vsLGys7S1tre4ubq7vL2+v8DBwsPExcbHyMnKy8zNzs/Q0dLT1NXW19jZ2tvc3d7f4OHi4+Tl5ufo6err7O3u7/Dx8vP09fb3+Pn6+/z9/v8AAQIDBAUGBwgJCgsMDQ4PEBESExQVFhcYGRobHB0eHyAhIiMkJSYnKCkqKywtLi8wMTIzNDU2Nzg5Ojs8PT4/QEFCQ0RFRkdISUpLTE1OT1BRUlNUVVZXWFlaW1xdXl9gYWJjZGVmZ2hpamtsbW5vcHFyc3R1dnd4eXp7fH1+f4CBgoOEhYaHiImKi4yNjo+QkZKTlJWWl5iZmpucnZ6foKGio6SlpqeoqaqrrK2ur7CxsrO0tba3uLm6u7y9vr/AwcLDxMXGx8jJysvMzc7P0NHS09TV1tfY2drb3N3e3+Dh4uPk5ebn6Onq6+zt7u/w8fLz9PX29/j5+vv8/f7/AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8gISIjJCUmJygpKissLS4vMDEyMzQ1Njc4OTo7PD0+P0BBQkNERUZHSElKS0xNTk9QUVJTVFVWV1hZWltcXV5fYGFiY2RlZmdoaWprbG1ub3BxcnN0dXZ3eHl6e3x9fn+AgYKDhIWGh4iJiouMjY6PkJGSk5SVlpeYmZqbnJ2en6ChoqOkpaanqKmqq6ytrq+wsbKztLW2t7i5uru8vb6/wMHCw8TFxsfIycrLzM3Oz9DR0tPU1dbX2Nna29zd3t/g4eLj5OXm5+jp6uvs7e7v8PHy8/T19vf4+fr7/P3+/wABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4fICEiIyQlJicoKSorLC0uLzAxMjM0NTY3ODk6Ozw9Pj9AQUJDREVGR0hJSktMTU5PUFFSU1RVVldYWVpbXF1eX2BhYmNkZWZnaGlqa2xtbm9wcXJzdHV2d3h5ent8fX5/gIGCg4SFhoeIiYqLjI2Oj5CRkpOUlZaXmJmam5ydnp+goaKjpKWmp6ipqqusra6vsLGys7S1tre4ubq7vL2+v8DBwsPExcbHyMnKy8zNzs/Q0dLT1NXW19jZ2tvc3d7f4OHi4+Tl5ufo6err7O3u7/Dx8vP09fb3+Pn6+/z9/v8AAQIDBAUGBwgJCgsMDQ4PEBESExQVFhcYGRobHB0eHyAhIiMkJSYnKCkqKywtLi8wMTIzNDU2Nzg5Ojs8PT4/QEFCQ0RFRkdISUpLTE1OT1BRUlNUVVZXWFlaW1xdXl9gYWJjZGVmZ2hpamtsbW5vcHFyc3R1dnd4eXp7fH1+f4CBgoOEhYaHiImKi4yNjo+QkZKTlJWWl5iZmpucnZ6foKGio6SlpqeoqaqrrK2ur7CxsrO0tba3uLm6u7y9vr/AwcLDxMXGx8jJysvMzc7P0NHS09TV1tfY2drb3N3e3+Dh4uPk5ebn6Onq6+zt7u/w8fLz9PX29/j5+vv8/f7/AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8gISIjJCUmJygpKissLS4vMDEyMzQ1Njc4OTo7PD0+P0BBQkNERUZHSElKS0xNTk9QUVJTVFVWV1hZWltcXV5fYGFiY2RlZmdoaWprbG1ub3BxcnN0dXZ3eHl6e3x9fn+AgYKDhIWGh4iJiouMjY6PkJGSk5SVlpeYmZqbnJ2en6ChoqOkpaanqKmqq6ytrq+wsbKztLW2t7i5uru8vb6/wMHCw8TFxsfIycrLzM3Oz9DR0tPU1dbX2Nna29zd3t/g4eLj5OXm5+jp6uvs7e7v8PHy8/T19vf4+fr7/P3+/wABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4fICEiIyQlJicoKSorLC0uLzAxMjM0NTY3ODk6Ozw9Pj9AQUJDREVGR0hJSktMTU5PUFFSU1RVVldYWVpbXF1eX2BhYmNkZWZnaGlqa2xtbm9wcXJzdHV2d3h5ent8fX5/gIGCg4SFhoeIiYqLjI2Oj5CRkpOUlZaXmJmam5ydnp+goaKjpKWmp6ipqqusra6vsLGys7S1tre4ubq7vL2+v8DBwsPExcbHyMnKy8zNzs/Q0dLT1NXW19jZ2tvc3d7f4OHi4+Tl5ufo6err7O3u7/Dx8vP09fb3+Pn6+/z9/v8AAQIDBAUGBwgJCgsMDQ4PEBESExQVFhcYGRobHB0eHyAhIiMkJSYnKCkqKywtLi8wMTIzNDU2Nzg5Ojs8PT4/QEFCQ0RFRkdISUpLTE1OT1BRUlNUVVZXWFlaW1xdXl9gYWJjZGVmZ2hpamtsbW5vcHFyc3R1dnd4eXp7fH1+f4CBgoOEhYaHiImKi4yNjo+QkZKTlJWWl5iZmpucnZ6foKGio6SlpqeoqaqrrK2ur7CxsrO0tba3uLm6u7y9vr/AwcLDxMXGx8jJysvMzc7P0NHS09TV1tfY2drb3N3e3+Dh4uPk5ebn6Onq6+zt7u/w8fLz9PX29/j5+vv8/f7/AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8gISIjJCUmJygpKissLS4vMDEyMzQ1Njc4OTo7PD0+P0BBQkNERUZHSElKS0xNTk9QUVJTVFVWV1hZWltcXV5fYGFiY2RlZmdoaWprbG1ub3BxcnN0dXZ3eHl6e3x9fn+AgYKDhIWGh4iJiouMjY6PkJGSk5SVlpeYmZqbnJ2en6ChoqOkpaanqKmqq6ytrq+wsbKztLW2t7i5uru8vb6/wMHCw8TFxsfIycrLzM3Oz9DR0tPU1dbX2Nna29zd3t/g4eLj5OXm5+jp6uvs7e7v8PHy8/T19vf4+fr7/P3+/wABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4fICEiIyQlJicoKSorLC0uLzAxMjM0NTY3ODk6Ozw9Pj9AQUJDREVGR0hJSktMTU5PUFFSU1RVVldYWVpbXF1eX2BhYmNkZWZnaGlqa2xtbm9wcXJzdHV2d3h5ent8fX5/gIGCg4SFhoeIiYqLjI2Oj5CRkpOUlZaXmJmam5ydnp+goaKjpKWmp6ipqqusra6vsLGys7S1tre4ubq7vL2+v8DBwsPExcbHyMnKy8zNzs/Q0dLT1NXW19jZ2tvc3d7f4OHi4+Tl5ufo6err7O3u7/Dx8vP09fb3+Pn6+/z9/v8AAQIDBAUGBwgJCgsMDQ4PEBESExQVFhcYGRobHB0eHyAhIiMkJSYnKCkqKywtLi8wMTIzNDU2Nzg5Ojs8PT4/QEFCQ0RFRkdISUpLTE1OT1BRUlNUVVZXWFlaW1xdXl9gYWJjZGVmZ2hpamtsbW5vcHFyc3R1dnd4eXp7fH1+f4CBgoOEhYaHiImKi4yNjo+QkZKTlJWWl5iZmpucnZ6foKGio6SlpqeoqaqrrK2ur7CxsrO0tba3uLm6u7y9vr/AwcLDxMXGx8jJysvMzc7P0NHS09TV1tfY2drb3N3e3+Dh4uPk5ebn6Onq6+zt7u/w8fLz9PX29/j5+vv8/f7/AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8gISIjJCUmJygpKissLS4vMDEyMzQ1Njc4OTo7PD0+P0BBQkNERUZHSElKS0xNTk9QUVJTVFVWV1hZWltcXV5fYGFiY2RlZmdoaWprbG1ub3BxcnN0dXZ3eHl6e3x9fn+AgYKDhIWGh4iJiouMjY6PkJGSk5SVlpeYmZqbnJ2en6ChoqOkpaanqKmqq6ytrq+wsbKztLW2t7i5uru8vb6/wMHCw8TFxsfIycrLzM3Oz9DR0tPU1dbX2Nna29zd3t/g4eLj5OXm5+jp6uvs7e7v8PHy8/T19vf4+fr7/P3+/wABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4fICEiIyQlJicoKSorLC0uLzAxMjM0NTY3ODk6Ozw9Pj9AQUJDREVGR0hJSktMTU5PUFFSU1RVVldYWVpbXF1eX2BhYmNkZWZnaGlqa2xtbm9wcXJzdHV2d3h5ent8fX5/gIGCg4SFhoeIiYqLjI2Oj5CRkpOUlZaXmJmam5ydnp+goaKjpKWmp6ipqqusra6vsLGys7S1tre4ubq7vL2+v8DBwsPExcbHyMnKy8zNzs/Q0dLT1NXW19jZ2tvc3d7f4OHi4+Tl5ufo6err7O3u7/Dx8vP09fb3+Pn6+/z9/v8AAQIDBAUGBwgJCgsMDQ4PEBESExQVFhcYGRobHB0eHyAhIiMkJSYnKCkqKywtLi8wMTIzNDU2Nzg5Ojs8PT4/QEFCQ0RFRkdISUpLTE1OT1BRUlNUVVZXWFlaW1xdXl9gYWJjZGVmZ2hpamtsbW5vcHFyc3R1dnd4eXp7fH1+f4CBgoOEhYaHiImKi4yNjo+QkZKTlJWWl5iZmpucnZ6foKGio6SlpqeoqaqrrK2ur7CxsrO0tba3uLm6u7y9vr/AwcLDxMXGx8jJysvMzc7P0NHS09TV1tfY2drb3N3e3+Dh4uPk5ebn6Onq6+zt7u/w8fLz9PX29/j5+vv8/f7/AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8gISIjJCUmJygpKissLS4vMDEyMzQ1Njc4OTo7PD0+P0BBQkNERUZHSElKS0xNTk9QUVJTVFVWV1hZWltcXV5fYGFiY2RlZmdoaWprbG1ub3BxcnN0dXZ3eHl6e3x9fn+AgYKDhIWGh4iJiouMjY6PkJGSk5SVlpeYmZqbnJ2en6ChoqOkpaanqKmqq6ytrq+wsbKztLW2t7i5uru8vb6/wMHCw8TFxsfIycrLzM3Oz9DR0tPU1dbX2Nna29zd3t/g4eLj5OXm5+jp6uvs7e7v8PHy8/T19vf4+fr7/P3+/wABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4fICEiIyQlJicoKSorLC0uLzAxMjM0NTY3ODk6Ozw9Pj9AQUJDREVGR0hJSktMTU5PUFFSU1RVVldYWVpbXF1eX2BhYmNkZWZnaGlqa2xtbm9wcXJzdHV2d3h5ent8fX5/gIGCg4SFhoeIiYqLjI2Oj5CRkpOUlZaXmJmam5ydnp+goaKjpKWmp6ipqqusra6vsLGys7S1tre4ubq7vL2+v8DBwsPExcbHyMnKy8zNzs/Q0dLT1NXW19jZ2tvc3d7f4OHi4+Tl5ufo6err7O3u7/Dx8vP09fb3+Pn6+/z9/v8AAQIDBAUGBwgJCgsMDQ4PEBESExQVFhcYGRobHB0eHyAhIiMkJSYnKCkqKywtLi8wMTIzNDU2Nzg5Ojs8PT4/QEFCQ0RFRkdISUpLTE1OT1BRUlNUVVZXWFlaW1xdXl9gYWJjZGVmZ2hpamtsbW5vcHFyc3R1dnd4eXp7fH1+f4CBgoOEhYaHiImKi4yNjo+QkZKTlJWWl5iZmpucnZ6foKGio6SlpqeoqaqrrK2ur7CxsrO0tba3uLm6u7y9vr/AwcLDxMXGx8jJysvMzc7P0NHS09TV1tfY2drb3N3e3+Dh4uPk5ebn6Onq6+zt7u/w8fLz9PX29/j5+vv8/f7/AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8gISIjJCUmJygpKissLS4vMDEyMzQ1Njc4OTo7PD0+P0BBQkNERUZHSElKS0xNTk9QUVJTVFVWV1hZWltcXV5fYGFiY2RlZmdoaWprbG1ub3BxcnN0dXZ3eHl6e3x9fn+AgYKDhIWGh4iJiouMjY6PkJGSk5SVlpeYmZqbnJ2en6ChoqOkpaanqKmqq6ytrq+wsbKztLW2t7i5uru8vb6/wMHCw8TFxsfIycrLzM3Oz9DR0tPU1dbX2Nna29zd3t/g4eLj5OXm5+jp6uvs7e7v8PHy8/T19vf4+fr7/P3+/wABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4fICEiIyQlJicoKSorLC0uLzAxMjM0NTY3ODk6Ozw9Pj9AQUJDREVGR0hJSktMTU5PUFFSU1RVVldYWVpbXF1eX2BhYmNkZWZnaGlqa2xtbm9wcXJzdHV2d3h5ent8fX5/gIGCg4SFhoeIiYqLjI2Oj5CRkpOUlZaXmJmam5ydnp+goaKjpKWmp6ipqqusra6vsLGys7S1tre4ubq7vL2+v8DBwsPExcbHyMnKy8zNzs/Q0dLT1NXW19jZ2tvc3d7f4OHi4+Tl5ufo6err7O3u7/Dx8vP09fb3+Pn6+/z9/v8AAQIDBAUGBwgJCgsMDQ4PEBESExQVFhcYGRobHB0eHyAhIiMkJSYnKCkqKywtLi8wMTIzNDU2Nzg5Ojs8PT4/QEFCQ0RFRkdISUpLTE1OT1BRUlNUVVZXWFlaW1xdXl9gYWJjZGVmZ2hpamtsbW5vcHFyc3R1dnd4eXp7fH1+f4CBgoOEhYaHiImKi4yNjo+QkZKTlJWWl5iZmpucnZ6foKGio6SlpqeoqaqrrK2ur7CxsrO0tba3uLm6u7y9vr/AwcLDxMXGx8jJysvMzc7P0NHS09TV1tfY2drb3N3e3+Dh4uPk5ebn6Onq6+zt7u/w8fLz9PX29/j5+vv8/f7/AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8gISIjJCUmJygpKissLS4vMDEyMzQ1Njc4OTo7PD0+P0BBQkNERUZHSElKS0xNTk9QUVJTVFVWV1hZWltcXV5fYGFiY2RlZmdoaWprbG1ub3BxcnN0dXZ3eHl6e3x9fn+AgYKDhIWGh4iJiouMjY6PkJGSk5SVlpeYmZqbnJ2en6ChoqOkpaanqKmqq6ytrq+wsbKztLW2t7i5uru8vb6/wMHCw8TFxsfIycrLzM3Oz9DR0tPU1dbX2Nna29zd3t/g4eLj5OXm5+jp6uvs7e7v8PHy8/T19vf4+fr7/P3+/wABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4fICEiIyQlJicoKSorLC0uLzAxMjM0NTY3ODk6Ozw9Pj9AQUJDREVGR0hJSktMTU5PUFFSU1RVVldYWVpbXF1eX2BhYmNkZWZnaGlqa2xtbm9wcXJzdHV2d3h5ent8fX5/gIGCg4SFhoeIiYqLjI2Oj5CRkpOUlZaXmJmam5ydnp+goaKjpKWmp6ipqqusra6vsLGys7S1tre4ubq7vL2+v8DBwsPExcbHyMnKy8zNzs/Q0dLT1NXW19jZ2tvc3d7f4OHi4+Tl5ufo6err7O3u7/Dx8vP09fb3+Pn6+/z9/v8AAQIDBAUGBwgJCgsMDQ4PEBESExQVFhcYGRobHB0eHyAhIiMkJSYnKCkqKywtLi8wMTIzNDU2Nzg5Ojs8PT4/QEFCQ0RFRkdISUpLTE1OT1BRUlNUVVZXWFlaW1xdXl9gYWJjZGVmZ2hpamtsbW5vcHFyc3R1dnd4eXp7fH1+f4CBgoOEhYaHiImKi4yNjo+QkZKTlJWWl5iZmpucnZ6foKGio6SlpqeoqaqrrK2ur7CxsrO0tba3uLm6u7y9vr/AwcLDxMXGx8jJysvMzc7P0NHS09TV1tfY2drb3N3e3+Dh4uPk5ebn6Onq6+zt7u/w8fLz9PX29/j5+vv8/f7/AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8gISIjJCUmJygpKissLS4vMDEyMzQ1Njc4OTo7PD0+P0BBQkNERUZHSElKS0xNTk9QUVJTVFVWV1hZWltcXV5fYGFiY2RlZmdoaWprbG1ub3BxcnN0dXZ3eHl6e3x9fn+AgYKDhIWGh4iJiouMjY6PkJGSk5SVlpeYmZqbnJ2en6ChoqOkpaanqKmqq6ytrq+wsbKztLW2t7i5uru8vb6/wMHCw8TFxsfIycrLzM3Oz9DR0tPU1dbX2Nna29zd3t/g4eLj5OXm5+jp6uvs7e7v8PHy8/T19vf4+fr7/P3+/wABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4fICEiIyQlJicoKSorLC0uLzAxMjM0NTY3ODk6Ozw9Pj9AQUJDREVGR0hJSktMTU5PUFFSU1RVVldYWVpbXF1eX2BhYmNkZWZnaGlqa2xtbm9wcXJzdHV2d3h5ent8fX5/gIGCg4SFhoeIiYqLjI2Oj5CRkpOUlZaXmJmam5ydnp+goaKjpKWmp6ipqqusra6vsLGys7S1tre4ubq7vL2+v8DBwsPExcbHyMnKy8zNzs/Q0dLT1NXW19jZ2tvc3d7f4OHi4+Tl5ufo6err7O3u7/Dx8vP09fb3+Pn6+/z9/v8AAQIDBAUGBwgJCgsMDQ4PEBESExQVFhcYGRobHB0eHyAhIiMkJSYnKCkqKywtLi8wMTIzNDU2Nzg5Ojs8PT4/QEFCQ0RFRkdISUpLTE1OT1BRUlNUVVZXWFlaW1xdXl9gYWJjZGVmZ2hpamtsbW5vcHFyc3R1dnd4eXp7fH1+f4CBgoOEhYaHiImKi4yNjo+QkZKTlJWWl5iZmpucnZ6foKGio6SlpqeoqaqrrK2ur7CxsrO0tba3uLm6u7y9vr/AwcLDxMXGx8jJysvMzc7P0NHS09TV1tfY2drb3N3e3+Dh4uPk5ebn6Onq6+zt7u/w8fLz9PX29/j5+vv8/f7/AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8gISIjJCUmJygpKissLS4vMDEyMzQ1Njc4OTo7PD0+P0BBQkNERUZHSElKS0xNTk9QUVJTVFVWV1hZWltcXV5fYGFiY2RlZmdoaWprbG1ub3BxcnN0dXZ3eHl6e3x9fn+AgYKDhIWGh4iJiouMjY6PkJGSk5SVlpeYmZqbnJ2en6ChoqOkpaanqKmqq6ytrq+wsbKztLW2t7i5uru8vb6/wMHCw8TFxsfIycrLzM3Oz9DR0tPU1dbX2Nna29zd3t/g4eLj5OXm5+jp6uvs7e7v8PHy8/T19vf4+fr7/P3+/wABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4fICEiIyQlJicoKSorLC0uLzAxMjM0NTY3ODk6Ozw9Pj9AQUJDREVGR0hJSktMTU5PUFFSU1RVVldYWVpbXF1eX2BhYmNkZWZnaGlqa2xtbm9wcXJzdHV2d3h5ent8fX5/gIGCg4SFhoeIiYqLjI2Oj5CRkpOUlZaXmJmam5ydnp+goaKjpKWmp6ipqqusra6vsLGys7S1tre4ubq7vL2+v8DBwsPExcbHyMnKy8zNzs/Q0dLT1NXW19jZ2tvc3d7f4OHi4+Tl5ufo6err7O3u7/Dx8vP09fb3+Pn6+/z9/v8AAQIDBAUGBwgJCgsMDQ4PEBESExQVFhcYGRobHB0eHyAhIiMkJSYnKCkqKywtLi8wMTIzNDU2Nzg5Ojs8PT4/QEFCQ0RFRkdISUpLTE1OT1BRUlNUVVZXWFlaW1xdXl9gYWJjZGVmZ2hpamtsbW5vcHFyc3R1dnd4eXp7fH1+f4CBgoOEhYaHiImKi4yNjo+QkZKTlJWWl5iZmpucnZ6foKGio6SlpqeoqaqrrK2ur7CxsrO0tba3uLm6u7y9vr/AwcLDxMXGx8jJysvMzc7P0NHS09TV1tfY2drb3N3e3+Dh4uPk5ebn6Onq6+zt7u/w8fLz9PX29/j5+vv8/f7/AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8gISIjJCUmJygpKissLS4vMDEyMzQ1Njc4OTo7PD0+P0BBQkNERUZHSElKS0xNTk9QUVJTVFVWV1hZWltcXV5fYGFiY2RlZmdoaWprbG1ub3BxcnN0dXZ3eHl6e3x9fn+AgYKDhIWGh4iJiouMjY6PkJGSk5SVlpeYmZqbnJ2en6ChoqOkpaanqKmqq6ytrq+wsbKztLW2t7i5uru8vb6/wMHCw8TFxsfIycrLzM3Oz9DR0tPU1dbX2Nna29zd3t/g4eLj5OXm5+jp6uvs7e7v8PHy8/T19vf4+fr7/P3+/wABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4fICEiIyQlJicoKSorLC0uLzAxMjM0NTY3ODk6Ozw9Pj9AQUJDREVGR0hJSktMTU5PUFFSU1RVVldYWVpbXF1eX2BhYmNkZWZnaGlqa2xtbm9wcXJzdHV2d3h5ent8fX5/gIGCg4SFhoeIiYqLjI2Oj5CRkpOUlZaXmJmam5ydnp+goaKjpKWmp6ipqqusra6vsLGys7S1tre4ubq7vL2+v8DBwsPExcbHyMnKy8zNzs/Q0dLT1NXW19jZ2tvc3d7f4OHi4+Tl5ufo6err7O3u7/Dx8vP09fb3+Pn6+/z9/v8AAQIDBAUGBwgJCgsMDQ4PEBESExQVFhcYGRobHB0eHyAhIiMkJSYnKCkqKywtLi8wMTIzNDU2Nzg5Ojs8PT4/QEFCQ0RFRkdISUpLTE1OT1BRUlNUVVZXWFlaW1xdXl9gYWJjZGVmZ2hpamtsbW5vcHFyc3R1dnd4eXp7fH1+f4CBgoOEhYaHiImKi4yNjo+QkZKTlJWWl5iZmpucnZ6foKGio6SlpqeoqaqrrK2ur7CxsrO0tba3uLm6u7y9vr/AwcLDxMXGx8jJysvMzc7P0NHS09TV1tfY2drb3N3e3+Dh4uPk5ebn6Onq6+zt7u/w8fLz9PX29/j5+vv8/f7/AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8gISIjJCUmJygpKissLS4vMDEyMzQ1Njc4OTo7PD0+P0BBQkNERUZHSElKS0xNTk9QUVJTVFVWV1hZWltcXV5fYGFiY2RlZmdoaWprbG1ub3BxcnN0dXZ3eHl6e3x9fn+AgYKDhIWGh4iJiouMjY6PkJGSk5SVlpeYmZqbnJ2en6ChoqOkpaanqKmqq6ytrq+wsbKztLW2t7i5uru8vb6/wMHCw8TFxsfIycrLzM3Oz9DR0tPU1dbX2Nna29zd3t/g4eLj5OXm5+jp6uvs7e7v8PHy8/T19vf4+fr7/P3+/wABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4fICEiIyQlJicoKSorLC0uLzAxMjM0NTY3ODk6Ozw9Pj9AQUJDREVGR0hJSktMTU5PUFFSU1RVVldYWVpbXF1eX2BhYmNkZWZnaGlqa2xtbm9wcXJzdHV2d3h5ent8fX5/gIGCg4SFhoeIiYqLjI2Oj5CRkpOUlZaXmJmam5ydnp+goaKjpKWmp6ipqqusra6vsLGys7S1tre4ubq7vL2+v8DBwsPExcbHyMnKy8zNzs/Q0dLT1NXW19jZ2tvc3d7f4OHi4+Tl5ufo6err7O3u7/Dx8vP09fb3+Pn6+/z9/v8AAQIDBAUGBwgJCgsMDQ4PEBESExQVFhcYGRobHB0eHyAhIiMkJSYnKCkqKywtLi8wMTIzNDU2Nzg5Ojs8PT4/QEFCQ0RFRkdISUpLTE1OT1BRUlNUVVZXWFlaW1xdXl9gYWJjZGVmZ2hpamtsbW5vcHFyc3R1dnd4eXp7fH1+f4CBgoOEhYaHiImKi4yNjo+QkZKTlJWWl5iZmpucnZ6foKGio6SlpqeoqaqrrK2ur7CxsrO0tba3uLm6u7y9vr/AwcLDxMXGx8jJysvMzc7P0NHS09TV1tfY2drb3N3e3+Dh4uPk5ebn6Onq6+zt7u/w8fLz9PX29/j5+vv8/f7/AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8gISIjJCUmJygpKissLS4vMDEyMzQ1Njc4OTo7PD0+P0BBQkNERUZHSElKS0xNTk9QUVJTVFVWV1hZWltcXV5fYGFiY2RlZmdoaWprbG1ub3BxcnN0dXZ3eHl6e3x9fn+AgYKDhIWGh4iJiouMjY6PkJGSk5SVlpeYmZqbnJ2en6ChoqOkpaanqKmqq6ytrq+wsbKztLW2t7i5uru8vb6/wMHCw8TFxsfIycrLzM3Oz9DR0tPU1dbX2Nna29zd3t/g4eLj5OXm5+jp6uvs7e7v8PHy8/T19vf4+fr7/P3+/wABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4fICEiIyQlJicoKSorLC0uLzAxMjM0NTY3ODk6Ozw9Pj9AQUJDREVGR0hJSktMTU5PUFFSU1RVVldYWVpbXF1eX2BhYmNkZWZnaGlqa2xtbm9wcXJzdHV2d3h5ent8fX5/gIGCg4SFhoeIiYqLjI2Oj5CRkpOUlZaXmJmam5ydnp+goaKjpKWmp6ipqqusra6vsLGys7S1tre4ubq7vL2+v8DBwsPExcbHyMnKy8zNzs/Q0dLT1NXW19jZ2tvc3d7f4OHi4+Tl5ufo6err7O3u7/Dx8vP09fb3+Pn6+/z9/v8AAQIDBAUGBwgJCgsMDQ4PEBESExQVFhcYGRobHB0eHyAhIiMkJSYnKCkqKywtLi8wMTIzNDU2Nzg5Ojs8PT4/QEFCQ0RFRkdISUpLTE1OT1BRUlNUVVZXWFlaW1xdXl9gYWJjZGVmZ2hpamtsbW5vcHFyc3R1dnd4eXp7fH1+f4CBgoOEhYaHiImKi4yNjo+QkZKTlJWWl5iZmpucnZ6foKGio6SlpqeoqaqrrK2ur7CxsrO0tba3uLm6u7y9vr/AwcLDxMXGx8jJysvMzc7P0NHS09TV1tfY2drb3N3e3+Dh4uPk5ebn6Onq6+zt7u/w8fLz9PX29/j5+vv8/f7/AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8gISIjJCUmJygpKissLS4vMDEyMzQ1Njc4OTo7PD0+P0BBQkNERUZHSElKS0xNTk9QUVJTVFVWV1hZWltcXV5fYGFiY2RlZmdoaWprbG1ub3BxcnN0dXZ3eHl6e3x9fn+AgYKDhIWGh4iJiouMjY6PkJGSk5SVlpeYmZqbnJ2en6ChoqOkpaanqKmqq6ytrq+wsbKztLW2t7i5uru8vb6/wMHCw8TFxsfIycrLzM3Oz9DR0tPU1dbX2Nna29zd3t/g4eLj5OXm5+jp6uvs7e7v8PHy8/T19vf4+fr7/P3+/wABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4fICEiIyQlJicoKSorLC0uLzAxMjM0NTY3ODk6Ozw9Pj9AQUJDREVGR0hJSktMTU5PUFFSU1RVVldYWVpbXF1eX2BhYmNkZWZnaGlqa2xtbm9wcXJzdHV2d3h5ent8fX5/gIGCg4SFhoeIiYqLjI2Oj5CRkpOUlZaXmJmam5ydnp+goaKjpKWmp6ipqqusra6vsLGys7S1tre4ubq7vL2+v8DBwsPExcbHyMnKy8zNzs/Q0dLT1NXW19jZ2tvc3d7f4OHi4+Tl5ufo6err7O3u7/Dx8vP09fb3+Pn6+/z9/v8AAQIDBAUGBwgJCgsMDQ4PEBESExQVFhcYGRobHB0eHyAhIiMkJSYnKCkqKywtLi8wMTIzNDU2Nzg5Ojs8PT4/QEFCQ0RFRkdISUpLTE1OT1BRUlNUVVZXWFlaW1xdXl9gYWJjZGVmZ2hpamtsbW5vcHFyc3R1dnd4eXp7fH1+f4CBgoOEhYaHiImKi4yNjo+QkZKTlJWWl5iZmpucnZ6foKGio6SlpqeoqaqrrK2ur7CxsrO0tba3uLm6u7y9vr/AwcLDxMXGx8jJysvMzc7P0NHS09TV1tfY2drb3N3e3+Dh4uPk5ebn6Onq6+zt7u/w8fLz9PX29/j5+vv8/f7/AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8gISIjJCUmJygpKissLS4vMDEyMzQ1Njc4OTo7PD0+P0BBQkNERUZHSElKS0xNTk9QUVJTVFVWV1hZWltcXV5fYGFiY2RlZmdoaWprbG1ub3BxcnN0dXZ3eHl6e3x9fn+AgYKDhIWGh4iJiouMjY6PkJGSk5SVlpeYmZqbnJ2en6ChoqOkpaanqKmqq6ytrq+wsbKztLW2t7i5uru8vb6/wMHCw8TFxsfIycrLzM3Oz9DR0tPU1dbX2Nna29zd3t/g4eLj5OXm5+jp6uvs7e7v8PHy8/T19vf4+fr7/P3+/wABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4fICEiIyQlJicoKSorLC0uLzAxMjM0NTY3ODk6Ozw9Pj9AQUJDREVGR0hJSktMTU5PUFFSU1RVVldYWVpbXF1eX2BhYmNkZWZnaGlqa2xtbm9wcXJzdHV2d3h5ent8fX5/gIGCg4SFhoeIiYqLjI2Oj5CRkpOUlZaXmJmam5ydnp+goaKjpKWmp6ipqqusra6vsLGys7S1tre4ubq7vL2+v8DBwsPExcbHyMnKy8zNzs/Q0dLT1NXW19jZ2tvc3d7f4OHi4+Tl5ufo6err7O3u7/Dx8vP09fb3+Pn6+/z9/v8AAQIDBAUGBwgJCgsMDQ4PEBESExQVFhcYGRobHB0eHyAhIiMkJSYnKCkqKywtLi8wMTIzNDU2Nzg5Ojs8PT4/QEFCQ0RFRkdISUpLTE1OT1BRUlNUVVZXWFlaW1xdXl9gYWJjZGVmZ2hpamtsbW5vcHFyc3R1dnd4eXp7fH1+f4CBgoOEhYaHiImKi4yNjo+QkZKTlJWWl5iZmpucnZ6foKGio6SlpqeoqaqrrK2ur7CxsrO0tba3uLm6u7y9vr/AwcLDxMXGx8jJysvMzc7P0NHS09TV1tfY2drb3N3e3+Dh4uPk5ebn6Onq6+zt7u/w8fLz9PX29/j5+vv8/f7/AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8gISIjJCUmJygpKissLS4vMDEyMzQ1Njc4OTo7PD0+P0BBQkNERUZHSElKS0xNTk9QUVJTVFVWV1hZWltcXV5fYGFiY2RlZmdoaWprbG1ub3BxcnN0dXZ3eHl6e3x9fn+AgYKDhIWGh4iJiouMjY6PkJGSk5SVlpeYmZqbnJ2en6ChoqOkpaanqKmqq6ytrq+wsbKztLW2t7i5uru8vb6/wMHCw8TFxsfIycrLzM3Oz9DR0tPU1dbX2Nna29zd3t/g4eLj5OXm5+jp6uvs7e7v8PHy8/T19vf4+fr7/P3+/wABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4fICEiIyQlJicoKSorLC0uLzAxMjM0NTY3ODk6Ozw9Pj9AQUJDREVGR0hJSktMTU5PUFFSU1RVVldYWVpbXF1eX2BhYmNkZWZnaGlqa2xtbm9wcXJzdHV2d3h5ent8fX5/gIGCg4SFhoeIiYqLjI2Oj5CRkpOUlZaXmJmam5ydnp+goaKjpKWmp6ipqqusra6vsLGys7S1tre4ubq7vL2+v8DBwsPExcbHyMnKy8zNzs/Q0dLT1NXW19jZ2tvc3d7f4OHi4+Tl5ufo6err7O3u7/Dx8vP09fb3+Pn6+/z9/v8AAQIDBAUGBwgJCgsMDQ4PEBESExQVFhcYGRobHB0eHyAhIiMkJSYnKCkqKywtLi8wMTIzNDU2Nzg5Ojs8PT4/QEFCQ0RFRkdISUpLTE1OT1BRUlNUVVZXWFlaW1xdXl9gYWJjZGVmZ2hpamtsbW5vcHFyc3R1dnd4eXp7fH1+f4CBgoOEhYaHiImKi4yNjo+QkZKTlJWWl5iZmpucnZ6foKGio6SlpqeoqaqrrK2ur7CxsrO0tba3uLm6u7y9vr/AwcLDxMXGx8jJysvMzc7P0NHS09TV1tfY2drb3N3e3+Dh4uPk5ebn6Onq6+zt7u/w8fLz9PX29/j5+vv8/f7/AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8gISIjJCUmJygpKissLS4vMDEyMzQ1Njc4OTo7PD0+P0BBQkNERUZHSElKS0xNTk9QUVJTVFVWV1hZWltcXV5fYGFiY2RlZmdoaWprbG1ub3BxcnN0dXZ3eHl6e3x9fn+AgYKDhIWGh4iJiouMjY6PkJGSk5SVlpeYmZqbnJ2en6ChoqOkpaanqKmqq6ytrq+wsbKztLW2t7i5uru8vb6/wMHCw8TFxsfIycrLzM3Oz9DR0tPU1dbX2Nna29zd3t/g4eLj5OXm5+jp6uvs7e7v8PHy8/T19vf4+fr7/P3+/wABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4fICEiIyQlJicoKSorLC0uLzAxMjM0NTY3ODk6Ozw9Pj9AQUJDREVGR0hJSktMTU5PUFFSU1RVVldYWVpbXF1eX2BhYmNkZWZnaGlqa2xtbm9wcXJzdHV2d3h5ent8fX5/gIGCg4SFhoeIiYqLjI2Oj5CRkpOUlZaXmJmam5ydnp+goaKjpKWmp6ipqqusra6vsLGys7S1tre4ubq7vL2+v8DBwsPExcbHyMnKy8zNzs/Q0dLT1NXW19jZ2tvc3d7f4OHi4+Tl5ufo6err7O3u7/Dx8vP09fb3+Pn6+/z9/v8AAQIDBAUGBwgJCgsMDQ4PEBESExQVFhcYGRobHB0eHyAhIiMkJSYnKCkqKywtLi8wMTIzNDU2Nzg5Ojs8PT4/QEFCQ0RFRkdISUpLTE1OT1BRUlNUVVZXWFlaW1xdXl9gYWJjZGVmZ2hpamtsbW5vcHFyc3R1dnd4eXp7fH1+f4CBgoOEhYaHiImKi4yNjo+QkZKTlJWWl5iZmpucnZ6foKGio6SlpqeoqaqrrK2ur7CxsrO0tba3uLm6u7y9vr/AwcLDxMXGx8jJysvMzc7P0NHS09TV1tfY2drb3N3e3+Dh4uPk5ebn6Onq6+zt7u/w8fLz9PX29/j5+vv8/f7/AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8gISIjJCUmJygpKissLS4vMDEyMzQ1Njc4OTo7PD0+P0BBQkNERUZHSElKS0xNTk9QUVJTVFVWV1hZWltcXV5fYGFiY2RlZmdoaWprbG1ub3BxcnN0dXZ3eHl6e3x9fn+AgYKDhIWGh4iJiouMjY6PkJGSk5SVlpeYmZqbnJ2en6ChoqOkpaanqKmqq6ytrq+wsbKztLW2t7i5uru8vb6/wMHCw8TFxsfIycrLzM3Oz9DR0tPU1dbX2Nna29zd3t/g4eLj5OXm5+jp6uvs7e7v8PHy8/T19vf4+fr7/P3+/wABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4fICEiIyQlJicoKSorLC0uLzAxMjM0NTY3ODk6Ozw9Pj9AQUJDREVGR0hJSktMTU5PUFFSU1RVVldYWVpbXF1eX2BhYmNkZWZnaGlqa2xtbm9wcXJzdHV2d3h5ent8fX5/gIGCg4SFhoeIiYqLjI2Oj5CRkpOUlZaXmJmam5ydnp+goaKjpKWmp6ipqqusra6vsLGys7S1tre4ubq7vL2+v8DBwsPExcbHyMnKy8zNzs/Q0dLT1NXW19jZ2tvc3d7f4OHi4+Tl5ufo6err7O3u7/Dx8vP09fb3+Pn6+/z9/v8AAQIDBAUGBwgJCgsMDQ4PEBESExQVFhcYGRobHB0eHyAhIiMkJSYnKCkqKywtLi8wMTIzNDU2Nzg5Ojs8PT4/QEFCQ0RFRkdISUpLTE1OT1BRUlNUVVZXWFlaW1xdXl9gYWJjZGVmZ2hpamtsbW5vcHFyc3R1dnd4eXp7fH1+f4CBgoOEhYaHiImKi4yNjo+QkZKTlJWWl5iZmpucnZ6foKGio6SlpqeoqaqrrK2ur7CxsrO0tba3uLm6u7y9vr/AwcLDxMXGx8jJysvMzc7P0NHS09TV1tfY2drb3N3e3+Dh4uPk5ebn6Onq6+zt7u/w8fLz9PX29/j5+vv8/f7/AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8gISIjJCUmJygpKissLS4vMDEyMzQ1Njc4OTo7PD0+P0BBQkNERUZHSElKS0xNTk9QUVJTVFVWV1hZWltcXV5fYGFiY2RlZmdoaWprbG1ub3BxcnN0dXZ3eHl6e3x9fn+AgYKDhIWGh4iJiouMjY6PkJGSk5SVlpeYmZqbnJ2en6ChoqOkpaanqKmqq6ytrq+wsbKztLW2t7i5uru8vb6/wMHCw8TFxsfIycrLzM3Oz9DR0tPU1dbX2Nna29zd3t/g4eLj5OXm5+jp6uvs7e7v8PHy8/T19vf4+fr7/P3+/wABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4fICEiIyQlJicoKSorLC0uLzAxMjM0NTY3ODk6Ozw9Pj9AQUJDREVGR0hJSktMTU5PUFFSU1RVVldYWVpbXF1eX2BhYmNkZWZnaGlqa2xtbm9wcXJzdHV2d3h5ent8fX5/gIGCg4SFhoeIiYqLjI2Oj5CRkpOUlZaXmJmam5ydnp+goaKjpKWmp6ipqqusra6vsLGys7S1tre4ubq7vL2+v8DBwsPExcbHyMnKy8zNzs/Q0dLT1NXW19jZ2tvc3d7f4OHi4+Tl5ufo6err7O3u7/Dx8vP09fb3+Pn6+/z9/v8AAQIDBAUGBwgJCgsMDQ4PEBESExQVFhcYGRobHB0eHyAhIiMkJSYnKCkqKywtLi8wMTIzNDU2Nzg5Ojs8PT4/QEFCQ0RFRkdISUpLTE1OT1BRUlNUVVZXWFlaW1xdXl9gYWJjZGVmZ2hpamtsbW5vcHFyc3R1dnd4eXp7fH1+f4CBgoOEhYaHiImKi4yNjo+QkZKTlJWWl5iZmpucnZ6foKGio6SlpqeoqaqrrK2ur7CxsrO0tba3uLm6u7y9vr/AwcLDxMXGx8jJysvMzc7P0NHS09TV1tfY2drb3N3e3+Dh4uPk5ebn6Onq6+zt7u/w8fLz9PX29/j5+vv8/f7/AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8gISIjJCUmJygpKissLS4vMDEyMzQ1Njc4OTo7PD0+P0BBQkNERUZHSElKS0xNTk9QUVJTVFVWV1hZWltcXV5fYGFiY2RlZmdoaWprbG1ub3BxcnN0dXZ3eHl6e3x9fn+AgYKDhIWGh4iJiouMjY6PkJGSk5SVlpeYmZqbnJ2en6ChoqOkpaanqKmqq6ytrq+wsbKztLW2t7i5uru8vb6/wMHCw8TFxsfIycrLzM3Oz9DR0tPU1dbX2Nna29zd3t/g4eLj5OXm5+jp6uvs7e7v8PHy8/T19vf4+fr7/P3+/w=="' AS BLOB));
CREATE TABLE borrowed_blobs (
    conversation TEXT NOT NULL,
    hash TEXT NOT NULL,
    PRIMARY KEY (conversation, hash)
);
CREATE TABLE budget_alerts (
    id TEXT PRIMARY KEY,
    prefix TEXT NOT NULL,
    budget TEXT NOT NULL,
    body TEXT NOT NULL,
    raised_at DOUBLE PRECISION NOT NULL,
    due DOUBLE PRECISION NOT NULL
);
CREATE TABLE budget_labels (
    prefix TEXT NOT NULL,
    name TEXT NOT NULL,
    value TEXT NOT NULL,
    budget TEXT NOT NULL,
    size BIGINT NOT NULL,
    PRIMARY KEY (prefix, name, value, budget)
);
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
CREATE TABLE call_ids (
    conversation TEXT NOT NULL,
    id TEXT NOT NULL,
    PRIMARY KEY (conversation, id)
);
CREATE TABLE catalog (
    namespace TEXT NOT NULL,
    task_queue TEXT NOT NULL,
    agent TEXT NOT NULL,
    entry TEXT NOT NULL,
    PRIMARY KEY (namespace, task_queue, agent)
);
INSERT INTO "catalog" VALUES('default','sqlite','agent','{"name":"agent","screens_input":false,"handoffs":[],"worker_middleware":[],"has_guards":false,"tools":["lookup"],"sub_agents":[],"unbatched":[]}');
CREATE TABLE checkpoints (
    conversation TEXT PRIMARY KEY,
    id TEXT NOT NULL,
    body BYTEA NOT NULL
);
CREATE TABLE conversations (
    id TEXT PRIMARY KEY,
    run TEXT NOT NULL DEFAULT '',
    execution TEXT NOT NULL DEFAULT '',
    
    since DOUBLE PRECISION NOT NULL DEFAULT 0,
    turn BIGINT NOT NULL DEFAULT 0,
    token BIGINT NOT NULL DEFAULT 0,
    head TEXT,
    
    draft TEXT,
    
    continuation TEXT,
    last_offset BIGINT NOT NULL DEFAULT 0,
    touched_at DOUBLE PRECISION NOT NULL DEFAULT 0,
    
    owner TEXT
, context_tokens BIGINT NOT NULL DEFAULT 0, published BIGINT NOT NULL DEFAULT 0, owner_run TEXT, owner_step BIGINT, labels TEXT NOT NULL DEFAULT '{}', callers TEXT NOT NULL DEFAULT '{}', rewound_run TEXT);
INSERT INTO "conversations" VALUES('default/saved-session','01a2d740-c7b0-7999-a785-69d988d7ea36','01a2d740-c7b0-7999-a785-69d988d7ea36',1.0,1,9,'8b884b32924b112c77de',NULL,NULL,34,1798907676.992,NULL,5840,0,NULL,NULL,'{}','{}',NULL);
CREATE TABLE drafts (
    conversation TEXT NOT NULL,
    after_offset BIGINT NOT NULL,
    id TEXT NOT NULL,
    started_at DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (conversation, after_offset)
);
INSERT INTO "drafts" VALUES('default/saved-session',3,'44d46d5375cc55bf7d61',1798907673.928);
INSERT INTO "drafts" VALUES('default/saved-session',7,'43b4e057e211816da0eb',1798907675.397);
INSERT INTO "drafts" VALUES('default/saved-session',13,'b96a564a4300fe778797',1798907675.653);
INSERT INTO "drafts" VALUES('default/saved-session',28,'32ff71a167c0810ff1a7',1798907676.138);
INSERT INTO "drafts" VALUES('default/saved-session',30,'8b884b32924b112c77de',1798907676.906);
CREATE TABLE encoded_queues (
    namespace TEXT NOT NULL,
    task_queue TEXT NOT NULL,
    PRIMARY KEY (namespace, task_queue)
);
CREATE TABLE endings (
    conversation TEXT NOT NULL,
    run TEXT NOT NULL,
    log_offset BIGINT NOT NULL,
    body BYTEA NOT NULL,
    PRIMARY KEY (conversation, run)
);
INSERT INTO "endings" VALUES('default/saved-session','01a2d740-c512-77f6-81bb-f059fb385596',28,CAST('{"run":"01a2d740-c512-77f6-81bb-f059fb385596","status":{"cost":0.0,"state":"failed","agent":"agent","step":1,"usage":{"input_token_count":0,"output_token_count":0,"total_token_count":0},"pending_approvals":[],"queued":0,"error":{"kind":"auth","message":"openai:scripted answered 401: The scripted provider failed this request."}}}' AS BLOB));
CREATE TABLE erased_runs (
    run TEXT PRIMARY KEY,
    erased_at DOUBLE PRECISION NOT NULL
);
CREATE TABLE forks (
    conversation TEXT NOT NULL,
    source TEXT NOT NULL,
    PRIMARY KEY (conversation, source)
);
CREATE TABLE handovers (
    conversation TEXT NOT NULL,
    message TEXT NOT NULL,
    call_id TEXT NOT NULL,
    PRIMARY KEY (conversation, message, call_id)
);
CREATE TABLE inputs (
    conversation TEXT NOT NULL,
    id TEXT NOT NULL,
    run TEXT NOT NULL,
    depth BIGINT NOT NULL,
    PRIMARY KEY (conversation, id)
);
INSERT INTO "inputs" VALUES('default/saved-session','first-turn','01a2d740-bc67-7961-85ff-1fc02d683241',1);
INSERT INTO "inputs" VALUES('default/saved-session','c88932fc-e177-4888-9eb9-b04889f03391','01a2d740-c512-77f6-81bb-f059fb385596',6);
INSERT INTO "inputs" VALUES('default/saved-session','175fca95-2a90-463e-a680-84342242a58e','01a2d740-c7b0-7999-a785-69d988d7ea36',7);
CREATE TABLE job_files (
    conversation TEXT NOT NULL,
    position BIGINT NOT NULL,
    hash TEXT NOT NULL,
    PRIMARY KEY (conversation, position, hash)
);
CREATE TABLE job_inputs (
    conversation TEXT NOT NULL,
    position BIGINT NOT NULL,
    upload TEXT NOT NULL,
    key_hash TEXT NOT NULL,
    item_key BYTEA NOT NULL,
    body BYTEA NOT NULL,
    PRIMARY KEY (conversation, position, upload)
);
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
CREATE TABLE job_results (
    conversation TEXT PRIMARY KEY,
    job TEXT NOT NULL,
    position BIGINT NOT NULL,
    body BYTEA NOT NULL
);
CREATE TABLE jobs (
    conversation TEXT PRIMARY KEY,
    agent TEXT NOT NULL,
    
    upload TEXT NOT NULL,
    is_masked BOOLEAN NOT NULL,
    
    settings_hash TEXT NOT NULL,
    inputs_hash TEXT NOT NULL,
    total BIGINT NOT NULL,
    concurrency BIGINT NOT NULL,
    max_cost DOUBLE PRECISION,
    
    asked_cost DOUBLE PRECISION,
    started_at DOUBLE PRECISION NOT NULL,
    state TEXT NOT NULL,
    
    halt TEXT,
    running BIGINT NOT NULL,
    completed BIGINT NOT NULL,
    failed BIGINT NOT NULL,
    cancelled BIGINT NOT NULL,
    waiting BIGINT NOT NULL,
    
    is_still BOOLEAN NOT NULL,
    last_place BIGINT NOT NULL,
    
    first_item BIGINT NOT NULL,
    
    events BIGINT NOT NULL,
    
    resumes BIGINT NOT NULL,
    resumes_sent BIGINT NOT NULL,
    
    spent TEXT NOT NULL,
    settings BYTEA NOT NULL,
    
    changes BYTEA
);
CREATE TABLE labels (
    conversation TEXT NOT NULL,
    name TEXT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (conversation, name)
);
CREATE TABLE locks (
    name TEXT PRIMARY KEY,
    holder TEXT NOT NULL
);
CREATE TABLE messages (
    conversation TEXT NOT NULL,
    id TEXT NOT NULL,
    parent TEXT,
    depth BIGINT NOT NULL,
    run TEXT NOT NULL,
    step BIGINT NOT NULL,
    body BYTEA NOT NULL,
    PRIMARY KEY (conversation, id)
);
INSERT INTO "messages" VALUES('default/saved-session','c1a439d0f0903572e702',NULL,1,'01a2d740-bc67-7961-85ff-1fc02d683241',1,CAST('{"role":"user","contents":[{"type":"text","text":"Where is this?"}],"message_id":"c1a439d0f0903572e702","input_id":"first-turn","created_at":"2027-01-02T16:34:33.918390Z"}' AS BLOB));
INSERT INTO "messages" VALUES('default/saved-session','2784bb8352430fcb5651','c1a439d0f0903572e702',2,'01a2d740-bc67-7961-85ff-1fc02d683241',1,CAST('{"role":"user","contents":[{"type":"data","uri":'||char(0)||'f39b10bf32feda398d939a151daf9bf4576f3236e6bef4cfd324849724d0f940'||char(0)||',"media_type":"application/pdf","name":"a.pdf"}],"message_id":"2784bb8352430fcb5651","input_id":"first-turn","created_at":"2027-01-02T16:34:33.918639Z"}' AS BLOB));
INSERT INTO "messages" VALUES('default/saved-session','43b4e057e211816da0eb','2784bb8352430fcb5651',3,'01a2d740-bc67-7961-85ff-1fc02d683241',1,CAST('{"role":"assistant","contents":[{"type":"function_call","additional_properties":{"openai":{"item":{"id":"fc_ac489b60e8004f2e93f0afbb","status":"completed","type":"function_call"}}},"call_id":"call_aabbc0d9c1e0429aa58b6d74","name":"lookup","arguments":"{}"}],"message_id":"43b4e057e211816da0eb","author_name":"agent","created_at":"2027-01-02T16:34:35.440699Z","additional_properties":{"openai":{"origin":"responses-6cbc7479"}}}' AS BLOB));
INSERT INTO "messages" VALUES('default/saved-session','c3d36ed7497c43d03c0f','43b4e057e211816da0eb',4,'01a2d740-bc67-7961-85ff-1fc02d683241',2,CAST('{"role":"tool","contents":[{"type":"function_result","call_id":"call_aabbc0d9c1e0429aa58b6d74","result":"Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. "}],"message_id":"43b4e057e211816da0eb-0","created_at":"2027-01-02T16:34:35.559639Z"}' AS BLOB));
INSERT INTO "messages" VALUES('default/saved-session','b96a564a4300fe778797','c3d36ed7497c43d03c0f',5,'01a2d740-bc67-7961-85ff-1fc02d683241',2,CAST('{"role":"assistant","contents":[{"type":"text_reasoning","additional_properties":{"openai":{"item":{"id":"rs_ac5093bac5934b39893951eb","type":"reasoning","summary":[{"type":"summary_text","text":"Let me see"}]}}},"text":"Let me see","id":"rs_ac5093bac5934b39893951eb","protected_data":"encrypted-5896c5832e2f4319900ee314"},{"type":"text","additional_properties":{"openai":{"item":{"id":"msg_a47a684534814f3a8ec7ae09","type":"message","role":"assistant","status":"completed"}}},"text":"It''s on its way; naïve 🙂","id":"msg_a47a684534814f3a8ec7ae09"}],"message_id":"b96a564a4300fe778797","author_name":"agent","created_at":"2027-01-02T16:34:35.695745Z","additional_properties":{"openai":{"origin":"responses-6cbc7479"}}}' AS BLOB));
INSERT INTO "messages" VALUES('default/saved-session','1767749f2e6054afe6e4','b96a564a4300fe778797',6,'01a2d740-c512-77f6-81bb-f059fb385596',1,CAST('{"role":"user","contents":[{"type":"text","text":"This fails"}],"message_id":"1767749f2e6054afe6e4","input_id":"c88932fc-e177-4888-9eb9-b04889f03391","created_at":"2027-01-02T16:34:36.131680Z"}' AS BLOB));
INSERT INTO "messages" VALUES('default/saved-session','bf823cb4b4fcca97efcf','1767749f2e6054afe6e4',7,'01a2d740-c7b0-7999-a785-69d988d7ea36',1,CAST('{"role":"user","contents":[{"type":"text","text":"Bye"}],"message_id":"bf823cb4b4fcca97efcf","input_id":"175fca95-2a90-463e-a680-84342242a58e","created_at":"2027-01-02T16:34:36.894138Z"}' AS BLOB));
INSERT INTO "messages" VALUES('default/saved-session','8b884b32924b112c77de','bf823cb4b4fcca97efcf',8,'01a2d740-c7b0-7999-a785-69d988d7ea36',1,CAST('{"role":"assistant","contents":[{"type":"text","additional_properties":{"openai":{"item":{"id":"msg_45fe850b8e434982b604b9d0","type":"message","role":"assistant","status":"completed"}}},"text":"Goodbye.","id":"msg_45fe850b8e434982b604b9d0"}],"message_id":"8b884b32924b112c77de","author_name":"agent","created_at":"2027-01-02T16:34:36.972317Z","additional_properties":{"openai":{"origin":"responses-6cbc7479"}}}' AS BLOB));
CREATE TABLE model_calls (
    conversation TEXT NOT NULL,
    run TEXT NOT NULL,
    id TEXT NOT NULL,
    step BIGINT NOT NULL,
    agent TEXT NOT NULL,
    version TEXT,
    started_at DOUBLE PRECISION NOT NULL,
    model TEXT,
    is_summary BOOLEAN NOT NULL DEFAULT FALSE,
    seconds DOUBLE PRECISION NOT NULL DEFAULT 0,
    outcome TEXT,
    input_token_count BIGINT NOT NULL DEFAULT 0,
    output_token_count BIGINT NOT NULL DEFAULT 0,
    total_token_count BIGINT NOT NULL DEFAULT 0,
    cache_creation_input_token_count BIGINT NOT NULL DEFAULT 0,
    cache_read_input_token_count BIGINT NOT NULL DEFAULT 0,
    reasoning_output_token_count BIGINT NOT NULL DEFAULT 0,
    other_counts TEXT,
    cost DOUBLE PRECISION,
    request BYTEA, known_cost DOUBLE PRECISION,
    PRIMARY KEY (conversation, run, id)
);
INSERT INTO "model_calls" VALUES('default/saved-session','01a2d740-bc67-7961-85ff-1fc02d683241','44d46d5375cc55bf7d61',1,'agent',NULL,1.7989076739187483787e+09,'openai:scripted',0,3.83209320003516040742e-01,'network',1531,2,1533,0,0,0,'{"estimated_calls": 1}',NULL,CAST('{"head":"2784bb8352430fcb5651","settings":"e7955e391561095f33602c11714e5601f6e8fb6ce13eb730ecacbd6f356706c7","kept":0,"pieces":[[0,2]]}' AS BLOB),0.0);
INSERT INTO "model_calls" VALUES('default/saved-session','01a2d740-bc67-7961-85ff-1fc02d683241','43b4e057e211816da0eb',1,'agent',NULL,1.79890767539668869974e+09,'openai:scripted',0,5.29792320012347772717e-02,'answered',5567,2,5569,0,0,0,NULL,NULL,CAST('{"head":"2784bb8352430fcb5651","settings":"e7955e391561095f33602c11714e5601f6e8fb6ce13eb730ecacbd6f356706c7","kept":0,"pieces":[[0,2]]}' AS BLOB),0.0);
INSERT INTO "model_calls" VALUES('default/saved-session','01a2d740-bc67-7961-85ff-1fc02d683241','b96a564a4300fe778797',2,'agent',NULL,1.79890767565178751941e+09,'openai:scripted',0,4.95159469974169041961e-02,'answered',5732,9,5741,0,0,0,NULL,NULL,CAST('{"head":"c3d36ed7497c43d03c0f","settings":"e7955e391561095f33602c11714e5601f6e8fb6ce13eb730ecacbd6f356706c7","kept":0,"pieces":[[0,4]]}' AS BLOB),0.0);
INSERT INTO "model_calls" VALUES('default/saved-session','01a2d740-c512-77f6-81bb-f059fb385596','32ff71a167c0810ff1a7',1,'agent',NULL,1.79890767613108062744e+09,'openai:scripted',0,5.23755510002956725656e-02,'auth',0,0,0,0,0,0,NULL,0.0,CAST('{"head":"1767749f2e6054afe6e4","settings":"e7955e391561095f33602c11714e5601f6e8fb6ce13eb730ecacbd6f356706c7","kept":0,"pieces":[[0,6]]}' AS BLOB),0.0);
INSERT INTO "model_calls" VALUES('default/saved-session','01a2d740-c7b0-7999-a785-69d988d7ea36','8b884b32924b112c77de',1,'agent',NULL,1.79890767689858174327e+09,'openai:scripted',0,9.81955360002757515758e-02,'answered',5838,2,5840,0,0,0,NULL,NULL,CAST('{"head":"bf823cb4b4fcca97efcf","settings":"e7955e391561095f33602c11714e5601f6e8fb6ce13eb730ecacbd6f356706c7","kept":0,"pieces":[[0,7]]}' AS BLOB),0.0);
CREATE TABLE namespaces (
    name TEXT PRIMARY KEY,
    id TEXT NOT NULL,
    address TEXT NOT NULL
);
INSERT INTO "namespaces" VALUES('default','01a2d740-7bae-71f8-8285-77c11356ffce','temporal');
CREATE TABLE rate_limits (
    model TEXT PRIMARY KEY,
    requests DOUBLE PRECISION NOT NULL DEFAULT 0,
    tokens DOUBLE PRECISION NOT NULL DEFAULT 0,
    counted_at DOUBLE PRECISION NOT NULL DEFAULT 0
);
CREATE TABLE rate_waits (
    conversation TEXT NOT NULL,
    model TEXT NOT NULL,
    fairness_key TEXT NOT NULL,
    priority BIGINT NOT NULL,
    round BIGINT NOT NULL,
    since DOUBLE PRECISION NOT NULL,
    tokens BIGINT NOT NULL,
    due DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (conversation, model)
);
CREATE TABLE request_parts (
    conversation TEXT NOT NULL,
    hash TEXT NOT NULL,
    body BYTEA NOT NULL,
    PRIMARY KEY (conversation, hash)
);
INSERT INTO "request_parts" VALUES('default/saved-session','e7955e391561095f33602c11714e5601f6e8fb6ce13eb730ecacbd6f356706c7',CAST('{"instructions": null, "tools": [{"function": {"name": "lookup", "description": "", "parameters": {"additionalProperties": false, "properties": {"order": {"default": 7, "type": "integer"}}, "type": "object"}, "namespace": null, "defer_loading": false, "allowed_callers": [], "output_schema": null, "provider_tool": null}}], "options": {"retry": {"backoff": {"initial": 0.01}}}, "output_schema": null}' AS BLOB));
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
CREATE TABLE runs (
    conversation TEXT NOT NULL,
    run TEXT NOT NULL,
    base TEXT,
    first_offset BIGINT NOT NULL,
    began_at DOUBLE PRECISION NOT NULL,
    settings BYTEA NOT NULL, follows TEXT, reset_into TEXT, displaced TEXT, repeats TEXT,
    PRIMARY KEY (conversation, run)
);
INSERT INTO "runs" VALUES('default/saved-session','01a2d740-bc67-7961-85ff-1fc02d683241',NULL,1,1798907673.891,CAST('{"agent":"agent","session":true}' AS BLOB),NULL,NULL,NULL,NULL);
INSERT INTO "runs" VALUES('default/saved-session','01a2d740-c512-77f6-81bb-f059fb385596','b96a564a4300fe778797',27,1798907676.082,CAST('{"agent":"agent","session":true}' AS BLOB),'01a2d740-bc67-7961-85ff-1fc02d683241',NULL,NULL,NULL);
INSERT INTO "runs" VALUES('default/saved-session','01a2d740-c7b0-7999-a785-69d988d7ea36','1767749f2e6054afe6e4',29,1798907676.811,CAST('{"agent":"agent","session":true}' AS BLOB),'01a2d740-c512-77f6-81bb-f059fb385596',NULL,NULL,NULL);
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
CREATE TABLE spend_labels (
    account TEXT NOT NULL,
    name TEXT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (account, name)
);
CREATE TABLE steps (
    conversation TEXT NOT NULL,
    name TEXT NOT NULL,
    execution TEXT NOT NULL,
    started_at DOUBLE PRECISION NOT NULL,
    attempts BIGINT NOT NULL,
    result BYTEA,
    result_offset BIGINT, leased_until DOUBLE PRECISION NOT NULL DEFAULT 0, has_effect BOOLEAN, notes BYTEA,
    PRIMARY KEY (conversation, name)
);
INSERT INTO "steps" VALUES('default/saved-session','turn-1','01a2d740-c7b0-7999-a785-69d988d7ea36',1.79890767674002909656e+09,1,CAST('{"head":"8b884b32924b112c77de","store":"4232c6a44436","policy":{"limits":{},"searchable":true,"keeps_start_attributes":true},"usage":{"input_token_count":5838,"output_token_count":2,"total_token_count":5840,"unpriced_calls":1},"cost":0.0,"finish_reason":"stop","text":"Goodbye.","question":"Bye","said":[{"role":"user","text":"Where is this?"},{"role":"user","text":"[a.pdf]"},{"role":"assistant","text":"It''s on its way; naïve 🙂"},{"role":"user","text":"This fails"},{"role":"user","text":"Bye"}],"result":{"text":"Goodbye.","answer":"Goodbye.","messages":[{"role":"assistant","contents":[{"type":"text","additional_properties":{"openai":{"item":{"id":"msg_45fe850b8e434982b604b9d0","type":"message","role":"assistant","status":"completed"}}},"text":"Goodbye.","id":"msg_45fe850b8e434982b604b9d0"}],"message_id":"8b884b32924b112c77de","author_name":"agent","created_at":"2027-01-02T16:34:36.972317Z","additional_properties":{"openai":{"origin":"responses-6cbc7479"}}}],"usage":{"input_token_count":5838,"output_token_count":2,"total_token_count":5840},"finish_reason":"stop","head":"8b884b32924b112c77de","response_id":"01a2d740-c7b0-7999-a785-69d988d7ea36"},"agent":"agent"}' AS BLOB),30,1798907684.813,0,NULL);
INSERT INTO "steps" VALUES('default/saved-session','turn-2','01a2d740-c512-77f6-81bb-f059fb385596',1.79890767626638793945e+09,1,CAST('{"head":"1767749f2e6054afe6e4","store":"4232c6a44436","agent":"agent"}' AS BLOB),28,1798907684.33,0,NULL);
INSERT INTO "steps" VALUES('default/saved-session','43b4e057e211816da0eb-0','01a2d740-bc67-7961-85ff-1fc02d683241',1.79890767553503394125e+09,1,CAST('{"role":"tool","contents":[{"type":"function_result","call_id":"call_aabbc0d9c1e0429aa58b6d74","result":"Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. "}],"message_id":"43b4e057e211816da0eb-0","created_at":"2027-01-02T16:34:35.559639Z"}' AS BLOB),12,1798907683.558,0,NULL);
INSERT INTO "steps" VALUES('default/saved-session','turn-3','01a2d740-bc67-7961-85ff-1fc02d683241',1.79890767562544798847e+09,1,CAST('{"head":"b96a564a4300fe778797","store":"4232c6a44436","usage":{"input_token_count":5732,"output_token_count":9,"total_token_count":5741,"unpriced_calls":1},"cost":0.0,"finish_reason":"stop","text":"It''s on its way; naïve 🙂","result":{"text":"It''s on its way; naïve 🙂","answer":"It''s on its way; naïve 🙂","messages":[{"role":"assistant","contents":[{"type":"function_call","additional_properties":{"openai":{"item":{"id":"fc_ac489b60e8004f2e93f0afbb","status":"completed","type":"function_call"}}},"call_id":"call_aabbc0d9c1e0429aa58b6d74","name":"lookup","arguments":"{}"}],"message_id":"43b4e057e211816da0eb","author_name":"agent","created_at":"2027-01-02T16:34:35.440699Z","additional_properties":{"openai":{"origin":"responses-6cbc7479"}}},{"role":"tool","contents":[{"type":"function_result","call_id":"call_aabbc0d9c1e0429aa58b6d74","result":"Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. "}],"message_id":"43b4e057e211816da0eb-0","created_at":"2027-01-02T16:34:35.559639Z"},{"role":"assistant","contents":[{"type":"text_reasoning","additional_properties":{"openai":{"item":{"id":"rs_ac5093bac5934b39893951eb","type":"reasoning","summary":[{"type":"summary_text","text":"Let me see"}]}}},"text":"Let me see","id":"rs_ac5093bac5934b39893951eb","protected_data":"encrypted-5896c5832e2f4319900ee314"},{"type":"text","additional_properties":{"openai":{"item":{"id":"msg_a47a684534814f3a8ec7ae09","type":"message","role":"assistant","status":"completed"}}},"text":"It''s on its way; naïve 🙂","id":"msg_a47a684534814f3a8ec7ae09"}],"message_id":"b96a564a4300fe778797","author_name":"agent","created_at":"2027-01-02T16:34:35.695745Z","additional_properties":{"openai":{"origin":"responses-6cbc7479"}}}],"usage":{"input_token_count":12830,"output_token_count":13,"total_token_count":12843,"estimated_calls":1},"finish_reason":"stop","head":"b96a564a4300fe778797","response_id":"01a2d740-bc67-7961-85ff-1fc02d683241"}}' AS BLOB),13,1798907683.651,0,NULL);
CREATE TABLE store (identity TEXT NOT NULL, version BIGINT NOT NULL);
INSERT INTO "store" VALUES('4232c6a44436',5);
CREATE TABLE updates (
    conversation TEXT NOT NULL,
    log_offset BIGINT NOT NULL,
    run TEXT NOT NULL,
    is_delta BOOLEAN NOT NULL,
    body BYTEA NOT NULL,
    PRIMARY KEY (conversation, log_offset)
);
INSERT INTO "updates" VALUES('default/saved-session',1,'01a2d740-bc67-7961-85ff-1fc02d683241',0,CAST('{"contents":[],"merge_mode":"append","event":{"type":"start","message":""}}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',2,'01a2d740-bc67-7961-85ff-1fc02d683241',0,CAST('{"message_id":"c1a439d0f0903572e702","role":"user","contents":[{"type":"text","text":"Where is this?"}],"merge_mode":"append","input_id":"first-turn","created_at":"2027-01-02T16:34:33.918390Z"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',3,'01a2d740-bc67-7961-85ff-1fc02d683241',0,CAST('{"message_id":"2784bb8352430fcb5651","role":"user","contents":[{"type":"data","uri":'||char(0)||'f39b10bf32feda398d939a151daf9bf4576f3236e6bef4cfd324849724d0f940'||char(0)||',"media_type":"application/pdf","name":"a.pdf"}],"merge_mode":"append","input_id":"first-turn","created_at":"2027-01-02T16:34:33.918639Z"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',4,'01a2d740-bc67-7961-85ff-1fc02d683241',1,CAST('{"message_id":"44d46d5375cc55bf7d61","role":"assistant","contents":[{"type":"text","text":"Half ","id":"msg_5940f5d44bd84915a21c8a34"}],"merge_mode":"append","author_name":"agent"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',5,'01a2d740-bc67-7961-85ff-1fc02d683241',1,CAST('{"message_id":"44d46d5375cc55bf7d61","role":"assistant","contents":[{"type":"text","text":"an","id":"msg_5940f5d44bd84915a21c8a34"}],"merge_mode":"append"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',6,'01a2d740-bc67-7961-85ff-1fc02d683241',0,CAST('{"message_id":"44d46d5375cc55bf7d61","role":"assistant","contents":[],"merge_mode":"replace"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',7,'01a2d740-bc67-7961-85ff-1fc02d683241',0,CAST('{"contents":[],"merge_mode":"append","created_at":"2027-01-02T16:34:34.283731Z","event":{"type":"retry","message":"openai:scripted: the connection broke (ClientPayloadError: Response payload is not completed: <TransferEncodingError: 400, message=''Not enough data to satisfy transfer length header.''>)","kind":"network","attempt":1,"delay":0.008898514709909785}}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',8,'01a2d740-bc67-7961-85ff-1fc02d683241',1,CAST('{"message_id":"43b4e057e211816da0eb","role":"assistant","contents":[{"type":"function_call","call_id":"call_aabbc0d9c1e0429aa58b6d74","name":"lookup","arguments":""}],"merge_mode":"append","author_name":"agent"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',9,'01a2d740-bc67-7961-85ff-1fc02d683241',1,CAST('{"message_id":"43b4e057e211816da0eb","role":"assistant","contents":[{"type":"function_call","call_id":"call_aabbc0d9c1e0429aa58b6d74","name":"","arguments":"{}"}],"merge_mode":"append"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',10,'01a2d740-bc67-7961-85ff-1fc02d683241',1,CAST('{"message_id":"43b4e057e211816da0eb","role":"assistant","contents":[{"type":"function_call","additional_properties":{"openai":{"item":{"id":"fc_ac489b60e8004f2e93f0afbb","status":"completed","type":"function_call"}}},"call_id":"call_aabbc0d9c1e0429aa58b6d74","name":"lookup","arguments":""}],"merge_mode":"append"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',11,'01a2d740-bc67-7961-85ff-1fc02d683241',1,CAST('{"message_id":"43b4e057e211816da0eb","role":"assistant","contents":[],"merge_mode":"append","additional_properties":{"openai":{"origin":"responses-6cbc7479"}}}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',12,'01a2d740-bc67-7961-85ff-1fc02d683241',0,CAST('{"message_id":"43b4e057e211816da0eb","role":"assistant","contents":[{"type":"usage","merge_mode":"replace","usage_details":{"input_token_count":7098,"output_token_count":4,"total_token_count":7102,"estimated_calls":1}}],"merge_mode":"append","author_name":"agent","created_at":"2027-01-02T16:34:35.440699Z","finish_reason":"tool_calls"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',13,'01a2d740-bc67-7961-85ff-1fc02d683241',0,CAST('{"message_id":"43b4e057e211816da0eb-0","role":"tool","contents":[{"type":"function_result","call_id":"call_aabbc0d9c1e0429aa58b6d74","result":"Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. "}],"merge_mode":"append","created_at":"2027-01-02T16:34:35.559639Z"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',14,'01a2d740-bc67-7961-85ff-1fc02d683241',1,CAST('{"message_id":"b96a564a4300fe778797","role":"assistant","contents":[{"type":"text_reasoning","text":"Let ","id":"rs_ac5093bac5934b39893951eb"}],"merge_mode":"append","author_name":"agent"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',15,'01a2d740-bc67-7961-85ff-1fc02d683241',1,CAST('{"message_id":"b96a564a4300fe778797","role":"assistant","contents":[{"type":"text_reasoning","text":"me ","id":"rs_ac5093bac5934b39893951eb"}],"merge_mode":"append"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',16,'01a2d740-bc67-7961-85ff-1fc02d683241',1,CAST('{"message_id":"b96a564a4300fe778797","role":"assistant","contents":[{"type":"text_reasoning","text":"see","id":"rs_ac5093bac5934b39893951eb"}],"merge_mode":"append"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',17,'01a2d740-bc67-7961-85ff-1fc02d683241',1,CAST('{"message_id":"b96a564a4300fe778797","role":"assistant","contents":[{"type":"text_reasoning","additional_properties":{"openai":{"item":{"id":"rs_ac5093bac5934b39893951eb","type":"reasoning","summary":[{"type":"summary_text","text":"Let me see"}]}}},"text":"","id":"rs_ac5093bac5934b39893951eb","protected_data":"encrypted-5896c5832e2f4319900ee314"}],"merge_mode":"append"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',18,'01a2d740-bc67-7961-85ff-1fc02d683241',1,CAST('{"message_id":"b96a564a4300fe778797","role":"assistant","contents":[{"type":"text","text":"It''s ","id":"msg_a47a684534814f3a8ec7ae09"}],"merge_mode":"append"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',19,'01a2d740-bc67-7961-85ff-1fc02d683241',1,CAST('{"message_id":"b96a564a4300fe778797","role":"assistant","contents":[{"type":"text","text":"on ","id":"msg_a47a684534814f3a8ec7ae09"}],"merge_mode":"append"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',20,'01a2d740-bc67-7961-85ff-1fc02d683241',1,CAST('{"message_id":"b96a564a4300fe778797","role":"assistant","contents":[{"type":"text","text":"its ","id":"msg_a47a684534814f3a8ec7ae09"}],"merge_mode":"append"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',21,'01a2d740-bc67-7961-85ff-1fc02d683241',1,CAST('{"message_id":"b96a564a4300fe778797","role":"assistant","contents":[{"type":"text","text":"way; ","id":"msg_a47a684534814f3a8ec7ae09"}],"merge_mode":"append"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',22,'01a2d740-bc67-7961-85ff-1fc02d683241',1,CAST('{"message_id":"b96a564a4300fe778797","role":"assistant","contents":[{"type":"text","text":"naïve ","id":"msg_a47a684534814f3a8ec7ae09"}],"merge_mode":"append"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',23,'01a2d740-bc67-7961-85ff-1fc02d683241',1,CAST('{"message_id":"b96a564a4300fe778797","role":"assistant","contents":[{"type":"text","text":"🙂","id":"msg_a47a684534814f3a8ec7ae09"}],"merge_mode":"append"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',24,'01a2d740-bc67-7961-85ff-1fc02d683241',1,CAST('{"message_id":"b96a564a4300fe778797","role":"assistant","contents":[{"type":"text","additional_properties":{"openai":{"item":{"id":"msg_a47a684534814f3a8ec7ae09","type":"message","role":"assistant","status":"completed"}}},"text":"","id":"msg_a47a684534814f3a8ec7ae09"}],"merge_mode":"append"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',25,'01a2d740-bc67-7961-85ff-1fc02d683241',1,CAST('{"message_id":"b96a564a4300fe778797","role":"assistant","contents":[],"merge_mode":"append","additional_properties":{"openai":{"origin":"responses-6cbc7479"}}}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',26,'01a2d740-bc67-7961-85ff-1fc02d683241',0,CAST('{"message_id":"b96a564a4300fe778797","role":"assistant","contents":[{"type":"usage","merge_mode":"replace","usage_details":{"input_token_count":12830,"output_token_count":13,"total_token_count":12843,"estimated_calls":1}}],"merge_mode":"append","author_name":"agent","created_at":"2027-01-02T16:34:35.695745Z","finish_reason":"stop"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',27,'01a2d740-c512-77f6-81bb-f059fb385596',0,CAST('{"contents":[],"merge_mode":"append","event":{"type":"start","message":""}}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',28,'01a2d740-c512-77f6-81bb-f059fb385596',0,CAST('{"message_id":"1767749f2e6054afe6e4","role":"user","contents":[{"type":"text","text":"This fails"}],"merge_mode":"append","input_id":"c88932fc-e177-4888-9eb9-b04889f03391","created_at":"2027-01-02T16:34:36.131680Z"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',29,'01a2d740-c7b0-7999-a785-69d988d7ea36',0,CAST('{"contents":[],"merge_mode":"append","event":{"type":"start","message":""}}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',30,'01a2d740-c7b0-7999-a785-69d988d7ea36',0,CAST('{"message_id":"bf823cb4b4fcca97efcf","role":"user","contents":[{"type":"text","text":"Bye"}],"merge_mode":"append","input_id":"175fca95-2a90-463e-a680-84342242a58e","created_at":"2027-01-02T16:34:36.894138Z"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',31,'01a2d740-c7b0-7999-a785-69d988d7ea36',1,CAST('{"message_id":"8b884b32924b112c77de","role":"assistant","contents":[{"type":"text","text":"Goodbye.","id":"msg_45fe850b8e434982b604b9d0"}],"merge_mode":"append","author_name":"agent"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',32,'01a2d740-c7b0-7999-a785-69d988d7ea36',1,CAST('{"message_id":"8b884b32924b112c77de","role":"assistant","contents":[{"type":"text","additional_properties":{"openai":{"item":{"id":"msg_45fe850b8e434982b604b9d0","type":"message","role":"assistant","status":"completed"}}},"text":"","id":"msg_45fe850b8e434982b604b9d0"}],"merge_mode":"append"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',33,'01a2d740-c7b0-7999-a785-69d988d7ea36',1,CAST('{"message_id":"8b884b32924b112c77de","role":"assistant","contents":[],"merge_mode":"append","additional_properties":{"openai":{"origin":"responses-6cbc7479"}}}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',34,'01a2d740-c7b0-7999-a785-69d988d7ea36',0,CAST('{"message_id":"8b884b32924b112c77de","role":"assistant","contents":[{"type":"usage","merge_mode":"replace","usage_details":{"input_token_count":5838,"output_token_count":2,"total_token_count":5840}}],"merge_mode":"append","author_name":"agent","created_at":"2027-01-02T16:34:36.972317Z","finish_reason":"stop"}' AS BLOB));
CREATE TABLE uploads (
    conversation TEXT NOT NULL,
    id TEXT NOT NULL,
    body BYTEA NOT NULL,
    heir TEXT,
    PRIMARY KEY (conversation, id)
);
CREATE INDEX conversations_by_owner ON conversations (owner) WHERE owner IS NOT NULL;
CREATE INDEX messages_by_id ON messages (id);
CREATE INDEX blob_uses_by_hash ON blob_uses (hash);
CREATE INDEX labels_by_value ON labels (name, value, conversation);
CREATE INDEX forks_by_source ON forks (source);
CREATE INDEX spend_by_account ON spend (account);
CREATE INDEX spend_labels_by_value ON spend_labels (name, value, account);
CREATE INDEX reservations_by_budget ON reservations (budget, due);
CREATE INDEX batch_requests_by_conversation ON batch_requests (conversation);
CREATE INDEX batch_requests_by_tag ON batch_requests (tag, id);
CREATE INDEX batch_requests_queued ON batch_requests (queue, pool, queued_at, id)
    WHERE tag IS NULL AND NOT is_done;
CREATE INDEX batch_requests_untold ON batch_requests (queue, pool, id)
    WHERE is_open AND NOT is_told;
CREATE INDEX batch_bodies_by_conversation ON batch_bodies (conversation);
CREATE UNIQUE INDEX job_inputs_by_key ON job_inputs (key_hash);
CREATE INDEX job_items_by_state ON job_items (conversation, state, position);
CREATE INDEX job_items_by_place ON job_items (conversation, place) WHERE place IS NOT NULL;
CREATE INDEX job_items_by_run ON job_items (run_key) WHERE run_key IS NOT NULL;
COMMIT;
