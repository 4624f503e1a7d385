"""The conversation actor, and the steps of a run."""
