"""Snapshots of workspaces: in the store, and as folders on a worker's disk."""
