"""The five actors, their messages, and the event log that they work around."""
