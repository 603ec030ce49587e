"""Trees at several resolutions, or under several likelihoods. Each such part is solved by the tree engine."""
