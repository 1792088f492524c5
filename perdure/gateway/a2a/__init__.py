"""A2A, on the official SDK. Only `handlers` can be imported without the extra `a2a`."""
