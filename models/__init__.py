"""What the problem is: the Pyro model, hypothesis spaces, priors and likelihoods."""
