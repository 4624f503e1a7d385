"""The catalog actor, the snapshots that it publishes, and what a session sees of them."""
