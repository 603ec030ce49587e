"""The command for Boolean formulas."""

from epicurus.command.results import Details
from epicurus.inference.families.formulas import FormulaPosterior
from epicurus.models.families.formulas import Formulas

from .recipe import ConceptRecipe

FUNCTIONS_SHOWN = 3


class FormulaRecipe(ConceptRecipe[FormulaPosterior]):
    """Adds the most probable functions, since many formulas spell the same one."""

    posterior_type = FormulaPosterior
    title = "MAP formula for {target} = {positive}:"

    def space(self) -> Formulas:
        return Formulas(self.options.max_size)

    def details(self, posterior: FormulaPosterior) -> Details:
        functions = []
        lines = ["The most probable functions, each summed over all its formulas:"]
        for formula, probability in posterior.functions(FUNCTIONS_SHOWN).itertuples(index=False):
            functions.append({"text": str(formula), "probability": probability})
            lines.append(f"{probability:.4f}  {formula}")
        return Details({"functions": functions}, lines)
