"""Users' Pyro functions as learning problems.

A function is written for one hypothesis, and is always run as written, under Pyro's own handlers.

1. `running.survey` runs it once, following each latent value, to see what depends on what and what Python reads.
2. `running.branches` surveys it for every possible value of the sites that Python reads.
3. `layout` says which other sites of each branch belong to the hypothesis, and which are summed out.
4. `program` scores a block of hypotheses in one run, with `torch.vmap`. The sites that are summed out take the values
   of a `grid` in that run, and are removed by `elimination`.
"""
