BEGIN TRANSACTION;
CREATE TABLE ambiguous_ids (
    until DOUBLE PRECISION NOT NULL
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
INSERT INTO "catalog" VALUES('default','sqlite','agent','{"name":"agent","screens_input":false,"handoffs":[],"worker_middleware":[]}');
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
INSERT INTO "conversations" VALUES('default/saved-session','01a2d5c8-bdee-75fb-b06d-f6367bc95708','01a2d5c8-bdee-75fb-b06d-f6367bc95708',1.0,1,9,'9db12f81c1b71e33ad32',NULL,NULL,34,1.79888303258538818354e+09,NULL,5840,0,NULL,NULL,'{}','{}',NULL);
CREATE TABLE drafts (
    conversation TEXT NOT NULL,
    after_offset BIGINT NOT NULL,
    id TEXT NOT NULL,
    started_at DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (conversation, after_offset)
);
INSERT INTO "drafts" VALUES('default/saved-session',3,'0699b0e63bdfba745098',1.7988830313147075176e+09);
INSERT INTO "drafts" VALUES('default/saved-session',7,'e376084ed6e0fb6eff7c',1.79888303239878582953e+09);
INSERT INTO "drafts" VALUES('default/saved-session',13,'64cb9b6790977be163f3',1.79888303244659757615e+09);
INSERT INTO "drafts" VALUES('default/saved-session',28,'cef5a8c6f4835cd6dddf',1.79888303251749944689e+09);
INSERT INTO "drafts" VALUES('default/saved-session',30,'9db12f81c1b71e33ad32',1.79888303257871389386e+09);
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
INSERT INTO "endings" VALUES('default/saved-session','01a2d5c8-bdaa-7c3a-b45d-b3189fb7292b',28,CAST('{"run":"01a2d5c8-bdaa-7c3a-b45d-b3189fb7292b","status":{"cost":0.0,"state":"failed","agent":"agent","step":1,"usage":{"input_token_count":0,"output_token_count":0,"total_token_count":0},"pending_approvals":[],"queued":0,"error":{"kind":"auth","message":"openai:scripted answered 401: The scripted provider failed this request."}}}' AS BLOB));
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
INSERT INTO "inputs" VALUES('default/saved-session','first-turn','01a2d5c8-b8f5-74fd-ba70-d3fedb175f6f',1);
INSERT INTO "inputs" VALUES('default/saved-session','59c33338-4fd2-44c4-91e8-43e92ba71bbc','01a2d5c8-bdaa-7c3a-b45d-b3189fb7292b',6);
INSERT INTO "inputs" VALUES('default/saved-session','95bd21a6-046e-4c34-aaf0-614e7d9a332b','01a2d5c8-bdee-75fb-b06d-f6367bc95708',7);
CREATE TABLE labels (
    conversation TEXT NOT NULL,
    name TEXT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (conversation, name)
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
INSERT INTO "messages" VALUES('default/saved-session','72d856e1504d8376a4f0',NULL,1,'01a2d5c8-b8f5-74fd-ba70-d3fedb175f6f',1,CAST('{"role":"user","contents":[{"type":"text","text":"Where is this?"}],"message_id":"72d856e1504d8376a4f0","input_id":"first-turn","created_at":"2027-01-02T09:43:51.313117Z"}' AS BLOB));
INSERT INTO "messages" VALUES('default/saved-session','64111774d74d911befc2','72d856e1504d8376a4f0',2,'01a2d5c8-b8f5-74fd-ba70-d3fedb175f6f',1,CAST('{"role":"user","contents":[{"type":"data","uri":'||char(0)||'f39b10bf32feda398d939a151daf9bf4576f3236e6bef4cfd324849724d0f940'||char(0)||',"media_type":"application/pdf","name":"a.pdf"}],"message_id":"64111774d74d911befc2","input_id":"first-turn","created_at":"2027-01-02T09:43:51.313248Z"}' AS BLOB));
INSERT INTO "messages" VALUES('default/saved-session','e376084ed6e0fb6eff7c','64111774d74d911befc2',3,'01a2d5c8-b8f5-74fd-ba70-d3fedb175f6f',1,CAST('{"role":"assistant","contents":[{"type":"function_call","additional_properties":{"openai":{"item":{"id":"fc_1d3bb3b664844ce1b91ad767","status":"completed","type":"function_call"}}},"call_id":"call_7071300ee973498c925f2e8d","name":"lookup","arguments":"{}"}],"message_id":"e376084ed6e0fb6eff7c","author_name":"agent","created_at":"2027-01-02T09:43:52.406616Z","additional_properties":{"openai":{"origin":"responses-293e177c"}}}' AS BLOB));
INSERT INTO "messages" VALUES('default/saved-session','1c9d716aba4150d9895a','e376084ed6e0fb6eff7c',4,'01a2d5c8-b8f5-74fd-ba70-d3fedb175f6f',2,CAST('{"role":"tool","contents":[{"type":"function_result","call_id":"call_7071300ee973498c925f2e8d","result":"Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. "}],"message_id":"e376084ed6e0fb6eff7c-0","created_at":"2027-01-02T09:43:52.427590Z"}' AS BLOB));
INSERT INTO "messages" VALUES('default/saved-session','64cb9b6790977be163f3','1c9d716aba4150d9895a',5,'01a2d5c8-b8f5-74fd-ba70-d3fedb175f6f',2,CAST('{"role":"assistant","contents":[{"type":"text_reasoning","additional_properties":{"openai":{"item":{"id":"rs_4ffd9c326a5b46a2b078aece","type":"reasoning","summary":[{"type":"summary_text","text":"Let me see"}]}}},"text":"Let me see","id":"rs_4ffd9c326a5b46a2b078aece","protected_data":"encrypted-eedc9d27a2af4b468ce99683"},{"type":"text","additional_properties":{"openai":{"item":{"id":"msg_58440b08ee404105a4e34255","type":"message","role":"assistant","status":"completed"}}},"text":"It''s on its way; naïve 🙂","id":"msg_58440b08ee404105a4e34255"}],"message_id":"64cb9b6790977be163f3","author_name":"agent","created_at":"2027-01-02T09:43:52.458360Z","additional_properties":{"openai":{"origin":"responses-293e177c"}}}' AS BLOB));
INSERT INTO "messages" VALUES('default/saved-session','a6b05eaaa2722c535b48','64cb9b6790977be163f3',6,'01a2d5c8-bdaa-7c3a-b45d-b3189fb7292b',1,CAST('{"role":"user","contents":[{"type":"text","text":"This fails"}],"message_id":"a6b05eaaa2722c535b48","input_id":"59c33338-4fd2-44c4-91e8-43e92ba71bbc","created_at":"2027-01-02T09:43:52.516792Z"}' AS BLOB));
INSERT INTO "messages" VALUES('default/saved-session','4b3ec6ecff1b40430238','a6b05eaaa2722c535b48',7,'01a2d5c8-bdee-75fb-b06d-f6367bc95708',1,CAST('{"role":"user","contents":[{"type":"text","text":"Bye"}],"message_id":"4b3ec6ecff1b40430238","input_id":"95bd21a6-046e-4c34-aaf0-614e7d9a332b","created_at":"2027-01-02T09:43:52.578269Z"}' AS BLOB));
INSERT INTO "messages" VALUES('default/saved-session','9db12f81c1b71e33ad32','4b3ec6ecff1b40430238',8,'01a2d5c8-bdee-75fb-b06d-f6367bc95708',1,CAST('{"role":"assistant","contents":[{"type":"text","additional_properties":{"openai":{"item":{"id":"msg_121a0dfde2a64ac7b72d8a38","type":"message","role":"assistant","status":"completed"}}},"text":"Goodbye.","id":"msg_121a0dfde2a64ac7b72d8a38"}],"message_id":"9db12f81c1b71e33ad32","author_name":"agent","created_at":"2027-01-02T09:43:52.584324Z","additional_properties":{"openai":{"origin":"responses-293e177c"}}}' AS BLOB));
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
INSERT INTO "model_calls" VALUES('default/saved-session','01a2d5c8-b8f5-74fd-ba70-d3fedb175f6f','0699b0e63bdfba745098',1,'agent',NULL,1.79888303131335663791e+09,'openai:scripted',0,6.19361400604248046875e-02,'network',1531,2,1533,0,0,0,'{"estimated_calls": 1}',NULL,CAST('{"head":"64111774d74d911befc2","settings":"e7955e391561095f33602c11714e5601f6e8fb6ce13eb730ecacbd6f356706c7","kept":0,"pieces":[[0,2]]}' AS BLOB),0.0);
INSERT INTO "model_calls" VALUES('default/saved-session','01a2d5c8-b8f5-74fd-ba70-d3fedb175f6f','e376084ed6e0fb6eff7c',1,'agent',NULL,1.79888303239845108979e+09,'openai:scripted',0,9.2871189117431640625e-03,'answered',5567,2,5569,0,0,0,NULL,NULL,CAST('{"head":"64111774d74d911befc2","settings":"e7955e391561095f33602c11714e5601f6e8fb6ce13eb730ecacbd6f356706c7","kept":0,"pieces":[[0,2]]}' AS BLOB),0.0);
INSERT INTO "model_calls" VALUES('default/saved-session','01a2d5c8-b8f5-74fd-ba70-d3fedb175f6f','64cb9b6790977be163f3',2,'agent',NULL,1798883032.44618,'openai:scripted',0,1.39801502227783203125e-02,'answered',5732,9,5741,0,0,0,NULL,NULL,CAST('{"head":"1c9d716aba4150d9895a","settings":"e7955e391561095f33602c11714e5601f6e8fb6ce13eb730ecacbd6f356706c7","kept":0,"pieces":[[0,4]]}' AS BLOB),0.0);
INSERT INTO "model_calls" VALUES('default/saved-session','01a2d5c8-bdaa-7c3a-b45d-b3189fb7292b','cef5a8c6f4835cd6dddf',1,'agent',NULL,1.79888303251699304581e+09,'openai:scripted',0,7.7936649322509765625e-03,'auth',0,0,0,0,0,0,NULL,0.0,CAST('{"head":"a6b05eaaa2722c535b48","settings":"e7955e391561095f33602c11714e5601f6e8fb6ce13eb730ecacbd6f356706c7","kept":0,"pieces":[[0,6]]}' AS BLOB),0.0);
INSERT INTO "model_calls" VALUES('default/saved-session','01a2d5c8-bdee-75fb-b06d-f6367bc95708','9db12f81c1b71e33ad32',1,'agent',NULL,1.79888303257838559146e+09,'openai:scripted',0,6.7958831787109375e-03,'answered',5838,2,5840,0,0,0,NULL,NULL,CAST('{"head":"4b3ec6ecff1b40430238","settings":"e7955e391561095f33602c11714e5601f6e8fb6ce13eb730ecacbd6f356706c7","kept":0,"pieces":[[0,7]]}' AS BLOB),0.0);
CREATE TABLE namespaces (
    name TEXT PRIMARY KEY,
    id TEXT NOT NULL,
    address TEXT NOT NULL
);
INSERT INTO "namespaces" VALUES('default','01a2d5c8-b16a-753f-a81c-55dc909bffdc','127.0.0.1:32891');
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
CREATE TABLE runs (
    conversation TEXT NOT NULL,
    run TEXT NOT NULL,
    base TEXT,
    first_offset BIGINT NOT NULL,
    began_at DOUBLE PRECISION NOT NULL,
    settings BYTEA NOT NULL, follows TEXT, reset_into TEXT, displaced TEXT, repeats TEXT,
    PRIMARY KEY (conversation, run)
);
INSERT INTO "runs" VALUES('default/saved-session','01a2d5c8-b8f5-74fd-ba70-d3fedb175f6f',NULL,1,1.79888303131144714356e+09,CAST('{"agent":"agent","session":true}' AS BLOB),NULL,NULL,NULL,NULL);
INSERT INTO "runs" VALUES('default/saved-session','01a2d5c8-bdaa-7c3a-b45d-b3189fb7292b','64cb9b6790977be163f3',27,1.79888303251160597802e+09,CAST('{"agent":"agent","session":true}' AS BLOB),'01a2d5c8-b8f5-74fd-ba70-d3fedb175f6f',NULL,NULL,NULL);
INSERT INTO "runs" VALUES('default/saved-session','01a2d5c8-bdee-75fb-b06d-f6367bc95708','a6b05eaaa2722c535b48',29,1.7988830325740926266e+09,CAST('{"agent":"agent","session":true}' AS BLOB),'01a2d5c8-bdaa-7c3a-b45d-b3189fb7292b',NULL,NULL,NULL);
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
INSERT INTO "steps" VALUES('default/saved-session','turn-1','01a2d5c8-bdee-75fb-b06d-f6367bc95708',1.79888303257164692879e+09,1,CAST('{"head":"9db12f81c1b71e33ad32","store":"344f99aabaae","policy":{"limits":{},"searchable":true,"keeps_start_attributes":true},"usage":{"input_token_count":5838,"output_token_count":2,"total_token_count":5840,"unpriced_calls":1},"cost":0.0,"finish_reason":"stop","text":"Goodbye.","question":"Bye","said":[{"role":"user","text":"Where is this?"},{"role":"user","text":"[a.pdf]"},{"role":"assistant","text":"It''s on its way; naïve 🙂"},{"role":"user","text":"This fails"},{"role":"user","text":"Bye"}],"result":{"text":"Goodbye.","answer":"Goodbye.","messages":[{"role":"assistant","contents":[{"type":"text","additional_properties":{"openai":{"item":{"id":"msg_121a0dfde2a64ac7b72d8a38","type":"message","role":"assistant","status":"completed"}}},"text":"Goodbye.","id":"msg_121a0dfde2a64ac7b72d8a38"}],"message_id":"9db12f81c1b71e33ad32","author_name":"agent","created_at":"2027-01-02T09:43:52.584324Z","additional_properties":{"openai":{"origin":"responses-293e177c"}}}],"usage":{"input_token_count":5838,"output_token_count":2,"total_token_count":5840},"finish_reason":"stop","head":"9db12f81c1b71e33ad32","response_id":"01a2d5c8-bdee-75fb-b06d-f6367bc95708"},"agent":"agent"}' AS BLOB),30,1.79888304057421612742e+09,0,NULL);
INSERT INTO "steps" VALUES('default/saved-session','turn-2','01a2d5c8-bdaa-7c3a-b45d-b3189fb7292b',1.79888303253620409965e+09,1,CAST('{"head":"a6b05eaaa2722c535b48","store":"344f99aabaae","agent":"agent"}' AS BLOB),28,1.79888304053889107707e+09,0,NULL);
INSERT INTO "steps" VALUES('default/saved-session','e376084ed6e0fb6eff7c-0','01a2d5c8-b8f5-74fd-ba70-d3fedb175f6f',1.7988830324223539829e+09,1,CAST('{"role":"tool","contents":[{"type":"function_result","call_id":"call_7071300ee973498c925f2e8d","result":"Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. "}],"message_id":"e376084ed6e0fb6eff7c-0","created_at":"2027-01-02T09:43:52.427590Z"}' AS BLOB),12,1.79888304042627406118e+09,0,NULL);
INSERT INTO "steps" VALUES('default/saved-session','turn-3','01a2d5c8-b8f5-74fd-ba70-d3fedb175f6f',1.79888303244072794914e+09,1,CAST('{"head":"64cb9b6790977be163f3","store":"344f99aabaae","usage":{"input_token_count":5732,"output_token_count":9,"total_token_count":5741,"unpriced_calls":1},"cost":0.0,"finish_reason":"stop","text":"It''s on its way; naïve 🙂","result":{"text":"It''s on its way; naïve 🙂","answer":"It''s on its way; naïve 🙂","messages":[{"role":"assistant","contents":[{"type":"function_call","additional_properties":{"openai":{"item":{"id":"fc_1d3bb3b664844ce1b91ad767","status":"completed","type":"function_call"}}},"call_id":"call_7071300ee973498c925f2e8d","name":"lookup","arguments":"{}"}],"message_id":"e376084ed6e0fb6eff7c","author_name":"agent","created_at":"2027-01-02T09:43:52.406616Z","additional_properties":{"openai":{"origin":"responses-293e177c"}}},{"role":"tool","contents":[{"type":"function_result","call_id":"call_7071300ee973498c925f2e8d","result":"Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. "}],"message_id":"e376084ed6e0fb6eff7c-0","created_at":"2027-01-02T09:43:52.427590Z"},{"role":"assistant","contents":[{"type":"text_reasoning","additional_properties":{"openai":{"item":{"id":"rs_4ffd9c326a5b46a2b078aece","type":"reasoning","summary":[{"type":"summary_text","text":"Let me see"}]}}},"text":"Let me see","id":"rs_4ffd9c326a5b46a2b078aece","protected_data":"encrypted-eedc9d27a2af4b468ce99683"},{"type":"text","additional_properties":{"openai":{"item":{"id":"msg_58440b08ee404105a4e34255","type":"message","role":"assistant","status":"completed"}}},"text":"It''s on its way; naïve 🙂","id":"msg_58440b08ee404105a4e34255"}],"message_id":"64cb9b6790977be163f3","author_name":"agent","created_at":"2027-01-02T09:43:52.458360Z","additional_properties":{"openai":{"origin":"responses-293e177c"}}}],"usage":{"input_token_count":12830,"output_token_count":13,"total_token_count":12843,"estimated_calls":1},"finish_reason":"stop","head":"64cb9b6790977be163f3","response_id":"01a2d5c8-b8f5-74fd-ba70-d3fedb175f6f"}}' AS BLOB),13,1.7988830404446895122e+09,0,NULL);
CREATE TABLE store (identity TEXT NOT NULL, version BIGINT NOT NULL);
INSERT INTO "store" VALUES('344f99aabaae',3);
CREATE TABLE updates (
    conversation TEXT NOT NULL,
    log_offset BIGINT NOT NULL,
    run TEXT NOT NULL,
    is_delta BOOLEAN NOT NULL,
    body BYTEA NOT NULL,
    PRIMARY KEY (conversation, log_offset)
);
INSERT INTO "updates" VALUES('default/saved-session',1,'01a2d5c8-b8f5-74fd-ba70-d3fedb175f6f',0,CAST('{"contents":[],"merge_mode":"append","event":{"type":"start","message":""}}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',2,'01a2d5c8-b8f5-74fd-ba70-d3fedb175f6f',0,CAST('{"message_id":"72d856e1504d8376a4f0","role":"user","contents":[{"type":"text","text":"Where is this?"}],"merge_mode":"append","input_id":"first-turn","created_at":"2027-01-02T09:43:51.313117Z"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',3,'01a2d5c8-b8f5-74fd-ba70-d3fedb175f6f',0,CAST('{"message_id":"64111774d74d911befc2","role":"user","contents":[{"type":"data","uri":'||char(0)||'f39b10bf32feda398d939a151daf9bf4576f3236e6bef4cfd324849724d0f940'||char(0)||',"media_type":"application/pdf","name":"a.pdf"}],"merge_mode":"append","input_id":"first-turn","created_at":"2027-01-02T09:43:51.313248Z"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',4,'01a2d5c8-b8f5-74fd-ba70-d3fedb175f6f',1,CAST('{"message_id":"0699b0e63bdfba745098","role":"assistant","contents":[{"type":"text","text":"Half ","id":"msg_79717c1834da4103892f5cf7"}],"merge_mode":"append","author_name":"agent"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',5,'01a2d5c8-b8f5-74fd-ba70-d3fedb175f6f',1,CAST('{"message_id":"0699b0e63bdfba745098","role":"assistant","contents":[{"type":"text","text":"an","id":"msg_79717c1834da4103892f5cf7"}],"merge_mode":"append"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',6,'01a2d5c8-b8f5-74fd-ba70-d3fedb175f6f',0,CAST('{"message_id":"0699b0e63bdfba745098","role":"assistant","contents":[],"merge_mode":"replace"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',7,'01a2d5c8-b8f5-74fd-ba70-d3fedb175f6f',0,CAST('{"contents":[],"merge_mode":"append","event":{"type":"retry","message":"openai:scripted: the connection broke (RemoteProtocolError: peer closed connection without sending complete message body (incomplete chunked read))","kind":"network","attempt":1,"delay":0.010910348287826128}}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',8,'01a2d5c8-b8f5-74fd-ba70-d3fedb175f6f',1,CAST('{"message_id":"e376084ed6e0fb6eff7c","role":"assistant","contents":[{"type":"function_call","call_id":"call_7071300ee973498c925f2e8d","name":"lookup","arguments":""}],"merge_mode":"append","author_name":"agent"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',9,'01a2d5c8-b8f5-74fd-ba70-d3fedb175f6f',1,CAST('{"message_id":"e376084ed6e0fb6eff7c","role":"assistant","contents":[{"type":"function_call","call_id":"call_7071300ee973498c925f2e8d","name":"","arguments":"{}"}],"merge_mode":"append"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',10,'01a2d5c8-b8f5-74fd-ba70-d3fedb175f6f',1,CAST('{"message_id":"e376084ed6e0fb6eff7c","role":"assistant","contents":[{"type":"function_call","additional_properties":{"openai":{"item":{"id":"fc_1d3bb3b664844ce1b91ad767","status":"completed","type":"function_call"}}},"call_id":"call_7071300ee973498c925f2e8d","name":"lookup","arguments":""}],"merge_mode":"append"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',11,'01a2d5c8-b8f5-74fd-ba70-d3fedb175f6f',1,CAST('{"message_id":"e376084ed6e0fb6eff7c","role":"assistant","contents":[],"merge_mode":"append","additional_properties":{"openai":{"origin":"responses-293e177c"}}}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',12,'01a2d5c8-b8f5-74fd-ba70-d3fedb175f6f',0,CAST('{"message_id":"e376084ed6e0fb6eff7c","role":"assistant","contents":[{"type":"usage","merge_mode":"replace","usage_details":{"input_token_count":7098,"output_token_count":4,"total_token_count":7102,"estimated_calls":1}}],"merge_mode":"append","author_name":"agent","created_at":"2027-01-02T09:43:52.406616Z","finish_reason":"tool_calls"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',13,'01a2d5c8-b8f5-74fd-ba70-d3fedb175f6f',0,CAST('{"message_id":"e376084ed6e0fb6eff7c-0","role":"tool","contents":[{"type":"function_result","call_id":"call_7071300ee973498c925f2e8d","result":"Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. "}],"merge_mode":"append","created_at":"2027-01-02T09:43:52.427590Z"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',14,'01a2d5c8-b8f5-74fd-ba70-d3fedb175f6f',1,CAST('{"message_id":"64cb9b6790977be163f3","role":"assistant","contents":[{"type":"text_reasoning","text":"Let ","id":"rs_4ffd9c326a5b46a2b078aece"}],"merge_mode":"append","author_name":"agent"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',15,'01a2d5c8-b8f5-74fd-ba70-d3fedb175f6f',1,CAST('{"message_id":"64cb9b6790977be163f3","role":"assistant","contents":[{"type":"text_reasoning","text":"me ","id":"rs_4ffd9c326a5b46a2b078aece"}],"merge_mode":"append"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',16,'01a2d5c8-b8f5-74fd-ba70-d3fedb175f6f',1,CAST('{"message_id":"64cb9b6790977be163f3","role":"assistant","contents":[{"type":"text_reasoning","text":"see","id":"rs_4ffd9c326a5b46a2b078aece"}],"merge_mode":"append"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',17,'01a2d5c8-b8f5-74fd-ba70-d3fedb175f6f',1,CAST('{"message_id":"64cb9b6790977be163f3","role":"assistant","contents":[{"type":"text_reasoning","additional_properties":{"openai":{"item":{"id":"rs_4ffd9c326a5b46a2b078aece","type":"reasoning","summary":[{"type":"summary_text","text":"Let me see"}]}}},"text":"","id":"rs_4ffd9c326a5b46a2b078aece","protected_data":"encrypted-eedc9d27a2af4b468ce99683"}],"merge_mode":"append"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',18,'01a2d5c8-b8f5-74fd-ba70-d3fedb175f6f',1,CAST('{"message_id":"64cb9b6790977be163f3","role":"assistant","contents":[{"type":"text","text":"It''s ","id":"msg_58440b08ee404105a4e34255"}],"merge_mode":"append"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',19,'01a2d5c8-b8f5-74fd-ba70-d3fedb175f6f',1,CAST('{"message_id":"64cb9b6790977be163f3","role":"assistant","contents":[{"type":"text","text":"on ","id":"msg_58440b08ee404105a4e34255"}],"merge_mode":"append"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',20,'01a2d5c8-b8f5-74fd-ba70-d3fedb175f6f',1,CAST('{"message_id":"64cb9b6790977be163f3","role":"assistant","contents":[{"type":"text","text":"its ","id":"msg_58440b08ee404105a4e34255"}],"merge_mode":"append"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',21,'01a2d5c8-b8f5-74fd-ba70-d3fedb175f6f',1,CAST('{"message_id":"64cb9b6790977be163f3","role":"assistant","contents":[{"type":"text","text":"way; ","id":"msg_58440b08ee404105a4e34255"}],"merge_mode":"append"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',22,'01a2d5c8-b8f5-74fd-ba70-d3fedb175f6f',1,CAST('{"message_id":"64cb9b6790977be163f3","role":"assistant","contents":[{"type":"text","text":"naïve ","id":"msg_58440b08ee404105a4e34255"}],"merge_mode":"append"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',23,'01a2d5c8-b8f5-74fd-ba70-d3fedb175f6f',1,CAST('{"message_id":"64cb9b6790977be163f3","role":"assistant","contents":[{"type":"text","text":"🙂","id":"msg_58440b08ee404105a4e34255"}],"merge_mode":"append"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',24,'01a2d5c8-b8f5-74fd-ba70-d3fedb175f6f',1,CAST('{"message_id":"64cb9b6790977be163f3","role":"assistant","contents":[{"type":"text","additional_properties":{"openai":{"item":{"id":"msg_58440b08ee404105a4e34255","type":"message","role":"assistant","status":"completed"}}},"text":"","id":"msg_58440b08ee404105a4e34255"}],"merge_mode":"append"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',25,'01a2d5c8-b8f5-74fd-ba70-d3fedb175f6f',1,CAST('{"message_id":"64cb9b6790977be163f3","role":"assistant","contents":[],"merge_mode":"append","additional_properties":{"openai":{"origin":"responses-293e177c"}}}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',26,'01a2d5c8-b8f5-74fd-ba70-d3fedb175f6f',0,CAST('{"message_id":"64cb9b6790977be163f3","role":"assistant","contents":[{"type":"usage","merge_mode":"replace","usage_details":{"input_token_count":12830,"output_token_count":13,"total_token_count":12843,"estimated_calls":1}}],"merge_mode":"append","author_name":"agent","created_at":"2027-01-02T09:43:52.458360Z","finish_reason":"stop"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',27,'01a2d5c8-bdaa-7c3a-b45d-b3189fb7292b',0,CAST('{"contents":[],"merge_mode":"append","event":{"type":"start","message":""}}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',28,'01a2d5c8-bdaa-7c3a-b45d-b3189fb7292b',0,CAST('{"message_id":"a6b05eaaa2722c535b48","role":"user","contents":[{"type":"text","text":"This fails"}],"merge_mode":"append","input_id":"59c33338-4fd2-44c4-91e8-43e92ba71bbc","created_at":"2027-01-02T09:43:52.516792Z"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',29,'01a2d5c8-bdee-75fb-b06d-f6367bc95708',0,CAST('{"contents":[],"merge_mode":"append","event":{"type":"start","message":""}}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',30,'01a2d5c8-bdee-75fb-b06d-f6367bc95708',0,CAST('{"message_id":"4b3ec6ecff1b40430238","role":"user","contents":[{"type":"text","text":"Bye"}],"merge_mode":"append","input_id":"95bd21a6-046e-4c34-aaf0-614e7d9a332b","created_at":"2027-01-02T09:43:52.578269Z"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',31,'01a2d5c8-bdee-75fb-b06d-f6367bc95708',1,CAST('{"message_id":"9db12f81c1b71e33ad32","role":"assistant","contents":[{"type":"text","text":"Goodbye.","id":"msg_121a0dfde2a64ac7b72d8a38"}],"merge_mode":"append","author_name":"agent"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',32,'01a2d5c8-bdee-75fb-b06d-f6367bc95708',1,CAST('{"message_id":"9db12f81c1b71e33ad32","role":"assistant","contents":[{"type":"text","additional_properties":{"openai":{"item":{"id":"msg_121a0dfde2a64ac7b72d8a38","type":"message","role":"assistant","status":"completed"}}},"text":"","id":"msg_121a0dfde2a64ac7b72d8a38"}],"merge_mode":"append"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',33,'01a2d5c8-bdee-75fb-b06d-f6367bc95708',1,CAST('{"message_id":"9db12f81c1b71e33ad32","role":"assistant","contents":[],"merge_mode":"append","additional_properties":{"openai":{"origin":"responses-293e177c"}}}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',34,'01a2d5c8-bdee-75fb-b06d-f6367bc95708',0,CAST('{"message_id":"9db12f81c1b71e33ad32","role":"assistant","contents":[{"type":"usage","merge_mode":"replace","usage_details":{"input_token_count":5838,"output_token_count":2,"total_token_count":5840}}],"merge_mode":"append","author_name":"agent","created_at":"2027-01-02T09:43:52.584324Z","finish_reason":"stop"}' AS BLOB));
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
COMMIT;
