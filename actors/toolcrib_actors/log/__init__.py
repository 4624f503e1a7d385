"""Events, the fold over them, and the request that a state gives."""
