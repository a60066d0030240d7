"""From a query and the user's options to the packets of each attempt."""
