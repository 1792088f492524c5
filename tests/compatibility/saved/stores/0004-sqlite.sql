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
INSERT INTO "catalog" VALUES('default','sqlite','agent','{"name":"agent","screens_input":false,"handoffs":[],"worker_middleware":[],"has_guards":false,"tools":["lookup"]}');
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
INSERT INTO "conversations" VALUES('default/saved-session','01a2d67e-502b-78fe-9a0f-0925f2c2462b','01a2d67e-502b-78fe-9a0f-0925f2c2462b',1.0,1,9,'8d388b69bec01f7c4c75',NULL,NULL,34,1798894932.046,NULL,5840,0,NULL,NULL,'{}','{}',NULL);
CREATE TABLE drafts (
    conversation TEXT NOT NULL,
    after_offset BIGINT NOT NULL,
    id TEXT NOT NULL,
    started_at DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (conversation, after_offset)
);
INSERT INTO "drafts" VALUES('default/saved-session',3,'dbc11fb064927e82df6b',1798894930.698);
INSERT INTO "drafts" VALUES('default/saved-session',7,'a3302109aa1f625d417c',1798894931.834);
INSERT INTO "drafts" VALUES('default/saved-session',13,'288a504474ccc50eb6b6',1798894931.896);
INSERT INTO "drafts" VALUES('default/saved-session',28,'4ab4f77a31d2653d8230',1798894931.955);
INSERT INTO "drafts" VALUES('default/saved-session',30,'8d388b69bec01f7c4c75',1798894932.039);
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
INSERT INTO "endings" VALUES('default/saved-session','01a2d67e-4fda-7cfa-a471-f705f38d7cc5',28,CAST('{"run":"01a2d67e-4fda-7cfa-a471-f705f38d7cc5","status":{"cost":0.0,"state":"failed","agent":"agent","step":1,"usage":{"input_token_count":0,"output_token_count":0,"total_token_count":0},"pending_approvals":[],"queued":0,"error":{"kind":"auth","message":"openai:scripted answered 401: The scripted provider failed this request."}}}' AS BLOB));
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
INSERT INTO "inputs" VALUES('default/saved-session','first-turn','01a2d67e-4ae9-7937-9e25-cec0a9518402',1);
INSERT INTO "inputs" VALUES('default/saved-session','5fbeec19-ca96-47f1-a156-1055397a4e8f','01a2d67e-4fda-7cfa-a471-f705f38d7cc5',6);
INSERT INTO "inputs" VALUES('default/saved-session','619a4d6a-8508-427b-8b60-75d7627dff6d','01a2d67e-502b-78fe-9a0f-0925f2c2462b',7);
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
INSERT INTO "messages" VALUES('default/saved-session','8cb462ad2f40d9f7c63d',NULL,1,'01a2d67e-4ae9-7937-9e25-cec0a9518402',1,CAST('{"role":"user","contents":[{"type":"text","text":"Where is this?"}],"message_id":"8cb462ad2f40d9f7c63d","input_id":"first-turn","created_at":"2027-01-02T13:02:10.696519Z"}' AS BLOB));
INSERT INTO "messages" VALUES('default/saved-session','69a430c3b2d541207c51','8cb462ad2f40d9f7c63d',2,'01a2d67e-4ae9-7937-9e25-cec0a9518402',1,CAST('{"role":"user","contents":[{"type":"data","uri":'||char(0)||'f39b10bf32feda398d939a151daf9bf4576f3236e6bef4cfd324849724d0f940'||char(0)||',"media_type":"application/pdf","name":"a.pdf"}],"message_id":"69a430c3b2d541207c51","input_id":"first-turn","created_at":"2027-01-02T13:02:10.696685Z"}' AS BLOB));
INSERT INTO "messages" VALUES('default/saved-session','a3302109aa1f625d417c','69a430c3b2d541207c51',3,'01a2d67e-4ae9-7937-9e25-cec0a9518402',1,CAST('{"role":"assistant","contents":[{"type":"function_call","additional_properties":{"openai":{"item":{"id":"fc_f3ff9a0c373c48c49ce5d11e","status":"completed","type":"function_call"}}},"call_id":"call_e7bfc68cac6344a68c2c046e","name":"lookup","arguments":"{}"}],"message_id":"a3302109aa1f625d417c","author_name":"agent","created_at":"2027-01-02T13:02:11.856855Z","additional_properties":{"openai":{"origin":"responses-6c495fc5"}}}' AS BLOB));
INSERT INTO "messages" VALUES('default/saved-session','78a93b1bce4ea5143887','a3302109aa1f625d417c',4,'01a2d67e-4ae9-7937-9e25-cec0a9518402',2,CAST('{"role":"tool","contents":[{"type":"function_result","call_id":"call_e7bfc68cac6344a68c2c046e","result":"Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. "}],"message_id":"a3302109aa1f625d417c-0","created_at":"2027-01-02T13:02:11.877424Z"}' AS BLOB));
INSERT INTO "messages" VALUES('default/saved-session','288a504474ccc50eb6b6','78a93b1bce4ea5143887',5,'01a2d67e-4ae9-7937-9e25-cec0a9518402',2,CAST('{"role":"assistant","contents":[{"type":"text_reasoning","additional_properties":{"openai":{"item":{"id":"rs_2db2ea7d4ca8480e89e69cad","type":"reasoning","summary":[{"type":"summary_text","text":"Let me see"}]}}},"text":"Let me see","id":"rs_2db2ea7d4ca8480e89e69cad","protected_data":"encrypted-8c257832afe349ddaa73596d"},{"type":"text","additional_properties":{"openai":{"item":{"id":"msg_23b65fabc68e49109489ce17","type":"message","role":"assistant","status":"completed"}}},"text":"It''s on its way; naïve 🙂","id":"msg_23b65fabc68e49109489ce17"}],"message_id":"288a504474ccc50eb6b6","author_name":"agent","created_at":"2027-01-02T13:02:11.905703Z","additional_properties":{"openai":{"origin":"responses-6c495fc5"}}}' AS BLOB));
INSERT INTO "messages" VALUES('default/saved-session','a903dd3d6857cd1ef107','288a504474ccc50eb6b6',6,'01a2d67e-4fda-7cfa-a471-f705f38d7cc5',1,CAST('{"role":"user","contents":[{"type":"text","text":"This fails"}],"message_id":"a903dd3d6857cd1ef107","input_id":"5fbeec19-ca96-47f1-a156-1055397a4e8f","created_at":"2027-01-02T13:02:11.954509Z"}' AS BLOB));
INSERT INTO "messages" VALUES('default/saved-session','8d07b7ddd01c304e7ec0','a903dd3d6857cd1ef107',7,'01a2d67e-502b-78fe-9a0f-0925f2c2462b',1,CAST('{"role":"user","contents":[{"type":"text","text":"Bye"}],"message_id":"8d07b7ddd01c304e7ec0","input_id":"619a4d6a-8508-427b-8b60-75d7627dff6d","created_at":"2027-01-02T13:02:12.038471Z"}' AS BLOB));
INSERT INTO "messages" VALUES('default/saved-session','8d388b69bec01f7c4c75','8d07b7ddd01c304e7ec0',8,'01a2d67e-502b-78fe-9a0f-0925f2c2462b',1,CAST('{"role":"assistant","contents":[{"type":"text","additional_properties":{"openai":{"item":{"id":"msg_8b876a31435b4ea9a3e1e950","type":"message","role":"assistant","status":"completed"}}},"text":"Goodbye.","id":"msg_8b876a31435b4ea9a3e1e950"}],"message_id":"8d388b69bec01f7c4c75","author_name":"agent","created_at":"2027-01-02T13:02:12.044876Z","additional_properties":{"openai":{"origin":"responses-6c495fc5"}}}' AS BLOB));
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
INSERT INTO "model_calls" VALUES('default/saved-session','01a2d67e-4ae9-7937-9e25-cec0a9518402','dbc11fb064927e82df6b',1,'agent',NULL,1.79889493069628667834e+09,'openai:scripted',0,9.98593229996913578361e-02,'network',1531,2,1533,0,0,0,'{"estimated_calls": 1}',NULL,CAST('{"head":"69a430c3b2d541207c51","settings":"e7955e391561095f33602c11714e5601f6e8fb6ce13eb730ecacbd6f356706c7","kept":0,"pieces":[[0,2]]}' AS BLOB),0.0);
INSERT INTO "model_calls" VALUES('default/saved-session','01a2d67e-4ae9-7937-9e25-cec0a9518402','a3302109aa1f625d417c',1,'agent',NULL,1.79889493183362841606e+09,'openai:scripted',0,2.38376390007033478468e-02,'answered',5567,2,5569,0,0,0,NULL,NULL,CAST('{"head":"69a430c3b2d541207c51","settings":"e7955e391561095f33602c11714e5601f6e8fb6ce13eb730ecacbd6f356706c7","kept":0,"pieces":[[0,2]]}' AS BLOB),0.0);
INSERT INTO "model_calls" VALUES('default/saved-session','01a2d67e-4ae9-7937-9e25-cec0a9518402','288a504474ccc50eb6b6',2,'agent',NULL,1.79889493189569616314e+09,'openai:scripted',0,1.11781019986665342003e-02,'answered',5732,9,5741,0,0,0,NULL,NULL,CAST('{"head":"78a93b1bce4ea5143887","settings":"e7955e391561095f33602c11714e5601f6e8fb6ce13eb730ecacbd6f356706c7","kept":0,"pieces":[[0,4]]}' AS BLOB),0.0);
INSERT INTO "model_calls" VALUES('default/saved-session','01a2d67e-4fda-7cfa-a471-f705f38d7cc5','4ab4f77a31d2653d8230',1,'agent',NULL,1.7988949319546663761e+09,'openai:scripted',0,1.06567859984352253377e-02,'auth',0,0,0,0,0,0,NULL,0.0,CAST('{"head":"a903dd3d6857cd1ef107","settings":"e7955e391561095f33602c11714e5601f6e8fb6ce13eb730ecacbd6f356706c7","kept":0,"pieces":[[0,6]]}' AS BLOB),0.0);
INSERT INTO "model_calls" VALUES('default/saved-session','01a2d67e-502b-78fe-9a0f-0925f2c2462b','8d388b69bec01f7c4c75',1,'agent',NULL,1.79889493203770256049e+09,'openai:scripted',0,7.2509079982410185039e-03,'answered',5838,2,5840,0,0,0,NULL,NULL,CAST('{"head":"8d07b7ddd01c304e7ec0","settings":"e7955e391561095f33602c11714e5601f6e8fb6ce13eb730ecacbd6f356706c7","kept":0,"pieces":[[0,7]]}' AS BLOB),0.0);
CREATE TABLE namespaces (
    name TEXT PRIMARY KEY,
    id TEXT NOT NULL,
    address TEXT NOT NULL
);
INSERT INTO "namespaces" VALUES('default','01a2d67e-4373-7ae0-ba0a-a63d1486622b','temporal');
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
INSERT INTO "runs" VALUES('default/saved-session','01a2d67e-4ae9-7937-9e25-cec0a9518402',NULL,1,1798894930.692,CAST('{"agent":"agent","session":true}' AS BLOB),NULL,NULL,NULL,NULL);
INSERT INTO "runs" VALUES('default/saved-session','01a2d67e-4fda-7cfa-a471-f705f38d7cc5','288a504474ccc50eb6b6',27,1798894931.947,CAST('{"agent":"agent","session":true}' AS BLOB),'01a2d67e-4ae9-7937-9e25-cec0a9518402',NULL,NULL,NULL);
INSERT INTO "runs" VALUES('default/saved-session','01a2d67e-502b-78fe-9a0f-0925f2c2462b','a903dd3d6857cd1ef107',29,1798894932.03,CAST('{"agent":"agent","session":true}' AS BLOB),'01a2d67e-4fda-7cfa-a471-f705f38d7cc5',NULL,NULL,NULL);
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
INSERT INTO "steps" VALUES('default/saved-session','turn-1','01a2d67e-502b-78fe-9a0f-0925f2c2462b',1.79889493202661895744e+09,1,CAST('{"head":"8d388b69bec01f7c4c75","store":"aaacea9568a7","policy":{"limits":{},"searchable":true,"keeps_start_attributes":true},"usage":{"input_token_count":5838,"output_token_count":2,"total_token_count":5840,"unpriced_calls":1},"cost":0.0,"finish_reason":"stop","text":"Goodbye.","question":"Bye","said":[{"role":"user","text":"Where is this?"},{"role":"user","text":"[a.pdf]"},{"role":"assistant","text":"It''s on its way; naïve 🙂"},{"role":"user","text":"This fails"},{"role":"user","text":"Bye"}],"result":{"text":"Goodbye.","answer":"Goodbye.","messages":[{"role":"assistant","contents":[{"type":"text","additional_properties":{"openai":{"item":{"id":"msg_8b876a31435b4ea9a3e1e950","type":"message","role":"assistant","status":"completed"}}},"text":"Goodbye.","id":"msg_8b876a31435b4ea9a3e1e950"}],"message_id":"8d388b69bec01f7c4c75","author_name":"agent","created_at":"2027-01-02T13:02:12.044876Z","additional_properties":{"openai":{"origin":"responses-6c495fc5"}}}],"usage":{"input_token_count":5838,"output_token_count":2,"total_token_count":5840},"finish_reason":"stop","head":"8d388b69bec01f7c4c75","response_id":"01a2d67e-502b-78fe-9a0f-0925f2c2462b"},"agent":"agent"}' AS BLOB),30,1798894940.031,0,NULL);
INSERT INTO "steps" VALUES('default/saved-session','turn-2','01a2d67e-4fda-7cfa-a471-f705f38d7cc5',1.7988949319807360172e+09,1,CAST('{"head":"a903dd3d6857cd1ef107","store":"aaacea9568a7","agent":"agent"}' AS BLOB),28,1798894939.984,0,NULL);
INSERT INTO "steps" VALUES('default/saved-session','a3302109aa1f625d417c-0','01a2d67e-4ae9-7937-9e25-cec0a9518402',1798894931.87199,1,CAST('{"role":"tool","contents":[{"type":"function_result","call_id":"call_e7bfc68cac6344a68c2c046e","result":"Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. "}],"message_id":"a3302109aa1f625d417c-0","created_at":"2027-01-02T13:02:11.877424Z"}' AS BLOB),12,1798894939.875,0,NULL);
INSERT INTO "steps" VALUES('default/saved-session','turn-3','01a2d67e-4ae9-7937-9e25-cec0a9518402',1798894931.89152,1,CAST('{"head":"288a504474ccc50eb6b6","store":"aaacea9568a7","usage":{"input_token_count":5732,"output_token_count":9,"total_token_count":5741,"unpriced_calls":1},"cost":0.0,"finish_reason":"stop","text":"It''s on its way; naïve 🙂","result":{"text":"It''s on its way; naïve 🙂","answer":"It''s on its way; naïve 🙂","messages":[{"role":"assistant","contents":[{"type":"function_call","additional_properties":{"openai":{"item":{"id":"fc_f3ff9a0c373c48c49ce5d11e","status":"completed","type":"function_call"}}},"call_id":"call_e7bfc68cac6344a68c2c046e","name":"lookup","arguments":"{}"}],"message_id":"a3302109aa1f625d417c","author_name":"agent","created_at":"2027-01-02T13:02:11.856855Z","additional_properties":{"openai":{"origin":"responses-6c495fc5"}}},{"role":"tool","contents":[{"type":"function_result","call_id":"call_e7bfc68cac6344a68c2c046e","result":"Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. "}],"message_id":"a3302109aa1f625d417c-0","created_at":"2027-01-02T13:02:11.877424Z"},{"role":"assistant","contents":[{"type":"text_reasoning","additional_properties":{"openai":{"item":{"id":"rs_2db2ea7d4ca8480e89e69cad","type":"reasoning","summary":[{"type":"summary_text","text":"Let me see"}]}}},"text":"Let me see","id":"rs_2db2ea7d4ca8480e89e69cad","protected_data":"encrypted-8c257832afe349ddaa73596d"},{"type":"text","additional_properties":{"openai":{"item":{"id":"msg_23b65fabc68e49109489ce17","type":"message","role":"assistant","status":"completed"}}},"text":"It''s on its way; naïve 🙂","id":"msg_23b65fabc68e49109489ce17"}],"message_id":"288a504474ccc50eb6b6","author_name":"agent","created_at":"2027-01-02T13:02:11.905703Z","additional_properties":{"openai":{"origin":"responses-6c495fc5"}}}],"usage":{"input_token_count":12830,"output_token_count":13,"total_token_count":12843,"estimated_calls":1},"finish_reason":"stop","head":"288a504474ccc50eb6b6","response_id":"01a2d67e-4ae9-7937-9e25-cec0a9518402"}}' AS BLOB),13,1798894939.894,0,NULL);
CREATE TABLE store (identity TEXT NOT NULL, version BIGINT NOT NULL);
INSERT INTO "store" VALUES('aaacea9568a7',4);
CREATE TABLE updates (
    conversation TEXT NOT NULL,
    log_offset BIGINT NOT NULL,
    run TEXT NOT NULL,
    is_delta BOOLEAN NOT NULL,
    body BYTEA NOT NULL,
    PRIMARY KEY (conversation, log_offset)
);
INSERT INTO "updates" VALUES('default/saved-session',1,'01a2d67e-4ae9-7937-9e25-cec0a9518402',0,CAST('{"contents":[],"merge_mode":"append","event":{"type":"start","message":""}}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',2,'01a2d67e-4ae9-7937-9e25-cec0a9518402',0,CAST('{"message_id":"8cb462ad2f40d9f7c63d","role":"user","contents":[{"type":"text","text":"Where is this?"}],"merge_mode":"append","input_id":"first-turn","created_at":"2027-01-02T13:02:10.696519Z"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',3,'01a2d67e-4ae9-7937-9e25-cec0a9518402',0,CAST('{"message_id":"69a430c3b2d541207c51","role":"user","contents":[{"type":"data","uri":'||char(0)||'f39b10bf32feda398d939a151daf9bf4576f3236e6bef4cfd324849724d0f940'||char(0)||',"media_type":"application/pdf","name":"a.pdf"}],"merge_mode":"append","input_id":"first-turn","created_at":"2027-01-02T13:02:10.696685Z"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',4,'01a2d67e-4ae9-7937-9e25-cec0a9518402',1,CAST('{"message_id":"dbc11fb064927e82df6b","role":"assistant","contents":[{"type":"text","text":"Half ","id":"msg_1cdeee5c111f43b6826b692a"}],"merge_mode":"append","author_name":"agent"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',5,'01a2d67e-4ae9-7937-9e25-cec0a9518402',1,CAST('{"message_id":"dbc11fb064927e82df6b","role":"assistant","contents":[{"type":"text","text":"an","id":"msg_1cdeee5c111f43b6826b692a"}],"merge_mode":"append"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',6,'01a2d67e-4ae9-7937-9e25-cec0a9518402',0,CAST('{"message_id":"dbc11fb064927e82df6b","role":"assistant","contents":[],"merge_mode":"replace"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',7,'01a2d67e-4ae9-7937-9e25-cec0a9518402',0,CAST('{"contents":[],"merge_mode":"append","created_at":"2027-01-02T13:02:10.795855Z","event":{"type":"retry","message":"openai:scripted: the connection broke (ClientPayloadError: Response payload is not completed: <TransferEncodingError: 400, message=''Not enough data to satisfy transfer length header.''>)","kind":"network","attempt":1,"delay":0.010468086449251958}}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',8,'01a2d67e-4ae9-7937-9e25-cec0a9518402',1,CAST('{"message_id":"a3302109aa1f625d417c","role":"assistant","contents":[{"type":"function_call","call_id":"call_e7bfc68cac6344a68c2c046e","name":"lookup","arguments":""}],"merge_mode":"append","author_name":"agent"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',9,'01a2d67e-4ae9-7937-9e25-cec0a9518402',1,CAST('{"message_id":"a3302109aa1f625d417c","role":"assistant","contents":[{"type":"function_call","call_id":"call_e7bfc68cac6344a68c2c046e","name":"","arguments":"{}"}],"merge_mode":"append"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',10,'01a2d67e-4ae9-7937-9e25-cec0a9518402',1,CAST('{"message_id":"a3302109aa1f625d417c","role":"assistant","contents":[{"type":"function_call","additional_properties":{"openai":{"item":{"id":"fc_f3ff9a0c373c48c49ce5d11e","status":"completed","type":"function_call"}}},"call_id":"call_e7bfc68cac6344a68c2c046e","name":"lookup","arguments":""}],"merge_mode":"append"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',11,'01a2d67e-4ae9-7937-9e25-cec0a9518402',1,CAST('{"message_id":"a3302109aa1f625d417c","role":"assistant","contents":[],"merge_mode":"append","additional_properties":{"openai":{"origin":"responses-6c495fc5"}}}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',12,'01a2d67e-4ae9-7937-9e25-cec0a9518402',0,CAST('{"message_id":"a3302109aa1f625d417c","role":"assistant","contents":[{"type":"usage","merge_mode":"replace","usage_details":{"input_token_count":7098,"output_token_count":4,"total_token_count":7102,"estimated_calls":1}}],"merge_mode":"append","author_name":"agent","created_at":"2027-01-02T13:02:11.856855Z","finish_reason":"tool_calls"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',13,'01a2d67e-4ae9-7937-9e25-cec0a9518402',0,CAST('{"message_id":"a3302109aa1f625d417c-0","role":"tool","contents":[{"type":"function_result","call_id":"call_e7bfc68cac6344a68c2c046e","result":"Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. Order 7 has shipped. "}],"merge_mode":"append","created_at":"2027-01-02T13:02:11.877424Z"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',14,'01a2d67e-4ae9-7937-9e25-cec0a9518402',1,CAST('{"message_id":"288a504474ccc50eb6b6","role":"assistant","contents":[{"type":"text_reasoning","text":"Let ","id":"rs_2db2ea7d4ca8480e89e69cad"}],"merge_mode":"append","author_name":"agent"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',15,'01a2d67e-4ae9-7937-9e25-cec0a9518402',1,CAST('{"message_id":"288a504474ccc50eb6b6","role":"assistant","contents":[{"type":"text_reasoning","text":"me ","id":"rs_2db2ea7d4ca8480e89e69cad"}],"merge_mode":"append"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',16,'01a2d67e-4ae9-7937-9e25-cec0a9518402',1,CAST('{"message_id":"288a504474ccc50eb6b6","role":"assistant","contents":[{"type":"text_reasoning","text":"see","id":"rs_2db2ea7d4ca8480e89e69cad"}],"merge_mode":"append"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',17,'01a2d67e-4ae9-7937-9e25-cec0a9518402',1,CAST('{"message_id":"288a504474ccc50eb6b6","role":"assistant","contents":[{"type":"text_reasoning","additional_properties":{"openai":{"item":{"id":"rs_2db2ea7d4ca8480e89e69cad","type":"reasoning","summary":[{"type":"summary_text","text":"Let me see"}]}}},"text":"","id":"rs_2db2ea7d4ca8480e89e69cad","protected_data":"encrypted-8c257832afe349ddaa73596d"}],"merge_mode":"append"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',18,'01a2d67e-4ae9-7937-9e25-cec0a9518402',1,CAST('{"message_id":"288a504474ccc50eb6b6","role":"assistant","contents":[{"type":"text","text":"It''s ","id":"msg_23b65fabc68e49109489ce17"}],"merge_mode":"append"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',19,'01a2d67e-4ae9-7937-9e25-cec0a9518402',1,CAST('{"message_id":"288a504474ccc50eb6b6","role":"assistant","contents":[{"type":"text","text":"on ","id":"msg_23b65fabc68e49109489ce17"}],"merge_mode":"append"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',20,'01a2d67e-4ae9-7937-9e25-cec0a9518402',1,CAST('{"message_id":"288a504474ccc50eb6b6","role":"assistant","contents":[{"type":"text","text":"its ","id":"msg_23b65fabc68e49109489ce17"}],"merge_mode":"append"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',21,'01a2d67e-4ae9-7937-9e25-cec0a9518402',1,CAST('{"message_id":"288a504474ccc50eb6b6","role":"assistant","contents":[{"type":"text","text":"way; ","id":"msg_23b65fabc68e49109489ce17"}],"merge_mode":"append"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',22,'01a2d67e-4ae9-7937-9e25-cec0a9518402',1,CAST('{"message_id":"288a504474ccc50eb6b6","role":"assistant","contents":[{"type":"text","text":"naïve ","id":"msg_23b65fabc68e49109489ce17"}],"merge_mode":"append"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',23,'01a2d67e-4ae9-7937-9e25-cec0a9518402',1,CAST('{"message_id":"288a504474ccc50eb6b6","role":"assistant","contents":[{"type":"text","text":"🙂","id":"msg_23b65fabc68e49109489ce17"}],"merge_mode":"append"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',24,'01a2d67e-4ae9-7937-9e25-cec0a9518402',1,CAST('{"message_id":"288a504474ccc50eb6b6","role":"assistant","contents":[{"type":"text","additional_properties":{"openai":{"item":{"id":"msg_23b65fabc68e49109489ce17","type":"message","role":"assistant","status":"completed"}}},"text":"","id":"msg_23b65fabc68e49109489ce17"}],"merge_mode":"append"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',25,'01a2d67e-4ae9-7937-9e25-cec0a9518402',1,CAST('{"message_id":"288a504474ccc50eb6b6","role":"assistant","contents":[],"merge_mode":"append","additional_properties":{"openai":{"origin":"responses-6c495fc5"}}}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',26,'01a2d67e-4ae9-7937-9e25-cec0a9518402',0,CAST('{"message_id":"288a504474ccc50eb6b6","role":"assistant","contents":[{"type":"usage","merge_mode":"replace","usage_details":{"input_token_count":12830,"output_token_count":13,"total_token_count":12843,"estimated_calls":1}}],"merge_mode":"append","author_name":"agent","created_at":"2027-01-02T13:02:11.905703Z","finish_reason":"stop"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',27,'01a2d67e-4fda-7cfa-a471-f705f38d7cc5',0,CAST('{"contents":[],"merge_mode":"append","event":{"type":"start","message":""}}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',28,'01a2d67e-4fda-7cfa-a471-f705f38d7cc5',0,CAST('{"message_id":"a903dd3d6857cd1ef107","role":"user","contents":[{"type":"text","text":"This fails"}],"merge_mode":"append","input_id":"5fbeec19-ca96-47f1-a156-1055397a4e8f","created_at":"2027-01-02T13:02:11.954509Z"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',29,'01a2d67e-502b-78fe-9a0f-0925f2c2462b',0,CAST('{"contents":[],"merge_mode":"append","event":{"type":"start","message":""}}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',30,'01a2d67e-502b-78fe-9a0f-0925f2c2462b',0,CAST('{"message_id":"8d07b7ddd01c304e7ec0","role":"user","contents":[{"type":"text","text":"Bye"}],"merge_mode":"append","input_id":"619a4d6a-8508-427b-8b60-75d7627dff6d","created_at":"2027-01-02T13:02:12.038471Z"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',31,'01a2d67e-502b-78fe-9a0f-0925f2c2462b',1,CAST('{"message_id":"8d388b69bec01f7c4c75","role":"assistant","contents":[{"type":"text","text":"Goodbye.","id":"msg_8b876a31435b4ea9a3e1e950"}],"merge_mode":"append","author_name":"agent"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',32,'01a2d67e-502b-78fe-9a0f-0925f2c2462b',1,CAST('{"message_id":"8d388b69bec01f7c4c75","role":"assistant","contents":[{"type":"text","additional_properties":{"openai":{"item":{"id":"msg_8b876a31435b4ea9a3e1e950","type":"message","role":"assistant","status":"completed"}}},"text":"","id":"msg_8b876a31435b4ea9a3e1e950"}],"merge_mode":"append"}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',33,'01a2d67e-502b-78fe-9a0f-0925f2c2462b',1,CAST('{"message_id":"8d388b69bec01f7c4c75","role":"assistant","contents":[],"merge_mode":"append","additional_properties":{"openai":{"origin":"responses-6c495fc5"}}}' AS BLOB));
INSERT INTO "updates" VALUES('default/saved-session',34,'01a2d67e-502b-78fe-9a0f-0925f2c2462b',0,CAST('{"message_id":"8d388b69bec01f7c4c75","role":"assistant","contents":[{"type":"usage","merge_mode":"replace","usage_details":{"input_token_count":5838,"output_token_count":2,"total_token_count":5840}}],"merge_mode":"append","author_name":"agent","created_at":"2027-01-02T13:02:12.044876Z","finish_reason":"stop"}' AS BLOB));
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
