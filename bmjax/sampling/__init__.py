"""Chains and their temperatures: cycles, annealing, equilibrium and tempering."""
