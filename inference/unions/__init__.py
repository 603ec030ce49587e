"""Posteriors that are weighted sums of other posteriors: of a `Union` of models, or under a `Mixture` of priors."""
