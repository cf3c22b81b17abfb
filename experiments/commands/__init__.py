"""A module for each command, and the checks of their arguments."""
