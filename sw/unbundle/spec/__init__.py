"""What the model, the gateware and the host agree on."""
