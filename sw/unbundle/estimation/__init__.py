"""From candidates to an answer: least-squares estimation, validation and searches on the host."""
