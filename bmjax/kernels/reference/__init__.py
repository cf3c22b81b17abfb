"""The back end in plain JAX, which runs on every device."""
