"""The command for regressions on subsets of the columns."""

from epicurus.command.inputs import chosen_prior
from epicurus.command.results import Details
from epicurus.inference.families.subsets import SubsetPosterior
from epicurus.models.families.subsets import Subsets
from epicurus.models.specification import Model

from .recipe import Recipe


class SubsetRecipe(Recipe[SubsetPosterior]):
    """Adds the averaged coefficients."""

    posterior_type = SubsetPosterior
    title = "MAP regression for {target}:"

    def model(self) -> Model:
        forced = tuple(self.table.column(name) for name in self.options.force)
        return Model(Subsets(forced), chosen_prior(self.options))

    def details(self, posterior: SubsetPosterior) -> Details:
        coefficients = posterior.coefficients()
        fields = {"coefficients": coefficients.to_dict("index"), "log_bayes_factor": posterior.log_bayes_factor}
        lines = [
            f"Log Bayes factor against the intercept alone: {posterior.log_bayes_factor:.4f}",
            "Averaged coefficients:",
            coefficients.reset_index().to_string(index=False, float_format="{:.4g}".format),
        ]
        return Details(fields, lines)
