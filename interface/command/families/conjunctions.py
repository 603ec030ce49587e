"""The command for conjunctions."""

from epicurus.command.results import Details
from epicurus.command.wording import name_lines
from epicurus.inference.families.conjunctions import ConjunctionPosterior
from epicurus.models.errors import OverBudget, amount
from epicurus.models.families.conjunctions import Conjunctions

from .recipe import ConceptRecipe

MOST_GENERAL_SHOWN = 5


class ConjunctionRecipe(ConceptRecipe[ConjunctionPosterior]):
    """Adds the version space, its general boundary and Find-S's answer."""

    posterior_type = ConjunctionPosterior
    title = "MAP rule for {target} = {positive}:"

    def space(self) -> Conjunctions:
        return Conjunctions()

    def details(self, posterior: ConjunctionPosterior) -> Details:
        size = posterior.version_space_size()
        specific = posterior.find_s()
        emptied = posterior.emptied()
        lines = self.examples.x.index
        covered = lines[[row - 1 for row in specific.covers]].tolist()
        fields: dict[str, object] = {
            "version_space_size": size,
            "version_space_emptied_at_row": None if emptied is None else emptied.row,
            "version_space_emptied_at_line": None if emptied is None else lines[emptied.row - 1],
            "find_s": specific.definition,
            "find_s_consistent": specific.consistent,
            "find_s_negatives_covered": len(covered),
            "find_s_lines_covered": covered,
        }
        find_s = f"Find-S: {specific}"
        if covered:
            find_s += f", on {name_lines(covered)}"
        if emptied is not None:
            reason = self.wording.by_line(emptied.reason)
            return Details({**fields, "general_boundary": []}, [reason[0].upper() + reason[1:], find_s])
        fitting = "1 conjunction fits" if size == 1 else f"{amount(size)} conjunctions fit"
        general = self._general_boundary(posterior)
        return Details(fields | general.fields, [f"Version space: {fitting} every row", find_s, *general.lines])

    def _general_boundary(self, posterior: ConjunctionPosterior) -> Details:
        try:
            _, general = posterior.boundaries()
        except OverBudget as error:
            return Details({"general_boundary": None}, [f"Most general: not listed, as {self.wording.of_error(error)}"])
        shown = [str(hypothesis) for hypothesis in general[:MOST_GENERAL_SHOWN]]
        if len(general) > len(shown):
            shown.append(f"and {len(general) - len(shown):,} more")
        definitions = [hypothesis.definition for hypothesis in general]
        return Details({"general_boundary": definitions}, ["Most general: " + " | ".join(shown)])
