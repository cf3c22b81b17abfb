"""The search for the lowest state within a time budget."""
