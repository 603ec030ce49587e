"""Questions about several posteriors, or about another learner."""
