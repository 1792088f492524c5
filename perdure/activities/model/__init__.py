"""The activity that calls a model, and the parts of one attempt at that."""
