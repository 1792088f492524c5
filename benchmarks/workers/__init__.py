"""What each system's worker process runs. The peers' modules need their own environments."""
