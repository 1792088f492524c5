"""What users declare: agents, tools and retry policies."""
