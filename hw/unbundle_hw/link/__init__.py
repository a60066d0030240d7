"""The path between a host and the core."""
