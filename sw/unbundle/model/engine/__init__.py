"""The compiled model: the core's replies and cycle counts, optimized for a processor."""
