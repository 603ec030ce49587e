"""How the evidence changes with one row more or one fewer: leave-one-out, and the density of a new label."""
