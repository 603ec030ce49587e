"""The command for the structures of Bayes networks."""

from collections.abc import Hashable
from contextlib import suppress

import pandas as pd
import torch
from torch.distributions import Distribution

from epicurus.command.inputs import Examples, chosen_prior
from epicurus.command.missing import set_aside_notes
from epicurus.command.predictions import INTERVAL_LEVEL, Guess, Prediction, guesses, guesses_with_bounds, with_bounds
from epicurus.command.results import Details
from epicurus.inference.draws.draws import Draws
from epicurus.inference.families.networks import NetworkPosterior
from epicurus.inference.families.networks.draws import NetworkDraws
from epicurus.inference.families.networks.questions.gaussian import GaussianAnswers
from epicurus.inference.resources import spans
from epicurus.models.data.frames import left_out_note
from epicurus.models.data.units import Units
from epicurus.models.errors import EpicurusError, OverBudget
from epicurus.models.families.networks.edges import Edges
from epicurus.models.families.networks.missing import incomplete_rows
from epicurus.models.families.networks.scores import K2, BDeu, BGe
from epicurus.models.families.networks.space import Networks
from epicurus.models.families.networks.variables import Variables
from epicurus.models.likelihoods.base import Likelihood
from epicurus.models.priors.base import Prior
from epicurus.models.priors.penalties import Complexity
from epicurus.models.settings import check_whole, narrow
from epicurus.models.specification import Model

from .queries import Queries
from .recipe import Answer, Recipe, Setup
from .sampled import SampledRecipe, with_errors

SCORES: dict[str, Likelihood] = {"bdeu": BDeu(), "k2": K2(), "bge": BGe()}
FEWEST_SAMPLES = 2
"""One draw gives no standard error."""
ROWS_AT_ONCE = 1000


class NetworkSetup(Setup[Answer]):
    """Every column is a variable, and the marginals are the edges."""

    @property
    def _interventions(self) -> str | None:
        """The column that says which variables were set."""
        return None if self.options.interventions is None else self.table.column(self.options.interventions)

    def choose_examples(self) -> Examples:
        options = self.options
        self.queries = Queries.of(options, self.table)
        # A target is put last, where `predict` looks by default.
        last = [self.table.column(name) for name in (options.target, options.interventions) if name is not None]
        table = self.table.without(options.ignore, [*options.keep, *last])
        x = table.frame[[*table.frame.columns.drop(last), *last]]
        # The library leaves these rows out itself, as it must see them to judge whether that is right.
        variables = x[self._variables(x)]
        incomplete = incomplete_rows(variables)
        if options.missing in ("state", "draw") or incomplete.empty:
            return Examples(x, None, table.notes)
        copies = Examples(x, None, ()).with_counts_of(table).copies
        count = left_out_note(incomplete, int(copies.sum() - copies[incomplete.index].sum()), copies)
        return Examples(x, None, (*table.notes, count, *set_aside_notes(variables)))

    def model(self) -> Model:
        options = self.options
        check_whole("samples", options.samples, FEWEST_SAMPLES)
        space = Networks(options.max_parents, self._interventions, missing=options.missing or Networks.missing)
        return Model(space, self._prior(), self._likelihood())

    def _prior(self) -> Prior | None:
        options = self.options
        prior = chosen_prior(options)
        if not (options.require or options.forbid or options.tier):
            return prior
        return Edges(
            required=[self._edge(text) for text in options.require],
            forbidden=[self._edge(text) for text in options.forbid],
            tiers=[self._tier(text) for text in options.tier],
            penalty=prior.nats if isinstance(prior, Complexity) else 0.0,
        )

    def _tier(self, text: str) -> list[str]:
        """A column's own name may hold a comma."""
        names = [text] if text in self.table.frame.columns else [name.strip() for name in text.split(",")]
        return [self.table.column(name) for name in names]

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

    def _variables(self, x: pd.DataFrame) -> list[Hashable]:
        return [name for name in x.columns if name != self._interventions]

    def _predicted(self, new: pd.DataFrame) -> Hashable:
        """The variable that the new rows lack, or else the last."""
        variables = self._variables(self.examples.x)
        absent = [name for name in variables if name not in new.columns]
        return (absent or variables)[-1]

    def marginals(self, posterior: Answer) -> pd.DataFrame:
        edges = pd.DataFrame(posterior.marginals()).stack()
        chances = {f"{parent} -> {child}": chance for (parent, child), chance in edges.items() if parent != child}
        return pd.Series(chances, name="probability", dtype=float).rename_axis("edge").to_frame()

    def _left_out(self, left_out: pd.DataFrame) -> dict[str, object]:
        """The field that says which rows were not learnt from."""
        lines = self.examples.x.index[left_out.index].tolist()
        copies = self.examples.copies[left_out.index]
        return {"rows": int(copies.sum()), "columns": left_out.mul(copies, axis=0).sum().to_dict(), "lines": lines}


