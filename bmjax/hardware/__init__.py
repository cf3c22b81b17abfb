"""Machines on sampling hardware, through dimod. `bmjax.dimod` has the public names."""
