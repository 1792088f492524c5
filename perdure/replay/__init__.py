"""Running today's agents on a recorded run. Only model calls are made, so no tool can run."""
