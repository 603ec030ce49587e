"""Exact sums over all the programs of a grammar, which `Grammar` and `Formulas` share.

A *point* is a distinct row of inputs. The programs of one symbol and one size that have the same value at every point
form a *cell*. They have the same likelihood, and any rule makes the same of each. An *edge* is a rule with a cell for
each of its children, and leads to the cell of the result. A *chart* has all the cells and edges, smallest first.
"""
