"""Side by side with peers. Run a module with `python -m`, with nothing else running."""
