"""The compiled loops of the exact engine, which the tiers and the sampler share. Importing any of them loads numba."""
