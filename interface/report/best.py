"""The MAP, its rivals, and what becomes of it under other priors."""

from collections.abc import Hashable, Sequence

from scipy.special import softmax

from epicurus.command.inputs import Examples
from epicurus.command.results import Learned
from epicurus.command.summary import differences
from epicurus.command.summary.answer import NOUNS, is_share, probability_of_best, what_a_map_is
from epicurus.command.summary.words import counted, percentage
from epicurus.command.tables import Table, fixed, rival_table
from epicurus.command.wording import Wording
from epicurus.inference.families.curves import CurvePosterior, SegmentPosterior
from epicurus.inference.families.networks import NetworkPosterior
from epicurus.inference.families.trees import TreePosterior
from epicurus.inference.posterior import Posterior
from epicurus.models.drawing import Drawing
from epicurus.models.errors import EpicurusError
from epicurus.models.families.curves.priors import Jumps, RandomWalk
from epicurus.models.families.subsets.space import BetaBinomial
from epicurus.models.families.trees import Cart
from epicurus.models.priors.base import Prior
from epicurus.models.priors.penalties import Complexity, DescriptionLength, Uniform
from epicurus.models.settings import narrow

from .blocks import Aside, Block, Outline, Section, Verbatim

USUAL_PRIORS: list[tuple[Prior, str]] = [
    (Uniform(), "all equally probable"),
    (Complexity(1.0), "a mild penalty on size"),
    (Complexity(3.0), "a strong penalty on size"),
    (DescriptionLength(), "shorter descriptions are likelier"),
    (Cart(), "deeper questions are rarer"),
    (BetaBinomial(), "every number of columns is equally probable"),
    (Jumps(), "changes are rare and abrupt"),
    (RandomWalk(), "changes are small and frequent"),
]
PLUS_OR_MINUS = "After +/- is how far a row typically lies from the prediction: its standard deviation."
SETTINGS_OF_SEGMENTS = (
    "In round brackets are its settings, which were averaged over just as its breaks were. They may say whether the "
    "segments are level or sloped, the chance of a break at any one place before the data (the jump rate), and how "
    "alike the noise of neighbouring rows is (the correlation)."
)


def best_section(result: Learned) -> Section:
    """The MAP, what its probability means, and the rivals."""
    noun, meaning = NOUNS[result.family]
    rivals = result.rivals
    table: list[Block] = [rival_table(rivals, percentage)] if len(rivals.rows) > 1 else []
    grouping = list(map(Aside, filter(None, [rivals.grouping])))
    if result.details.in_place_of_map:
        opening = Aside(f"Here a {noun} is {meaning}.")
        others = [Section("Which way it runs", [*table, *grouping])] if table else []
        return Section(f"The {noun} in numbers", [opening, *result.details.in_place_of_map, *others])
    blocks: list[Block] = [
        Aside(f"Here a {noun} is {meaning}. {what_a_map_is(result)} The predictions rest on all the {noun}s."),
        *_shown(result),
        " ".join([*probability_of_best(result), *_ties(result)]),
    ]
    if table:
        blocks.append(Section("Its rivals", [*table, *grouping]))
    return Section(f"The most probable {noun}", blocks)


def _ties(result: Learned) -> list[str]:
    if result.ties is None or result.ties == 1:
        return []
    others = counted(result.ties - 1, f"other {NOUNS[result.family].name}")
    return [f"It ties with {others}, and none that ties is simpler."]


def _shown(result: Learned) -> list[Block]:
    posterior = result.posterior
    best = result.top[0].hypothesis
    if isinstance(posterior, TreePosterior):
        drawing = best.drawing()
        key = "Follow the answers down to a prediction. The brackets say which training rows end up there."
        if posterior.classes is None:
            key += f" {PLUS_OR_MINUS}"
        return [_outline(drawing, next(iter(drawing.nodes))), Aside(key)]
    if isinstance(posterior, NetworkPosterior):
        equivalent = posterior.equivalence_class()
        arrows = [f"{parent} -> {child}" for parent, child in equivalent.directed]
        lines = [f"{one} -- {other}" for one, other in equivalent.undirected]
        return [Verbatim("\n".join(arrows + lines) or "no links")]
    blocks: list[Block] = [result.heading, Verbatim(str(best))]
    if isinstance(posterior, SegmentPosterior):
        blocks.append(Aside(f"{SETTINGS_OF_SEGMENTS} {PLUS_OR_MINUS}" if "+/-" in str(best) else SETTINGS_OF_SEGMENTS))
    return blocks


def _outline(drawing: Drawing, node: Hashable) -> Outline:
    branches = [(edge.text, _outline(drawing, edge.end)) for edge in drawing.edges if edge.start == node]
    return Outline(drawing.nodes[node].text, drawing.nodes[node].support, branches)


def prior_name(prior: Prior) -> str:
    """A usual prior in plain words, or any other as Python has it."""
    return next((name for usual, name in USUAL_PRIORS if usual == prior), str(prior))


def priors_section(result: Learned, wording: Wording) -> Section:
    """The same space and likelihood under each usual prior that fits, all being equally probable beforehand."""
    heading = "Does the prior matter?"
    posterior = result.posterior
    model = posterior.model
    others = [(p, name) for p, name in USUAL_PRIORS if p.needs <= model.space.supplies and p != model.prior]
    names = [f"{prior_name(model.prior)} (the one used)", *(name for _, name in others)]
    try:
        solved = [posterior, *posterior.with_priors([prior for prior, _ in others])]
        log_evidences = [each.log_evidence.item() for each in solved]
        if isinstance(posterior, CurvePosterior):
            compared, changes = "its mean curve", _shifts(solved, result.examples)
        else:
            compared, changes = "its MAP", [_change(posterior, each) for each in solved]
    except EpicurusError as error:
        return Section(heading, [f"The priors were not compared: {wording.of_error(error)}"])
    rows = [
        [name, percentage(probability), fixed(log_evidence, 2), change]
        for name, probability, log_evidence, change in zip(names, softmax(log_evidences), log_evidences, changes)
    ]
    terms = (
        "The prior says how probable each hypothesis is before any data. A prior's evidence is how probable it made "
        "this data, so a higher one is better. The probabilities compare these priors alone, from an equal start."
    )
    return Section(heading, [Aside(terms), Table(["prior", "probability", "log evidence", compared], rows, [0, 3])])


def _shifts(solved: Sequence[Posterior], examples: Examples) -> list[str]:
    """How far each mean curve strays from the first, at the inputs that were seen."""
    places = examples.x.drop_duplicates()
    own, *others = (narrow(each, CurvePosterior).bands(places)["mean"] for each in solved)
    gaps = [(other - own).abs().max() for other in others]
    if is_share(examples, solved[0].classes):
        sizes = [f"{100 * gap:.1f} percentage points" for gap in gaps]
    else:
        sizes = [examples.units.show_spread(gap, 2) for gap in gaps]
    return ["as above", *(f"differs by up to {size}" for size in sizes)]


def _change(posterior: Posterior, other: Posterior) -> str:
    """What the MAP is under another prior. A tree or a graph is told by how it differs."""
    own, best = posterior.map(), other.map()
    if best == own:
        return "as above"
    if isinstance(posterior, TreePosterior):
        return differences.of_trees(own, best)
    if isinstance(posterior, NetworkPosterior):
        return differences.of_classes(posterior.equivalence_class(), posterior.equivalence_class(best)) or "as above"
    if isinstance(posterior, SegmentPosterior) and best.definition["after"] == own.definition["after"]:
        return "as above"
    return best.brief
