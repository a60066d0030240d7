"""The RAVEN experiment. Only `encoder` and `training` need PyTorch."""
