"""The chart's two engines, for a user's grammar."""

from typing import ClassVar

import torch
from torch import Tensor

from epicurus.inference.algorithms.charts.concepts import ConceptChartEngine
from epicurus.inference.algorithms.charts.engine import ChartEngine
from epicurus.models.bound import BoundModel, ModelParts
from epicurus.models.families.grammar.programs import ProgramSet
from epicurus.models.families.grammar.space import Productions
from epicurus.models.likelihoods.base import Likelihood
from epicurus.models.likelihoods.classes import LabelNoise, NoiseFree, SizePrinciple
from epicurus.models.likelihoods.custom import Custom
from epicurus.models.likelihoods.numeric import Bernoulli, Binomial, Normal, Poisson
from epicurus.models.likelihoods.own import ClassLikelihood, NumberLikelihood
from epicurus.models.priors.penalties import PENALTIES
from epicurus.models.settings import narrow

from .language import GrammarLanguage


class GrammarEngine(ChartEngine):
    """It takes the priors that add up rule by rule, and the likelihoods that depend only on a program's values."""

    name = "grammar"
    takes_baseline = True
    priors = (Productions, *PENALTIES)
    likelihoods: ClassVar[tuple[type[Likelihood], ...]] = (
        *(NoiseFree, LabelNoise, SizePrinciple, Custom, ClassLikelihood),
        *(Bernoulli, Binomial, Poisson, Normal, NumberLikelihood),
    )

    @classmethod
    def objection(cls, model: ModelParts) -> str | None:
        if isinstance(model.likelihood, Custom) and not model.likelihood.is_of_values_alone:
            return "the grammar engine takes no Custom likelihood that reads the rows or whose labels are vectors"
        return super().objection(model)

    @staticmethod
    def language_of(problem: BoundModel) -> GrammarLanguage:
        return GrammarLanguage(narrow(problem.hypotheses, ProgramSet))

    def tally(self) -> Tensor:
        return torch.from_numpy(self.sums.flows(self.log_chances.exp().numpy()).by_production)


class ConceptEngine(ConceptChartEngine, GrammarEngine):
    """For programs that give bools, under `NoiseFree` and `LabelNoise`."""

    name = "grammar"
    likelihoods = ConceptChartEngine.likelihoods
