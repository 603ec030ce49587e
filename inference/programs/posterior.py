"""The posterior of a Pyro function."""

from epicurus.inference.posterior import Posterior
from epicurus.models.data.frames import listing

from .draws import FunctionDraws
from .program import Program


class FunctionPosterior(Posterior):
    """What `infer` gives for a Pyro function. A hypothesis's `definition` is a dict of site: value.

    Examples
    --------
    >>> import pyro
    >>> from pyro.distributions import Bernoulli, Normal
    >>> def mixture(x):
    ...     often = pyro.sample("often", Bernoulli(0.5))
    ...     with pyro.plate("rows", len(x)):
    ...         z = pyro.sample("z", Bernoulli(0.1 + 0.5 * often))
    ...         pyro.sample("x", Normal(4 * z, 1.0), obs=x)
    >>> posterior = ep.infer(mixture, torch.tensor([0.0, 4.0] * 50))
    >>> posterior.map(), posterior.summed_out
    (often = 1, ['z'])
    """

    _problem: Program
    _draws_kind = FunctionDraws

    @property
    def summed_out(self) -> list[str]:
        """The sites of rows and chains that had too many joint values to list, and so are no part of a hypothesis."""
        return self._problem.summed_out

    def summary(self) -> list[str]:
        """What the posterior is over, its evidence, and which sites were summed out.

        Returns
        -------
        list of str
            The lines that head it when it is printed.

        Examples
        --------
        >>> import pyro
        >>> ep.infer(lambda: pyro.sample("h", pyro.distributions.Bernoulli(0.25))).summary()[0]
        'Posterior over 2 hypotheses, given 0 rows (engine: enumerate)'
        """
        lines = super().summary()
        return [*lines, f"summed out: {listing(self.summed_out)}"] if self.summed_out else lines
