"""The kernels that answer for single rows, in the order in which to read them.

routes     how query rows come down to the cells
averages   a row's mean over its leaves below one cell, as a quadratic
payoffs    that mean, summed over the cells
densities  the same for the density of a numeric label
changes    a leaf's likelihood with that label added or taken away
ratios     the sum of those over a row's leaves
"""
