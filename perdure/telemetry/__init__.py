"""Hooks for a worker's `telemetry`, one library to a file. They need `perdure[telemetry]`."""
