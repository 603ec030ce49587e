"""The compiled inner loops of the tree engine, in the order in which to read them.

levels      the stored cells, and the recurrence over them
layout      the arrays that the other kernels share, and the words for them
grouping    a cell's tests, sorted into those that split it alike
numbers     the likelihood of numeric leaves, and what they predict
shapes      the sum over a gamma leaf's shapes
batches     how numeric leaves are gathered to be scored together
running     the sums of numeric labels
copies      counting and scoring rows that stand several times
scoring     the likelihood of every leaf up to two tests below a cell
totals      each side's sum over its splits
fringe      the recurrence over those leaves
leaves      the posterior probability of each of those leaves
expectations  the posterior means of the splits, the entropy and the credits of importance
rows/       the queries of single rows

Three habits recur. An index is cast to `np.uint64` in a hot loop, because numba checks every signed index for being
negative, which keeps the loop from using vector instructions. Arrays are copied by loops, because an assignment
to a slice takes numba seconds to compile. And a constant is cast, as in `np.int64(0)`, where a function that it is
passed to would otherwise be compiled once more for that very value.
"""
