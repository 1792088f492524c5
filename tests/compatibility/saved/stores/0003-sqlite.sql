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
INSERT INTO "conversations" VALUES('default/saved-session','01a2d5d2-344b-7d1f-9735-19ac1d046fee','01a2d5d2-344b-7d1f-9735-19ac1d046fee',1.0,1,9,'73367a2e9b7015a2b411',NULL,NULL,34,1.79888365278745722764e+09,NULL,5840,0,NULL,NULL,'{}','{}',NULL);
CREATE TABLE drafts (
    conversation TEXT NOT NULL,
    after_offset BIGINT NOT NULL,
    id TEXT NOT NULL,
    started_at DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (conversation, after_offset)
);
INSERT INTO "drafts" VALUES('default/saved-session',3,'e4cadb368c74215df68d',1.79888365095189809795e+09);
INSERT INTO "drafts" VALUES('default/saved-session',7,'6527347defede70db430',1.79888365210731554031e+09);
INSERT INTO "drafts" VALUES('default/saved-session',13,'0fa2a0e1b7ee75d56592',1.79888365227817296977e+09);
INSERT INTO "drafts" VALUES('default/saved-session',28,'d382845bd5827ac2b7eb',1.7988836524918963909e+09);
INSERT INTO "drafts" VALUES('default/saved-session',30,'73367a2e9b7015a2b411',1.79888365274116706843e+09);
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
INSERT INTO "endings" VALUES('default/saved-session','01a2d5d2-3329-7665-9b1d-d7c2677c3354',28,CAST('{"run":"01a2d5d2-3329-7665-9b1d-d7c2677c3354","status":{"cost":0.0,"state":"failed","agent":"agent","step":1,"usage":{"input_token_count":0,"output_token_count":0,"total_token_count":0},"pending_approvals":[],"queued":0,"error":{"kind":"auth","message":"openai:scripted answered 401: The scripted provider failed this request."}}}' AS BLOB));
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
INSERT INTO "inputs" VALUES('default/saved-session','first-turn','01a2d5d2-2d1d-7d8a-8c4a-963c10b494ae',1);
INSERT INTO "inputs" VALUES('default/saved-session','52ef7e9f-ad49-4f84-8258-7fed335c93bf','01a2d5d2-3329-7665-9b1d-d7c2677c3354',6);
INSERT INTO "inputs" VALUES('default/saved-session','1191e19d-3dc4-45b4-ba32-0d955bbe4b05','01a2d5d2-344b-7d1f-9735-19ac1d046fee',7);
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
INSERT INTO "messages" VALUES('default/saved-session','ccc5b9d93d524ce424ff',NULL,1,'01a2d5d2-2d1d-7d8a-8c4a-963c10b494ae',1,CAST('{"role":"user","contents":[{"type":"text","text":"Where is this?"}],"message_id":"ccc5b9d93d524ce424ff","input_id":"first-turn","created_at":"2027-01-02T09:54:10.939639Z"}' AS BLOB));
INSERT INTO "messages" VALUES('default/saved-session','8f495b207fced342fcd1','ccc5b9d93d524ce424ff',2,'01a2d5d2-2d1d-7d8a-8c4a-963c10b494ae',1,CAST('{"role":"user","contents":[{"type":"data","uri":'||char(0)||'f39b10bf32feda398d939a151daf9bf4576f3236e6bef4cfd324849724d0f940'||char(0)||',"media_type":"application/pdf","name":"a.pdf"}],"message_id":"8f495b207fced342fcd1","input_id":"first-turn","created_at":"2027-01-02T09:54:10.939805Z"}' AS BLOB));
INSERT INTO "messages" VALUES('default/saved-session','6527347defede70db430','8f495b207fced342fcd1',3,'01a2d5d2-2d1d-7d8a-8c4a-963c10b494ae',1,CAST('{"role":"assistant","contents":[{"type":"function_call","additional_properties":{"openai":{"item":{"id":"fc_3075a3665b9a4d47936bd05a","status":"completed","type":"function_call"}}},"call_id":"call_cadfdaed5cab49dea34f1f08","name":"lookup","arguments":"{}"}],"message_id":"6527347defede70db430","author_name":"agent","created_at":"2027-01-02T09:54:12.123290Z","additional_properties":{"openai":{"origin":"responses-0e2021b7"}}}' AS BLOB));
INSERT INTO "messages" VALUES('default/saved-session','a7cce4e579e8179952b8','6527347defede70db430',4,'01a2d5d2-2d1d-7d8a-8c4a-963c10b494ae',2,CAST('{"role":"tool","contents":[{"type":"function_result","call_id":"call_cadfdaed5cab49dea34f1f08","result":"Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. "}],"message_id":"6527347defede70db430-0","created_at":"2027-01-02T09:54:12.192980Z"}' AS BLOB));
INSERT INTO "messages" VALUES('default/saved-session','0fa2a0e1b7ee75d56592','a7cce4e579e8179952b8',5,'01a2d5d2-2d1d-7d8a-8c4a-963c10b494ae',2,CAST('{"role":"assistant","contents":[{"type":"text_reasoning","additional_properties":{"openai":{"item":{"id":"rs_338c6ab066a747a9ac49b0b4","type":"reasoning","summary":[{"type":"summary_text","text":"Let me see"}]}}},"text":"Let me see","id":"rs_338c6ab066a747a9ac49b0b4","protected_data":"encrypted-43d566642124407c925750bd"},{"type":"text","additional_properties":{"openai":{"item":{"id":"msg_0c434b1ed7214706a736b5bf","type":"message","role":"assistant","status":"completed"}}},"text":"It''s on its way; naïve 🙂","id":"msg_0c434b1ed7214706a736b5bf"}],"message_id":"0fa2a0e1b7ee75d56592","author_name":"agent","created_at":"2027-01-02T09:54:12.299571Z","additional_properties":{"openai":{"origin":"responses-0e2021b7"}}}' AS BLOB));
INSERT INTO "messages" VALUES('default/saved-session','cea55857d3d34a4b02e1','0fa2a0e1b7ee75d56592',6,'01a2d5d2-3329-7665-9b1d-d7c2677c3354',1,CAST('{"role":"user","contents":[{"type":"text","text":"This fails"}],"message_id":"cea55857d3d34a4b02e1","input_id":"52ef7e9f-ad49-4f84-8258-7fed335c93bf","created_at":"2027-01-02T09:54:12.491321Z"}' AS BLOB));
INSERT INTO "messages" VALUES('default/saved-session','21f8972f134057b3b682','cea55857d3d34a4b02e1',7,'01a2d5d2-344b-7d1f-9735-19ac1d046fee',1,CAST('{"role":"user","contents":[{"type":"text","text":"Bye"}],"message_id":"21f8972f134057b3b682","input_id":"1191e19d-3dc4-45b4-ba32-0d955bbe4b05","created_at":"2027-01-02T09:54:12.740273Z"}' AS BLOB));
INSERT INTO "messages" VALUES('default/saved-session','73367a2e9b7015a2b411','21f8972f134057b3b682',8,'01a2d5d2-344b-7d1f-9735-19ac1d046fee',1,CAST('{"role":"assistant","contents":[{"type":"text","additional_properties":{"openai":{"item":{"id":"msg_136eabd858a24a568301ab38","type":"message","role":"assistant","status":"completed"}}},"text":"Goodbye.","id":"msg_136eabd858a24a568301ab38"}],"message_id":"73367a2e9b7015a2b411","author_name":"agent","created_at":"2027-01-02T09:54:12.757115Z","additional_properties":{"openai":{"origin":"responses-0e2021b7"}}}' AS BLOB));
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
INSERT INTO "model_calls" VALUES('default/saved-session','01a2d5d2-2d1d-7d8a-8c4a-963c10b494ae','e4cadb368c74215df68d',1,'agent',NULL,1.79888365093991065024e+09,'openai:scripted',0,1.08944177627563476562e-01,'network',1531,2,1533,0,0,0,'{"estimated_calls": 1}',NULL,CAST('{"head":"8f495b207fced342fcd1","settings":"e7955e391561095f33602c11714e5601f6e8fb6ce13eb730ecacbd6f356706c7","kept":0,"pieces":[[0,2]]}' AS BLOB),0.0);
INSERT INTO "model_calls" VALUES('default/saved-session','01a2d5d2-2d1d-7d8a-8c4a-963c10b494ae','6527347defede70db430',1,'agent',NULL,1798883652.10612,'openai:scripted',0,0.0183563232421875,'answered',5567,2,5569,0,0,0,NULL,NULL,CAST('{"head":"8f495b207fced342fcd1","settings":"e7955e391561095f33602c11714e5601f6e8fb6ce13eb730ecacbd6f356706c7","kept":0,"pieces":[[0,2]]}' AS BLOB),0.0);
INSERT INTO "model_calls" VALUES('default/saved-session','01a2d5d2-2d1d-7d8a-8c4a-963c10b494ae','0fa2a0e1b7ee75d56592',2,'agent',NULL,1.79888365227784156798e+09,'openai:scripted',0,2.8180599212646484375e-02,'answered',5732,9,5741,0,0,0,NULL,NULL,CAST('{"head":"a7cce4e579e8179952b8","settings":"e7955e391561095f33602c11714e5601f6e8fb6ce13eb730ecacbd6f356706c7","kept":0,"pieces":[[0,4]]}' AS BLOB),0.0);
INSERT INTO "model_calls" VALUES('default/saved-session','01a2d5d2-3329-7665-9b1d-d7c2677c3354','d382845bd5827ac2b7eb',1,'agent',NULL,1.7988836524914579391e+09,'openai:scripted',0,2.98359394073486328125e-02,'auth',0,0,0,0,0,0,NULL,0.0,CAST('{"head":"cea55857d3d34a4b02e1","settings":"e7955e391561095f33602c11714e5601f6e8fb6ce13eb730ecacbd6f356706c7","kept":0,"pieces":[[0,6]]}' AS BLOB),0.0);
INSERT INTO "model_calls" VALUES('default/saved-session','01a2d5d2-344b-7d1f-9735-19ac1d046fee','73367a2e9b7015a2b411',1,'agent',NULL,1.79888365274057292937e+09,'openai:scripted',0,4.0576457977294921875e-02,'answered',5838,2,5840,0,0,0,NULL,NULL,CAST('{"head":"21f8972f134057b3b682","settings":"e7955e391561095f33602c11714e5601f6e8fb6ce13eb730ecacbd6f356706c7","kept":0,"pieces":[[0,7]]}' AS BLOB),0.0);
CREATE TABLE namespaces (
    name TEXT PRIMARY KEY,
    id TEXT NOT NULL,
    address TEXT NOT NULL
);
INSERT INTO "namespaces" VALUES('default','01a2d5d2-0c77-75f1-bb51-b39794bbbc28','temporal');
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
INSERT INTO "runs" VALUES('default/saved-session','01a2d5d2-2d1d-7d8a-8c4a-963c10b494ae',NULL,1,1.79888365093111300468e+09,CAST('{"agent":"agent","session":true}' AS BLOB),NULL,NULL,NULL,NULL);
INSERT INTO "runs" VALUES('default/saved-session','01a2d5d2-3329-7665-9b1d-d7c2677c3354','0fa2a0e1b7ee75d56592',27,1.79888365248444080353e+09,CAST('{"agent":"agent","session":true}' AS BLOB),'01a2d5d2-2d1d-7d8a-8c4a-963c10b494ae',NULL,NULL,NULL);
INSERT INTO "runs" VALUES('default/saved-session','01a2d5d2-344b-7d1f-9735-19ac1d046fee','cea55857d3d34a4b02e1',29,1.79888365273019957537e+09,CAST('{"agent":"agent","session":true}' AS BLOB),'01a2d5d2-3329-7665-9b1d-d7c2677c3354',NULL,NULL,NULL);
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
INSERT INTO "steps" VALUES('default/saved-session','turn-1','01a2d5d2-344b-7d1f-9735-19ac1d046fee',1.79888365271306896204e+09,1,CAST('{"head":"73367a2e9b7015a2b411","store":"6c3de44ed967","policy":{"limits":{},"searchable":true,"keeps_start_attributes":true},"usage":{"input_token_count":5838,"output_token_count":2,"total_token_count":5840,"unpriced_calls":1},"cost":0.0,"finish_reason":"stop","text":"Goodbye.","question":"Bye","said":[{"role":"user","text":"Where is this?"},{"role":"user","text":"[a.pdf]"},{"role":"assistant","text":"It''s on its way; naïve 🙂"},{"role":"user","text":"This fails"},{"role":"user","text":"Bye"}],"result":{"text":"Goodbye.","answer":"Goodbye.","messages":[{"role":"assistant","contents":[{"type":"text","additional_properties":{"openai":{"item":{"id":"msg_136eabd858a24a568301ab38","type":"message","role":"assistant","status":"completed"}}},"text":"Goodbye.","id":"msg_136eabd858a24a568301ab38"}],"message_id":"73367a2e9b7015a2b411","author_name":"agent","created_at":"2027-01-02T09:54:12.757115Z","additional_properties":{"openai":{"origin":"responses-0e2021b7"}}}],"usage":{"input_token_count":5838,"output_token_count":2,"total_token_count":5840},"finish_reason":"stop","head":"73367a2e9b7015a2b411","response_id":"01a2d5d2-344b-7d1f-9735-19ac1d046fee"},"agent":"agent"}' AS BLOB),30,1.79888366073031497009e+09,0,NULL);
INSERT INTO "steps" VALUES('default/saved-session','turn-2','01a2d5d2-3329-7665-9b1d-d7c2677c3354',1.79888365255523705477e+09,1,CAST('{"head":"cea55857d3d34a4b02e1","store":"6c3de44ed967","agent":"agent"}' AS BLOB),28,1.79888366057569837569e+09,0,NULL);
INSERT INTO "steps" VALUES('default/saved-session','6527347defede70db430-0','01a2d5d2-2d1d-7d8a-8c4a-963c10b494ae',1.79888365216875505451e+09,1,CAST('{"role":"tool","contents":[{"type":"function_result","call_id":"call_cadfdaed5cab49dea34f1f08","result":"Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. "}],"message_id":"6527347defede70db430-0","created_at":"2027-01-02T09:54:12.192980Z"}' AS BLOB),12,1.79888366018938016888e+09,0,NULL);
INSERT INTO "steps" VALUES('default/saved-session','turn-3','01a2d5d2-2d1d-7d8a-8c4a-963c10b494ae',1.7988836522540678978e+09,1,CAST('{"head":"0fa2a0e1b7ee75d56592","store":"6c3de44ed967","usage":{"input_token_count":5732,"output_token_count":9,"total_token_count":5741,"unpriced_calls":1},"cost":0.0,"finish_reason":"stop","text":"It''s on its way; naïve 🙂","result":{"text":"It''s on its way; naïve 🙂","answer":"It''s on its way; naïve 🙂","messages":[{"role":"assistant","contents":[{"type":"function_call","additional_properties":{"openai":{"item":{"id":"fc_3075a3665b9a4d47936bd05a","status":"completed","type":"function_call"}}},"call_id":"call_cadfdaed5cab49dea34f1f08","name":"lookup","arguments":"{}"}],"message_id":"6527347defede70db430","author_name":"agent","created_at":"2027-01-02T09:54:12.123290Z","additional_properties":{"openai":{"origin":"responses-0e2021b7"}}},{"role":"tool","contents":[{"type":"function_result","call_id":"call_cadfdaed5cab49dea34f1f08","result":"Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. "}],"message_id":"6527347defede70db430-0","created_at":"2027-01-02T09:54:12.192980Z"},{"role":"assistant","contents":[{"type":"text_reasoning","additional_properties":{"openai":{"item":{"id":"rs_338c6ab066a747a9ac49b0b4","type":"reasoning","summary":[{"type":"summary_text","text":"Let me see"}]}}},"text":"Let me see","id":"rs_338c6ab066a747a9ac49b0b4","protected_data":"encrypted-43d566642124407c925750bd"},{"type":"text","additional_properties":{"openai":{"item":{"id":"msg_0c434b1ed7214706a736b5bf","type":"message","role":"assistant","status":"completed"}}},"text":"It''s on its way; naïve 🙂","id":"msg_0c434b1ed7214706a736b5bf"}],"message_id":"0fa2a0e1b7ee75d56592","author_name":"agent","created_at":"2027-01-02T09:54:12.299571Z","additional_properties":{"openai":{"origin":"responses-0e2021b7"}}}],"usage":{"input_token_count":12830,"output_token_count":13,"total_token_count":12843,"estimated_calls":1},"finish_reason":"stop","head":"0fa2a0e1b7ee75d56592","response_id":"01a2d5d2-2d1d-7d8a-8c4a-963c10b494ae"}}' AS BLOB),13,1.7988836602623558044e+09,0,NULL);
CREATE TABLE store (identity TEXT NOT NULL, version BIGINT NOT NULL);
INSERT INTO "store" VALUES('6c3de44ed967',3);
CREATE TABLE updates (
    conversation TEXT NOT NULL,
    log_offset BIGINT NOT NULL,
    run TEXT NOT NULL,
    is_delta BOOLEAN NOT NULL,
    body BYTEA NOT NULL,
    PRIMARY KEY (conversation, log_offset)
);
INSERT INTO "updates" VALUES('default/saved-session',1,'01a2d5d2-2d1d-7d8a-8c4a-963c10b494ae',0,CAST('{"contents":[],"merge_mode":"append","event":{"type":"start","message":""}}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',2,'01a2d5d2-2d1d-7d8a-8c4a-963c10b494ae',0,CAST('{"message_id":"ccc5b9d93d524ce424ff","role":"user","contents":[{"type":"text","text":"Where is this?"}],"merge_mode":"append","input_id":"first-turn","created_at":"2027-01-02T09:54:10.939639Z"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',3,'01a2d5d2-2d1d-7d8a-8c4a-963c10b494ae',0,CAST('{"message_id":"8f495b207fced342fcd1","role":"user","contents":[{"type":"data","uri":'||char(0)||'f39b10bf32feda398d939a151daf9bf4576f3236e6bef4cfd324849724d0f940'||char(0)||',"media_type":"application/pdf","name":"a.pdf"}],"merge_mode":"append","input_id":"first-turn","created_at":"2027-01-02T09:54:10.939805Z"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',4,'01a2d5d2-2d1d-7d8a-8c4a-963c10b494ae',1,CAST('{"message_id":"e4cadb368c74215df68d","role":"assistant","contents":[{"type":"text","text":"Half ","id":"msg_b30eaa1b38e14043b090d0c7"}],"merge_mode":"append","author_name":"agent"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',5,'01a2d5d2-2d1d-7d8a-8c4a-963c10b494ae',1,CAST('{"message_id":"e4cadb368c74215df68d","role":"assistant","contents":[{"type":"text","text":"an","id":"msg_b30eaa1b38e14043b090d0c7"}],"merge_mode":"append"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',6,'01a2d5d2-2d1d-7d8a-8c4a-963c10b494ae',0,CAST('{"message_id":"e4cadb368c74215df68d","role":"assistant","contents":[],"merge_mode":"replace"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',7,'01a2d5d2-2d1d-7d8a-8c4a-963c10b494ae',0,CAST('{"contents":[],"merge_mode":"append","event":{"type":"retry","message":"openai:scripted: the connection broke (RemoteProtocolError: peer closed connection without sending complete message body (incomplete chunked read))","kind":"network","attempt":1,"delay":0.009742514049925696}}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',8,'01a2d5d2-2d1d-7d8a-8c4a-963c10b494ae',1,CAST('{"message_id":"6527347defede70db430","role":"assistant","contents":[{"type":"function_call","call_id":"call_cadfdaed5cab49dea34f1f08","name":"lookup","arguments":""}],"merge_mode":"append","author_name":"agent"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',9,'01a2d5d2-2d1d-7d8a-8c4a-963c10b494ae',1,CAST('{"message_id":"6527347defede70db430","role":"assistant","contents":[{"type":"function_call","call_id":"call_cadfdaed5cab49dea34f1f08","name":"","arguments":"{}"}],"merge_mode":"append"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',10,'01a2d5d2-2d1d-7d8a-8c4a-963c10b494ae',1,CAST('{"message_id":"6527347defede70db430","role":"assistant","contents":[{"type":"function_call","additional_properties":{"openai":{"item":{"id":"fc_3075a3665b9a4d47936bd05a","status":"completed","type":"function_call"}}},"call_id":"call_cadfdaed5cab49dea34f1f08","name":"lookup","arguments":""}],"merge_mode":"append"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',11,'01a2d5d2-2d1d-7d8a-8c4a-963c10b494ae',1,CAST('{"message_id":"6527347defede70db430","role":"assistant","contents":[],"merge_mode":"append","additional_properties":{"openai":{"origin":"responses-0e2021b7"}}}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',12,'01a2d5d2-2d1d-7d8a-8c4a-963c10b494ae',0,CAST('{"message_id":"6527347defede70db430","role":"assistant","contents":[{"type":"usage","merge_mode":"replace","usage_details":{"input_token_count":7098,"output_token_count":4,"total_token_count":7102,"estimated_calls":1}}],"merge_mode":"append","author_name":"agent","created_at":"2027-01-02T09:54:12.123290Z","finish_reason":"tool_calls"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',13,'01a2d5d2-2d1d-7d8a-8c4a-963c10b494ae',0,CAST('{"message_id":"6527347defede70db430-0","role":"tool","contents":[{"type":"function_result","call_id":"call_cadfdaed5cab49dea34f1f08","result":"Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. "}],"merge_mode":"append","created_at":"2027-01-02T09:54:12.192980Z"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',14,'01a2d5d2-2d1d-7d8a-8c4a-963c10b494ae',1,CAST('{"message_id":"0fa2a0e1b7ee75d56592","role":"assistant","contents":[{"type":"text_reasoning","text":"Let ","id":"rs_338c6ab066a747a9ac49b0b4"}],"merge_mode":"append","author_name":"agent"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',15,'01a2d5d2-2d1d-7d8a-8c4a-963c10b494ae',1,CAST('{"message_id":"0fa2a0e1b7ee75d56592","role":"assistant","contents":[{"type":"text_reasoning","text":"me ","id":"rs_338c6ab066a747a9ac49b0b4"}],"merge_mode":"append"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',16,'01a2d5d2-2d1d-7d8a-8c4a-963c10b494ae',1,CAST('{"message_id":"0fa2a0e1b7ee75d56592","role":"assistant","contents":[{"type":"text_reasoning","text":"see","id":"rs_338c6ab066a747a9ac49b0b4"}],"merge_mode":"append"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',17,'01a2d5d2-2d1d-7d8a-8c4a-963c10b494ae',1,CAST('{"message_id":"0fa2a0e1b7ee75d56592","role":"assistant","contents":[{"type":"text_reasoning","additional_properties":{"openai":{"item":{"id":"rs_338c6ab066a747a9ac49b0b4","type":"reasoning","summary":[{"type":"summary_text","text":"Let me see"}]}}},"text":"","id":"rs_338c6ab066a747a9ac49b0b4","protected_data":"encrypted-43d566642124407c925750bd"}],"merge_mode":"append"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',18,'01a2d5d2-2d1d-7d8a-8c4a-963c10b494ae',1,CAST('{"message_id":"0fa2a0e1b7ee75d56592","role":"assistant","contents":[{"type":"text","text":"It''s ","id":"msg_0c434b1ed7214706a736b5bf"}],"merge_mode":"append"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',19,'01a2d5d2-2d1d-7d8a-8c4a-963c10b494ae',1,CAST('{"message_id":"0fa2a0e1b7ee75d56592","role":"assistant","contents":[{"type":"text","text":"on ","id":"msg_0c434b1ed7214706a736b5bf"}],"merge_mode":"append"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',20,'01a2d5d2-2d1d-7d8a-8c4a-963c10b494ae',1,CAST('{"message_id":"0fa2a0e1b7ee75d56592","role":"assistant","contents":[{"type":"text","text":"its ","id":"msg_0c434b1ed7214706a736b5bf"}],"merge_mode":"append"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',21,'01a2d5d2-2d1d-7d8a-8c4a-963c10b494ae',1,CAST('{"message_id":"0fa2a0e1b7ee75d56592","role":"assistant","contents":[{"type":"text","text":"way; ","id":"msg_0c434b1ed7214706a736b5bf"}],"merge_mode":"append"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',22,'01a2d5d2-2d1d-7d8a-8c4a-963c10b494ae',1,CAST('{"message_id":"0fa2a0e1b7ee75d56592","role":"assistant","contents":[{"type":"text","text":"naïve ","id":"msg_0c434b1ed7214706a736b5bf"}],"merge_mode":"append"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',23,'01a2d5d2-2d1d-7d8a-8c4a-963c10b494ae',1,CAST('{"message_id":"0fa2a0e1b7ee75d56592","role":"assistant","contents":[{"type":"text","text":"🙂","id":"msg_0c434b1ed7214706a736b5bf"}],"merge_mode":"append"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',24,'01a2d5d2-2d1d-7d8a-8c4a-963c10b494ae',1,CAST('{"message_id":"0fa2a0e1b7ee75d56592","role":"assistant","contents":[{"type":"text","additional_properties":{"openai":{"item":{"id":"msg_0c434b1ed7214706a736b5bf","type":"message","role":"assistant","status":"completed"}}},"text":"","id":"msg_0c434b1ed7214706a736b5bf"}],"merge_mode":"append"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',25,'01a2d5d2-2d1d-7d8a-8c4a-963c10b494ae',1,CAST('{"message_id":"0fa2a0e1b7ee75d56592","role":"assistant","contents":[],"merge_mode":"append","additional_properties":{"openai":{"origin":"responses-0e2021b7"}}}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',26,'01a2d5d2-2d1d-7d8a-8c4a-963c10b494ae',0,CAST('{"message_id":"0fa2a0e1b7ee75d56592","role":"assistant","contents":[{"type":"usage","merge_mode":"replace","usage_details":{"input_token_count":12830,"output_token_count":13,"total_token_count":12843,"estimated_calls":1}}],"merge_mode":"append","author_name":"agent","created_at":"2027-01-02T09:54:12.299571Z","finish_reason":"stop"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',27,'01a2d5d2-3329-7665-9b1d-d7c2677c3354',0,CAST('{"contents":[],"merge_mode":"append","event":{"type":"start","message":""}}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',28,'01a2d5d2-3329-7665-9b1d-d7c2677c3354',0,CAST('{"message_id":"cea55857d3d34a4b02e1","role":"user","contents":[{"type":"text","text":"This fails"}],"merge_mode":"append","input_id":"52ef7e9f-ad49-4f84-8258-7fed335c93bf","created_at":"2027-01-02T09:54:12.491321Z"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',29,'01a2d5d2-344b-7d1f-9735-19ac1d046fee',0,CAST('{"contents":[],"merge_mode":"append","event":{"type":"start","message":""}}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',30,'01a2d5d2-344b-7d1f-9735-19ac1d046fee',0,CAST('{"message_id":"21f8972f134057b3b682","role":"user","contents":[{"type":"text","text":"Bye"}],"merge_mode":"append","input_id":"1191e19d-3dc4-45b4-ba32-0d955bbe4b05","created_at":"2027-01-02T09:54:12.740273Z"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',31,'01a2d5d2-344b-7d1f-9735-19ac1d046fee',1,CAST('{"message_id":"73367a2e9b7015a2b411","role":"assistant","contents":[{"type":"text","text":"Goodbye.","id":"msg_136eabd858a24a568301ab38"}],"merge_mode":"append","author_name":"agent"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',32,'01a2d5d2-344b-7d1f-9735-19ac1d046fee',1,CAST('{"message_id":"73367a2e9b7015a2b411","role":"assistant","contents":[{"type":"text","additional_properties":{"openai":{"item":{"id":"msg_136eabd858a24a568301ab38","type":"message","role":"assistant","status":"completed"}}},"text":"","id":"msg_136eabd858a24a568301ab38"}],"merge_mode":"append"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',33,'01a2d5d2-344b-7d1f-9735-19ac1d046fee',1,CAST('{"message_id":"73367a2e9b7015a2b411","role":"assistant","contents":[],"merge_mode":"append","additional_properties":{"openai":{"origin":"responses-0e2021b7"}}}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',34,'01a2d5d2-344b-7d1f-9735-19ac1d046fee',0,CAST('{"message_id":"73367a2e9b7015a2b411","role":"assistant","contents":[{"type":"usage","merge_mode":"replace","usage_details":{"input_token_count":5838,"output_token_count":2,"total_token_count":5840}}],"merge_mode":"append","author_name":"agent","created_at":"2027-01-02T09:54:12.757115Z","finish_reason":"stop"}' AS BLOB));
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
