"""Model APIs behind one protocol. Importing this package loads no provider SDK."""
