"""The kernel contract: whole runs of cycles, for many chains."""
