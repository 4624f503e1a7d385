"""Finds tools by words and by meaning. Synchronous, and free of any event loop."""
