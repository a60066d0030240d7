"""The gateware. It knows no board and never imports the model."""
