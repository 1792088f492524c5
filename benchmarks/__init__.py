"""Perdure, its peers and a bare workflow, measured side by side. See its README.md."""
