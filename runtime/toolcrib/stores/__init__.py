"""Where event logs are kept."""
