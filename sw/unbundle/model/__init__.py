"""Two models of the core: `reference` defines its values, and `engine` adds its cycle counts."""
