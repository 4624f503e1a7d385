"""What users call. It runs on their event loop, and reaches the engine through the bridge."""
