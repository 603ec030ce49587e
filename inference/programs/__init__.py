"""Users' plain Pyro functions as learning problems."""
