"""Questions to a learned machine: completions, likelihoods, and whether its chains mix."""
