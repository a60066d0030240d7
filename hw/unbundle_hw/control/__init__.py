"""The blocks that sequence the datapath."""
