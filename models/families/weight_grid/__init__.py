"""A torch module with every weight on a grid, and the priors and the loss that make familiar regularisers."""
