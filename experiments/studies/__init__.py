"""Experiments that are not one training run. The `study` key names one.

A study takes the whole `Config` and its own keys, and returns the rows of a table.
"""
