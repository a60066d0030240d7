"""Simulation of the gateware: cocotb benches and the compiled-RTL device."""
