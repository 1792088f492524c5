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
INSERT INTO "catalog" VALUES('default','sqlite','agent','{"name":"agent","screens_input":false,"handoffs":[]}');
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
INSERT INTO "conversations" VALUES('default/saved-session','01a2d5bf-245d-7870-afb9-807d7ba9591a','01a2d5bf-245d-7870-afb9-807d7ba9591a',1.0,1,9,'d043caefab3d3b5642bb',NULL,NULL,34,1.79888240352117538449e+09,NULL,5840,0,NULL,NULL,'{}','{}',NULL);
CREATE TABLE drafts (
    conversation TEXT NOT NULL,
    after_offset BIGINT NOT NULL,
    id TEXT NOT NULL,
    started_at DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (conversation, after_offset)
);
INSERT INTO "drafts" VALUES('default/saved-session',3,'12dd943cac8912a74333',1.79888240169251942637e+09);
INSERT INTO "drafts" VALUES('default/saved-session',7,'7ddb2876b556e06eb5f3',1.7988824030012080669e+09);
INSERT INTO "drafts" VALUES('default/saved-session',13,'9a018d797b9658f6a9d9',1.79888240310936737059e+09);
INSERT INTO "drafts" VALUES('default/saved-session',28,'2a29d2f2009d051e67e3',1.798882403270229578e+09);
INSERT INTO "drafts" VALUES('default/saved-session',30,'d043caefab3d3b5642bb',1798882403.4929);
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
INSERT INTO "endings" VALUES('default/saved-session','01a2d5bf-2381-701b-874b-94f060093792',28,CAST('{"run":"01a2d5bf-2381-701b-874b-94f060093792","status":{"cost":0.0,"state":"failed","agent":"agent","step":1,"usage":{"input_token_count":0,"output_token_count":0,"total_token_count":0},"pending_approvals":[],"queued":0,"error":{"kind":"auth","message":"openai:scripted answered 401: The scripted provider failed this request."}}}' AS BLOB));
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
INSERT INTO "inputs" VALUES('default/saved-session','first-turn','01a2d5bf-1d10-73ee-a838-df0f9596e803',1);
INSERT INTO "inputs" VALUES('default/saved-session','8bba34ff-bfeb-4133-975c-3754594f8cc5','01a2d5bf-2381-701b-874b-94f060093792',6);
INSERT INTO "inputs" VALUES('default/saved-session','c7babb47-7f4d-4abe-9d35-5621d8383bd8','01a2d5bf-245d-7870-afb9-807d7ba9591a',7);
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
INSERT INTO "messages" VALUES('default/saved-session','d3d8fa609eb5de458597',NULL,1,'01a2d5bf-1d10-73ee-a838-df0f9596e803',1,CAST('{"role":"user","contents":[{"type":"text","text":"Where is this?"}],"message_id":"d3d8fa609eb5de458597","input_id":"first-turn","created_at":"2027-01-02T09:33:21.686456Z"}' AS BLOB));
INSERT INTO "messages" VALUES('default/saved-session','1b59c4d37fc8def4c8a4','d3d8fa609eb5de458597',2,'01a2d5bf-1d10-73ee-a838-df0f9596e803',1,CAST('{"role":"user","contents":[{"type":"data","uri":'||char(0)||'f39b10bf32feda398d939a151daf9bf4576f3236e6bef4cfd324849724d0f940'||char(0)||',"media_type":"application/pdf","name":"a.pdf"}],"message_id":"1b59c4d37fc8def4c8a4","input_id":"first-turn","created_at":"2027-01-02T09:33:21.686590Z"}' AS BLOB));
INSERT INTO "messages" VALUES('default/saved-session','7ddb2876b556e06eb5f3','1b59c4d37fc8def4c8a4',3,'01a2d5bf-1d10-73ee-a838-df0f9596e803',1,CAST('{"role":"assistant","contents":[{"type":"function_call","additional_properties":{"openai":{"item":{"id":"fc_f3a0bf8e46464cdd9fbc9458","status":"completed","type":"function_call"}}},"call_id":"call_e710dd7edf8a43d386af2e28","name":"lookup","arguments":"{}"}],"message_id":"7ddb2876b556e06eb5f3","author_name":"agent","created_at":"2027-01-02T09:33:23.008756Z","additional_properties":{"openai":{"origin":"responses-f358c72c"}}}' AS BLOB));
INSERT INTO "messages" VALUES('default/saved-session','015863d102b75a90ee71','7ddb2876b556e06eb5f3',4,'01a2d5bf-1d10-73ee-a838-df0f9596e803',2,CAST('{"role":"tool","contents":[{"type":"function_result","call_id":"call_e710dd7edf8a43d386af2e28","result":"Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. "}],"message_id":"7ddb2876b556e06eb5f3-0","created_at":"2027-01-02T09:33:23.056320Z"}' AS BLOB));
INSERT INTO "messages" VALUES('default/saved-session','9a018d797b9658f6a9d9','015863d102b75a90ee71',5,'01a2d5bf-1d10-73ee-a838-df0f9596e803',2,CAST('{"role":"assistant","contents":[{"type":"text_reasoning","additional_properties":{"openai":{"item":{"id":"rs_a4603f13ff014d72acae78a0","type":"reasoning","summary":[{"type":"summary_text","text":"Let me see"}]}}},"text":"Let me see","id":"rs_a4603f13ff014d72acae78a0","protected_data":"encrypted-06fa6948c11d47699ad003d2"},{"type":"text","additional_properties":{"openai":{"item":{"id":"msg_920effa9069f4d7394fc788c","type":"message","role":"assistant","status":"completed"}}},"text":"It''s on its way; naïve 🙂","id":"msg_920effa9069f4d7394fc788c"}],"message_id":"9a018d797b9658f6a9d9","author_name":"agent","created_at":"2027-01-02T09:33:23.117345Z","additional_properties":{"openai":{"origin":"responses-f358c72c"}}}' AS BLOB));
INSERT INTO "messages" VALUES('default/saved-session','e3c91c48b73de80ef1b4','9a018d797b9658f6a9d9',6,'01a2d5bf-2381-701b-874b-94f060093792',1,CAST('{"role":"user","contents":[{"type":"text","text":"This fails"}],"message_id":"e3c91c48b73de80ef1b4","input_id":"8bba34ff-bfeb-4133-975c-3754594f8cc5","created_at":"2027-01-02T09:33:23.268412Z"}' AS BLOB));
INSERT INTO "messages" VALUES('default/saved-session','f2798e4b0dd6796f1ce5','e3c91c48b73de80ef1b4',7,'01a2d5bf-245d-7870-afb9-807d7ba9591a',1,CAST('{"role":"user","contents":[{"type":"text","text":"Bye"}],"message_id":"f2798e4b0dd6796f1ce5","input_id":"c7babb47-7f4d-4abe-9d35-5621d8383bd8","created_at":"2027-01-02T09:33:23.490153Z"}' AS BLOB));
INSERT INTO "messages" VALUES('default/saved-session','d043caefab3d3b5642bb','f2798e4b0dd6796f1ce5',8,'01a2d5bf-245d-7870-afb9-807d7ba9591a',1,CAST('{"role":"assistant","contents":[{"type":"text","additional_properties":{"openai":{"item":{"id":"msg_2b064d85ffe64508adcd6cd4","type":"message","role":"assistant","status":"completed"}}},"text":"Goodbye.","id":"msg_2b064d85ffe64508adcd6cd4"}],"message_id":"d043caefab3d3b5642bb","author_name":"agent","created_at":"2027-01-02T09:33:23.518029Z","additional_properties":{"openai":{"origin":"responses-f358c72c"}}}' AS BLOB));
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
INSERT INTO "model_calls" VALUES('default/saved-session','01a2d5bf-1d10-73ee-a838-df0f9596e803','12dd943cac8912a74333',1,'agent',NULL,1.79888240168668413166e+09,'openai:scripted',0,2.41924524307250976562e-01,'network',1531,2,1533,0,0,0,'{"estimated_calls": 1}',NULL,CAST('{"head":"1b59c4d37fc8def4c8a4","settings":"e7955e391561095f33602c11714e5601f6e8fb6ce13eb730ecacbd6f356706c7","kept":0,"pieces":[[0,2]]}' AS BLOB),0.0);
INSERT INTO "model_calls" VALUES('default/saved-session','01a2d5bf-1d10-73ee-a838-df0f9596e803','7ddb2876b556e06eb5f3',1,'agent',NULL,1.79888240300004673003e+09,'openai:scripted',0,1.0644435882568359375e-02,'answered',5567,2,5569,0,0,0,NULL,NULL,CAST('{"head":"1b59c4d37fc8def4c8a4","settings":"e7955e391561095f33602c11714e5601f6e8fb6ce13eb730ecacbd6f356706c7","kept":0,"pieces":[[0,2]]}' AS BLOB),0.0);
INSERT INTO "model_calls" VALUES('default/saved-session','01a2d5bf-1d10-73ee-a838-df0f9596e803','9a018d797b9658f6a9d9',2,'agent',NULL,1.79888240310901498797e+09,'openai:scripted',0,9.505748748779296875e-03,'answered',5732,9,5741,0,0,0,NULL,NULL,CAST('{"head":"015863d102b75a90ee71","settings":"e7955e391561095f33602c11714e5601f6e8fb6ce13eb730ecacbd6f356706c7","kept":0,"pieces":[[0,4]]}' AS BLOB),0.0);
INSERT INTO "model_calls" VALUES('default/saved-session','01a2d5bf-2381-701b-874b-94f060093792','2a29d2f2009d051e67e3',1,'agent',NULL,1.79888240326855134961e+09,'openai:scripted',0,2.1378040313720703125e-02,'auth',0,0,0,0,0,0,NULL,0.0,CAST('{"head":"e3c91c48b73de80ef1b4","settings":"e7955e391561095f33602c11714e5601f6e8fb6ce13eb730ecacbd6f356706c7","kept":0,"pieces":[[0,6]]}' AS BLOB),0.0);
INSERT INTO "model_calls" VALUES('default/saved-session','01a2d5bf-245d-7870-afb9-807d7ba9591a','d043caefab3d3b5642bb',1,'agent',NULL,1.79888240349031853677e+09,'openai:scripted',0,3.0645847320556640625e-02,'answered',5838,2,5840,0,0,0,NULL,NULL,CAST('{"head":"f2798e4b0dd6796f1ce5","settings":"e7955e391561095f33602c11714e5601f6e8fb6ce13eb730ecacbd6f356706c7","kept":0,"pieces":[[0,7]]}' AS BLOB),0.0);
CREATE TABLE namespaces (
    name TEXT PRIMARY KEY,
    id TEXT NOT NULL,
    address TEXT NOT NULL
);
INSERT INTO "namespaces" VALUES('default','01a2d5bf-09ef-72a4-a179-9b3feaf53882','127.0.0.1:33535');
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
    settings BYTEA NOT NULL, follows TEXT, displaced TEXT, repeats TEXT,
    PRIMARY KEY (conversation, run)
);
INSERT INTO "runs" VALUES('default/saved-session','01a2d5bf-1d10-73ee-a838-df0f9596e803',NULL,1,1.79888240168220758441e+09,CAST('{"agent":"agent","session":true}' AS BLOB),NULL,NULL,NULL);
INSERT INTO "runs" VALUES('default/saved-session','01a2d5bf-2381-701b-874b-94f060093792','9a018d797b9658f6a9d9',27,1.79888240325046443938e+09,CAST('{"agent":"agent","session":true}' AS BLOB),'01a2d5bf-1d10-73ee-a838-df0f9596e803',NULL,NULL);
INSERT INTO "runs" VALUES('default/saved-session','01a2d5bf-245d-7870-afb9-807d7ba9591a','e3c91c48b73de80ef1b4',29,1.79888240346258425706e+09,CAST('{"agent":"agent","session":true}' AS BLOB),'01a2d5bf-2381-701b-874b-94f060093792',NULL,NULL);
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
INSERT INTO "steps" VALUES('default/saved-session','turn-1','01a2d5bf-245d-7870-afb9-807d7ba9591a',1.798882403453291893e+09,1,CAST('{"head":"d043caefab3d3b5642bb","store":"643e0187e267","policy":{"limits":{},"searchable":true,"keeps_start_attributes":true},"usage":{"input_token_count":5838,"output_token_count":2,"total_token_count":5840,"unpriced_calls":1},"cost":0.0,"finish_reason":"stop","text":"Goodbye.","question":"Bye","said":[{"role":"user","text":"Where is this?"},{"role":"user","text":"[a.pdf]"},{"role":"assistant","text":"It''s on its way; naïve 🙂"},{"role":"user","text":"This fails"},{"role":"user","text":"Bye"}],"result":{"text":"Goodbye.","answer":"Goodbye.","messages":[{"role":"assistant","contents":[{"type":"text","additional_properties":{"openai":{"item":{"id":"msg_2b064d85ffe64508adcd6cd4","type":"message","role":"assistant","status":"completed"}}},"text":"Goodbye.","id":"msg_2b064d85ffe64508adcd6cd4"}],"message_id":"d043caefab3d3b5642bb","author_name":"agent","created_at":"2027-01-02T09:33:23.518029Z","additional_properties":{"openai":{"origin":"responses-f358c72c"}}}],"usage":{"input_token_count":5838,"output_token_count":2,"total_token_count":5840},"finish_reason":"stop","head":"d043caefab3d3b5642bb","response_id":"01a2d5bf-245d-7870-afb9-807d7ba9591a"},"agent":"agent"}' AS BLOB),30,1.79888241146271634102e+09,0,NULL);
INSERT INTO "steps" VALUES('default/saved-session','turn-2','01a2d5bf-2381-701b-874b-94f060093792',1.79888240331807708737e+09,1,CAST('{"head":"e3c91c48b73de80ef1b4","store":"643e0187e267","agent":"agent"}' AS BLOB),28,1.79888241132499575617e+09,0,NULL);
INSERT INTO "steps" VALUES('default/saved-session','7ddb2876b556e06eb5f3-0','01a2d5bf-1d10-73ee-a838-df0f9596e803',1.79888240303390598302e+09,1,CAST('{"role":"tool","contents":[{"type":"function_result","call_id":"call_e710dd7edf8a43d386af2e28","result":"Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. "}],"message_id":"7ddb2876b556e06eb5f3-0","created_at":"2027-01-02T09:33:23.056320Z"}' AS BLOB),12,1.79888241105436944965e+09,0,NULL);
INSERT INTO "steps" VALUES('default/saved-session','turn-3','01a2d5bf-1d10-73ee-a838-df0f9596e803',1.79888240309671592707e+09,1,CAST('{"head":"9a018d797b9658f6a9d9","store":"643e0187e267","usage":{"input_token_count":5732,"output_token_count":9,"total_token_count":5741,"unpriced_calls":1},"cost":0.0,"finish_reason":"stop","text":"It''s on its way; naïve 🙂","result":{"text":"It''s on its way; naïve 🙂","answer":"It''s on its way; naïve 🙂","messages":[{"role":"assistant","contents":[{"type":"function_call","additional_properties":{"openai":{"item":{"id":"fc_f3a0bf8e46464cdd9fbc9458","status":"completed","type":"function_call"}}},"call_id":"call_e710dd7edf8a43d386af2e28","name":"lookup","arguments":"{}"}],"message_id":"7ddb2876b556e06eb5f3","author_name":"agent","created_at":"2027-01-02T09:33:23.008756Z","additional_properties":{"openai":{"origin":"responses-f358c72c"}}},{"role":"tool","contents":[{"type":"function_result","call_id":"call_e710dd7edf8a43d386af2e28","result":"Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. "}],"message_id":"7ddb2876b556e06eb5f3-0","created_at":"2027-01-02T09:33:23.056320Z"},{"role":"assistant","contents":[{"type":"text_reasoning","additional_properties":{"openai":{"item":{"id":"rs_a4603f13ff014d72acae78a0","type":"reasoning","summary":[{"type":"summary_text","text":"Let me see"}]}}},"text":"Let me see","id":"rs_a4603f13ff014d72acae78a0","protected_data":"encrypted-06fa6948c11d47699ad003d2"},{"type":"text","additional_properties":{"openai":{"item":{"id":"msg_920effa9069f4d7394fc788c","type":"message","role":"assistant","status":"completed"}}},"text":"It''s on its way; naïve 🙂","id":"msg_920effa9069f4d7394fc788c"}],"message_id":"9a018d797b9658f6a9d9","author_name":"agent","created_at":"2027-01-02T09:33:23.117345Z","additional_properties":{"openai":{"origin":"responses-f358c72c"}}}],"usage":{"input_token_count":12830,"output_token_count":13,"total_token_count":12843,"estimated_calls":1},"finish_reason":"stop","head":"9a018d797b9658f6a9d9","response_id":"01a2d5bf-1d10-73ee-a838-df0f9596e803"}}' AS BLOB),13,1.79888241110685539242e+09,0,NULL);
CREATE TABLE store (identity TEXT NOT NULL, version BIGINT NOT NULL);
INSERT INTO "store" VALUES('643e0187e267',3);
CREATE TABLE updates (
    conversation TEXT NOT NULL,
    log_offset BIGINT NOT NULL,
    run TEXT NOT NULL,
    is_delta BOOLEAN NOT NULL,
    body BYTEA NOT NULL,
    PRIMARY KEY (conversation, log_offset)
);
INSERT INTO "updates" VALUES('default/saved-session',1,'01a2d5bf-1d10-73ee-a838-df0f9596e803',0,CAST('{"contents":[],"merge_mode":"append","event":{"type":"start","message":""}}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',2,'01a2d5bf-1d10-73ee-a838-df0f9596e803',0,CAST('{"message_id":"d3d8fa609eb5de458597","role":"user","contents":[{"type":"text","text":"Where is this?"}],"merge_mode":"append","input_id":"first-turn","created_at":"2027-01-02T09:33:21.686456Z"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',3,'01a2d5bf-1d10-73ee-a838-df0f9596e803',0,CAST('{"message_id":"1b59c4d37fc8def4c8a4","role":"user","contents":[{"type":"data","uri":'||char(0)||'f39b10bf32feda398d939a151daf9bf4576f3236e6bef4cfd324849724d0f940'||char(0)||',"media_type":"application/pdf","name":"a.pdf"}],"merge_mode":"append","input_id":"first-turn","created_at":"2027-01-02T09:33:21.686590Z"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',4,'01a2d5bf-1d10-73ee-a838-df0f9596e803',1,CAST('{"message_id":"12dd943cac8912a74333","role":"assistant","contents":[{"type":"text","text":"Half ","id":"msg_85581dad9ce44c6ea5440639"}],"merge_mode":"append","author_name":"agent"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',5,'01a2d5bf-1d10-73ee-a838-df0f9596e803',1,CAST('{"message_id":"12dd943cac8912a74333","role":"assistant","contents":[{"type":"text","text":"an","id":"msg_85581dad9ce44c6ea5440639"}],"merge_mode":"append"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',6,'01a2d5bf-1d10-73ee-a838-df0f9596e803',0,CAST('{"message_id":"12dd943cac8912a74333","role":"assistant","contents":[],"merge_mode":"replace"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',7,'01a2d5bf-1d10-73ee-a838-df0f9596e803',0,CAST('{"contents":[],"merge_mode":"append","event":{"type":"retry","message":"openai:scripted: the connection broke (RemoteProtocolError: peer closed connection without sending complete message body (incomplete chunked read))","kind":"network","attempt":1,"delay":0.008978171434920211}}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',8,'01a2d5bf-1d10-73ee-a838-df0f9596e803',1,CAST('{"message_id":"7ddb2876b556e06eb5f3","role":"assistant","contents":[{"type":"function_call","call_id":"call_e710dd7edf8a43d386af2e28","name":"lookup","arguments":""}],"merge_mode":"append","author_name":"agent"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',9,'01a2d5bf-1d10-73ee-a838-df0f9596e803',1,CAST('{"message_id":"7ddb2876b556e06eb5f3","role":"assistant","contents":[{"type":"function_call","call_id":"call_e710dd7edf8a43d386af2e28","name":"","arguments":"{}"}],"merge_mode":"append"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',10,'01a2d5bf-1d10-73ee-a838-df0f9596e803',1,CAST('{"message_id":"7ddb2876b556e06eb5f3","role":"assistant","contents":[{"type":"function_call","additional_properties":{"openai":{"item":{"id":"fc_f3a0bf8e46464cdd9fbc9458","status":"completed","type":"function_call"}}},"call_id":"call_e710dd7edf8a43d386af2e28","name":"lookup","arguments":""}],"merge_mode":"append"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',11,'01a2d5bf-1d10-73ee-a838-df0f9596e803',1,CAST('{"message_id":"7ddb2876b556e06eb5f3","role":"assistant","contents":[],"merge_mode":"append","additional_properties":{"openai":{"origin":"responses-f358c72c"}}}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',12,'01a2d5bf-1d10-73ee-a838-df0f9596e803',0,CAST('{"message_id":"7ddb2876b556e06eb5f3","role":"assistant","contents":[{"type":"usage","merge_mode":"replace","usage_details":{"input_token_count":7098,"output_token_count":4,"total_token_count":7102,"estimated_calls":1}}],"merge_mode":"append","author_name":"agent","created_at":"2027-01-02T09:33:23.008756Z","finish_reason":"tool_calls"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',13,'01a2d5bf-1d10-73ee-a838-df0f9596e803',0,CAST('{"message_id":"7ddb2876b556e06eb5f3-0","role":"tool","contents":[{"type":"function_result","call_id":"call_e710dd7edf8a43d386af2e28","result":"Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. "}],"merge_mode":"append","created_at":"2027-01-02T09:33:23.056320Z"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',14,'01a2d5bf-1d10-73ee-a838-df0f9596e803',1,CAST('{"message_id":"9a018d797b9658f6a9d9","role":"assistant","contents":[{"type":"text_reasoning","text":"Let ","id":"rs_a4603f13ff014d72acae78a0"}],"merge_mode":"append","author_name":"agent"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',15,'01a2d5bf-1d10-73ee-a838-df0f9596e803',1,CAST('{"message_id":"9a018d797b9658f6a9d9","role":"assistant","contents":[{"type":"text_reasoning","text":"me ","id":"rs_a4603f13ff014d72acae78a0"}],"merge_mode":"append"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',16,'01a2d5bf-1d10-73ee-a838-df0f9596e803',1,CAST('{"message_id":"9a018d797b9658f6a9d9","role":"assistant","contents":[{"type":"text_reasoning","text":"see","id":"rs_a4603f13ff014d72acae78a0"}],"merge_mode":"append"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',17,'01a2d5bf-1d10-73ee-a838-df0f9596e803',1,CAST('{"message_id":"9a018d797b9658f6a9d9","role":"assistant","contents":[{"type":"text_reasoning","additional_properties":{"openai":{"item":{"id":"rs_a4603f13ff014d72acae78a0","type":"reasoning","summary":[{"type":"summary_text","text":"Let me see"}]}}},"text":"","id":"rs_a4603f13ff014d72acae78a0","protected_data":"encrypted-06fa6948c11d47699ad003d2"}],"merge_mode":"append"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',18,'01a2d5bf-1d10-73ee-a838-df0f9596e803',1,CAST('{"message_id":"9a018d797b9658f6a9d9","role":"assistant","contents":[{"type":"text","text":"It''s ","id":"msg_920effa9069f4d7394fc788c"}],"merge_mode":"append"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',19,'01a2d5bf-1d10-73ee-a838-df0f9596e803',1,CAST('{"message_id":"9a018d797b9658f6a9d9","role":"assistant","contents":[{"type":"text","text":"on ","id":"msg_920effa9069f4d7394fc788c"}],"merge_mode":"append"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',20,'01a2d5bf-1d10-73ee-a838-df0f9596e803',1,CAST('{"message_id":"9a018d797b9658f6a9d9","role":"assistant","contents":[{"type":"text","text":"its ","id":"msg_920effa9069f4d7394fc788c"}],"merge_mode":"append"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',21,'01a2d5bf-1d10-73ee-a838-df0f9596e803',1,CAST('{"message_id":"9a018d797b9658f6a9d9","role":"assistant","contents":[{"type":"text","text":"way; ","id":"msg_920effa9069f4d7394fc788c"}],"merge_mode":"append"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',22,'01a2d5bf-1d10-73ee-a838-df0f9596e803',1,CAST('{"message_id":"9a018d797b9658f6a9d9","role":"assistant","contents":[{"type":"text","text":"naïve ","id":"msg_920effa9069f4d7394fc788c"}],"merge_mode":"append"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',23,'01a2d5bf-1d10-73ee-a838-df0f9596e803',1,CAST('{"message_id":"9a018d797b9658f6a9d9","role":"assistant","contents":[{"type":"text","text":"🙂","id":"msg_920effa9069f4d7394fc788c"}],"merge_mode":"append"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',24,'01a2d5bf-1d10-73ee-a838-df0f9596e803',1,CAST('{"message_id":"9a018d797b9658f6a9d9","role":"assistant","contents":[{"type":"text","additional_properties":{"openai":{"item":{"id":"msg_920effa9069f4d7394fc788c","type":"message","role":"assistant","status":"completed"}}},"text":"","id":"msg_920effa9069f4d7394fc788c"}],"merge_mode":"append"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',25,'01a2d5bf-1d10-73ee-a838-df0f9596e803',1,CAST('{"message_id":"9a018d797b9658f6a9d9","role":"assistant","contents":[],"merge_mode":"append","additional_properties":{"openai":{"origin":"responses-f358c72c"}}}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',26,'01a2d5bf-1d10-73ee-a838-df0f9596e803',0,CAST('{"message_id":"9a018d797b9658f6a9d9","role":"assistant","contents":[{"type":"usage","merge_mode":"replace","usage_details":{"input_token_count":12830,"output_token_count":13,"total_token_count":12843,"estimated_calls":1}}],"merge_mode":"append","author_name":"agent","created_at":"2027-01-02T09:33:23.117345Z","finish_reason":"stop"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',27,'01a2d5bf-2381-701b-874b-94f060093792',0,CAST('{"contents":[],"merge_mode":"append","event":{"type":"start","message":""}}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',28,'01a2d5bf-2381-701b-874b-94f060093792',0,CAST('{"message_id":"e3c91c48b73de80ef1b4","role":"user","contents":[{"type":"text","text":"This fails"}],"merge_mode":"append","input_id":"8bba34ff-bfeb-4133-975c-3754594f8cc5","created_at":"2027-01-02T09:33:23.268412Z"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',29,'01a2d5bf-245d-7870-afb9-807d7ba9591a',0,CAST('{"contents":[],"merge_mode":"append","event":{"type":"start","message":""}}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',30,'01a2d5bf-245d-7870-afb9-807d7ba9591a',0,CAST('{"message_id":"f2798e4b0dd6796f1ce5","role":"user","contents":[{"type":"text","text":"Bye"}],"merge_mode":"append","input_id":"c7babb47-7f4d-4abe-9d35-5621d8383bd8","created_at":"2027-01-02T09:33:23.490153Z"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',31,'01a2d5bf-245d-7870-afb9-807d7ba9591a',1,CAST('{"message_id":"d043caefab3d3b5642bb","role":"assistant","contents":[{"type":"text","text":"Goodbye.","id":"msg_2b064d85ffe64508adcd6cd4"}],"merge_mode":"append","author_name":"agent"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',32,'01a2d5bf-245d-7870-afb9-807d7ba9591a',1,CAST('{"message_id":"d043caefab3d3b5642bb","role":"assistant","contents":[{"type":"text","additional_properties":{"openai":{"item":{"id":"msg_2b064d85ffe64508adcd6cd4","type":"message","role":"assistant","status":"completed"}}},"text":"","id":"msg_2b064d85ffe64508adcd6cd4"}],"merge_mode":"append"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',33,'01a2d5bf-245d-7870-afb9-807d7ba9591a',1,CAST('{"message_id":"d043caefab3d3b5642bb","role":"assistant","contents":[],"merge_mode":"append","additional_properties":{"openai":{"origin":"responses-f358c72c"}}}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',34,'01a2d5bf-245d-7870-afb9-807d7ba9591a',0,CAST('{"message_id":"d043caefab3d3b5642bb","role":"assistant","contents":[{"type":"usage","merge_mode":"replace","usage_details":{"input_token_count":5838,"output_token_count":2,"total_token_count":5840}}],"merge_mode":"append","author_name":"agent","created_at":"2027-01-02T09:33:23.518029Z","finish_reason":"stop"}' AS BLOB));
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