class SampledNetworkRecipe(NetworkSetup[NetworkDraws], SampledRecipe[NetworkDraws]):
    """There is no MAP, and so no equivalence class."""

    draws_type = NetworkDraws

    def details(self, draws: NetworkDraws) -> Details:
        problem = draws._with_rows("the command").problem
        left_out = pd.DataFrame() if problem.left_out is None else problem.left_out
        notes = _sentences(narrow(problem.labels, Variables).notes)
        asked = self.queries.answers(draws, self.examples.x) if self.queries.variables else Details()
        return Details({"left_out": self._left_out(left_out), **asked.fields}, [*notes, *asked.lines])

    def predict(self, posterior: NetworkDraws, new: pd.DataFrame) -> list[Prediction]:
        name = self._predicted(new)
        return network_predictions(posterior, new, posterior.states(name), Units.of(self.examples.x[name]))


class NetworkRecipe(NetworkSetup[NetworkPosterior], Recipe[NetworkPosterior]):
    """Adds the MAP's equivalence class."""

    posterior_type = NetworkPosterior
    title = "MAP graph:"
    _samples: NetworkDraws | None = None

    def details(self, posterior: NetworkPosterior) -> Details:
        equivalent = posterior.equivalence_class()
        edges = {"directed": equivalent.directed, "undirected": equivalent.undirected}
        notes = _sentences(posterior.notes)
        fields: dict[str, object] = {"equivalence_class": edges, "left_out": self._left_out(posterior.left_out)}
        asked = self.queries.answers(self._draws(posterior), self.examples.x) if self.queries.variables else Details()
        return Details(fields | asked.fields, [f"Equivalence class of the MAP: {equivalent}", *notes, *asked.lines])

    def predict(self, posterior: NetworkPosterior, new: pd.DataFrame) -> list[Prediction]:
        states = posterior.states(self._predicted(new))
        units = Units.of(self.examples.x[self._predicted(new)])
        best = guesses(self._by_the_map(posterior, new), states, units)
        if self.options.samples is not None:
            return network_predictions(self._draws(posterior), new, states, units, best)
        exact = posterior.predict(new)
        try:
            average = guesses_with_bounds(exact, states, units)
        except EpicurusError:  # The interval is over the budget, and the exact prediction has no draws of its own.
            average = guesses(exact, states, units)
            with suppress(OverBudget):  # If draws are too, a note says so.
                average = with_drawn_bounds(average, self._draws(posterior), new)
        return list(map(Prediction, new.index, best, average))

    def _draws(self, posterior: NetworkPosterior) -> NetworkDraws:
        """The same for --query and for --predict."""
        if self.options.samples is None:
            return posterior._usual_draws
        if self._samples is None:
            self._samples = narrow(posterior.draws(self.options.samples, seed=0), NetworkDraws)
        return self._samples

    def _by_the_map(self, posterior: NetworkPosterior, new: pd.DataFrame) -> Distribution:
        """With --samples, draws of its parameters stand in where a row lacks too much for the integral."""
        try:
            return posterior.predict(new, "map")
        except OverBudget:
            if self.options.samples is None:
                raise
        return posterior._draws_under(posterior.map(), self.options.samples).predict(new)


def _sentences(notes: list[str]) -> list[str]:
    return [note[0].upper() + note[1:] for note in notes]


def network_predictions(
    draws: Draws, new: pd.DataFrame, states: list[Hashable] | None, units: Units, best: list[Guess] | None = None
) -> list[Prediction]:
    """The average over some drawn graphs for each new row, with its standard error, and for a number its interval."""
    averages = guesses(draws.predict(new), states, units)
    if states is None:
        averages = with_drawn_bounds(averages, narrow(draws, NetworkDraws), new)
    return with_errors(draws, new, averages, best)


def with_drawn_bounds(plain: list[Guess], draws: NetworkDraws, new: pd.DataFrame) -> list[Guess]:
    """Guesses of a number, with the intervals that the drawn parameters give."""
    answers = narrow(draws._answers, GaussianAnswers)
    ends = [answers.mixed(new.iloc[slice(*span)]).interval(INTERVAL_LEVEL) for span in spans(len(new), ROWS_AT_ONCE)]
    lower, upper = map(torch.cat, zip(*ends))
    return with_bounds(plain, lower.tolist(), upper.tolist(), is_exact=False)
