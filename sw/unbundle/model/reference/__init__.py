"""The reference model: what the core computes, in integer NumPy and without a clock.

Start at `controller.decode`. The engine and the gateware match these values bit for bit. "Eq."
refers to Hersche et al. 2023, which docs/algorithms.md cites in full.
"""
