"""The learning step, the wrappers of its optimiser, and the driver."""
