"""The parts of `toolcrib.testing.replay`, which plays a log back through the real actors."""
