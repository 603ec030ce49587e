"""How the problem is solved: `infer`, the `Posterior`, enumeration, and one fast engine per family."""
