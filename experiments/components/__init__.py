"""What the `_target_` keys of the configuration name."""
