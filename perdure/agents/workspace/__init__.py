"""A workspace as an agent declares it: its tools, its skills and its sandbox."""
