"""Running a user's function under Pyro's handlers, and finding out what it does."""
