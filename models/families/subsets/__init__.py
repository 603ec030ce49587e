"""Linear regressions on every subset of the columns, under Zellner's g-prior."""
