"""The blocks that operate on vectors."""
