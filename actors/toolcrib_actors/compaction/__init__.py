"""When to compact, where to cut, and the actor that gets the summary."""
