"""Other teams' agents as tools, over the A2A protocol."""
