"""The command for the structures of Bayes networks."""

from collections.abc import Hashable

import pandas as pd

from epicurus.command.inputs import Examples, chosen_prior
from epicurus.command.predictions import Estimate, Guess, Prediction, class_guesses, guesses
from epicurus.command.results import Details
from epicurus.inference.families.networks import NetworkPosterior
from epicurus.models.data.units import Units
from epicurus.models.errors import EpicurusError
from epicurus.models.families.networks.edges import Edges
from epicurus.models.families.networks.scores import K2, BDeu, BGe
from epicurus.models.families.networks.space import Networks
from epicurus.models.likelihoods.base import Likelihood
from epicurus.models.priors.base import Prior
from epicurus.models.priors.penalties import Complexity
from epicurus.models.specification import Model

from .recipe import Recipe

SCORES: dict[str, Likelihood] = {"bdeu": BDeu(), "k2": K2(), "bge": BGe()}


class NetworkRecipe(Recipe[NetworkPosterior]):
    """Every column is a variable. Adds the MAP's equivalence class, and lists the edges as the marginals."""

    posterior_type = NetworkPosterior
    title = "MAP graph:"

    @property
    def _interventions(self) -> str | None:
        """The column that says which variables were set."""
        return None if self.options.interventions is None else self.table.column(self.options.interventions)

    def choose_examples(self) -> Examples:
        options = self.options
        # A target is put last, where `predict` looks by default.
        last = [self.table.column(name) for name in (options.target, options.interventions) if name is not None]
        table = self.table.without(options.ignore, [*options.keep, *last])
        return Examples(table.frame[[*table.frame.columns.drop(last), *last]], None, table.notes)

    def required(self, x: pd.DataFrame) -> list[Hashable]:
        """For the discrete scores, being missing is one more state."""
        return self._variables(x) if self.options.score == "bge" else []

    def required_to_predict(self, posterior: NetworkPosterior, new: pd.DataFrame) -> list[Hashable]:
        if not isinstance(posterior.model.likelihood, BGe):  # The columns may have chosen it, and not --score.
            return []
        return [name for name in self._variables(self.examples.x) if name != self._predicted(new)]

    def model(self) -> Model:
        return Model(Networks(self.options.max_parents, self._interventions), self._prior(), self._likelihood())

    def _prior(self) -> Prior | None:
        options = self.options
        prior = chosen_prior(options)
        if not options.require and not options.forbid:
            return prior
        return Edges(
            required=[self._edge(text) for text in options.require],
            forbidden=[self._edge(text) for text in options.forbid],
            penalty=prior.nats if isinstance(prior, Complexity) else 0.0,
        )

    def _edge(self, text: str) -> tuple[str | None, str | None]:
        ends = [name.strip() for name in text.split("->")]
        if len(ends) != 2:
            raise EpicurusError("an edge is written PARENT->CHILD, in quotation marks; * stands for any variable")
        parent, child = (None if name == "*" else self.table.column(name) for name in ends)
        return parent, child

    def _likelihood(self) -> Likelihood | None:
        """None leaves it to the columns."""
        options = self.options
        if options.ess is None:
            return None if options.score is None else SCORES[options.score]
        if options.score not in (None, "bdeu"):
            raise EpicurusError("--ess belongs to --score bdeu")
        return BDeu(options.ess)

    def details(self, posterior: NetworkPosterior) -> Details:
        equivalent = posterior.equivalence_class()
        edges = {"directed": equivalent.directed, "undirected": equivalent.undirected}
        return Details({"equivalence_class": edges}, [f"Equivalence class of the MAP: {equivalent}"])

    def marginals(self, posterior: NetworkPosterior) -> pd.DataFrame:
        edges = posterior.marginals().stack()
        chances = {f"{parent} -> {child}": chance for (parent, child), chance in edges.items() if parent != child}
        return pd.Series(chances, name="probability", dtype=float).rename_axis("edge").to_frame()

    def _variables(self, x: pd.DataFrame) -> list[Hashable]:
        return [name for name in x.columns if name != self._interventions]

    def _predicted(self, new: pd.DataFrame) -> Hashable:
        """The variable that the new rows lack, or else the last."""
        variables = self._variables(self.examples.x)
        absent = [name for name in variables if name not in new.columns]
        return (absent or variables)[-1]

    def predict(self, posterior: NetworkPosterior, new: pd.DataFrame) -> list[Prediction]:
        states = posterior.states(self._predicted(new))
        units = Units.of(self.examples.x[self._predicted(new)])
        best = guesses(posterior.predict(new, "map"), states, units)
        if self.options.samples is None:
            return list(map(Prediction, new.index, best, guesses(posterior.predict(new), states, units)))
        estimate = posterior.monte_carlo(self.options.samples, seed=0).predict(new)
        if states is None:
            average = [Guess(Estimate(mean, units=units)) for mean in estimate.value.tolist()]
            errors = estimate.standard_error
        else:
            average = class_guesses(estimate.value, states)
            errors = estimate.standard_error.amax(1)
        return list(map(Prediction, new.index, best, average, errors.tolist()))
