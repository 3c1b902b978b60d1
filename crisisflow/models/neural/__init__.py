"""The torch components of the neural architectures."""
