"""Ways to predict that do their work on the trees once, and then take little for each row.

monomials    the products of tests, numbered
polynomials  a posterior mean as one polynomial in the tests, and what it costs
terms        the kernels that find its coefficients, and its values
tails        the ends of intervals, from drawn trees
"""
