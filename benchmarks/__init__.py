"""Perdure, its peers and a bare workflow, measured side by side. See docs/performance.md."""
