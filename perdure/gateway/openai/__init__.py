"""OpenAI's API, under `/v1`, where `model` is an agent's name."""
