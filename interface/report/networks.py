"""The parts of a report that are particular to networks."""

import numpy as np
import pandas as pd

from epicurus.command.summary.answer import of_links
from epicurus.command.summary.links import SETTLED, links_of
from epicurus.command.summary.words import percentage
from epicurus.command.tables import link_table
from epicurus.inference.families.networks import NetworkPosterior
from epicurus.inference.families.networks.posterior import FAINTEST_EDGE
from epicurus.models.data.labels import Numbers
from epicurus.models.data.units import Units
from epicurus.plots.networks import draw_links

from .blocks import Aside, Block, Section
from .figures import picture
from .skill import HeldOutRows, Skill, of_classes, of_numbers

MOST_LINKS = 60


def links_section(edges: pd.DataFrame) -> Section:
    """From the probability of each edge, parent × child, whether exact or from draws."""
    links = links_of(edges, FAINTEST_EDGE)
    alt = f"The {len(edges)} columns, joined by lines that are as dark as they are probable. {of_links(edges)}"
    blocks: list[Block] = [
        picture(lambda: draw_links(edges, None), alt),
        Aside(
            "A link says that two columns depend on each other directly, and not just through the others. A -> B is a "
            f"link that runs from A to B with at least {SETTLED:.0%} of its probability, or more if many columns are "
            "linked. A -- B is one whose direction the data leaves open: it may be certain all the same. An arrow "
            "means cause and effect only if no common cause is missing from the table. "
            f"Links under {FAINTEST_EDGE:.0%} are left out."
        ),
    ]
    if links:
        blocks.append(link_table(links[:MOST_LINKS], percentage))
    if len(links) > MOST_LINKS:
        blocks.append(Aside(f"The other {len(links) - MOST_LINKS:,} links are less probable."))
    return Section("What depends on what", blocks)


def skill_on_last_column(posterior: NetworkPosterior, held: HeldOutRows) -> Skill:
    """A network has no target, so it is tested on the column that it predicts by default."""
    problem = posterior.map().problem
    x, _ = posterior.data
    name = posterior.marginals().columns[-1]
    weights = np.ones(problem.rows) if problem.counts is None else problem.counts.numpy()
    if posterior.classes is None:
        column = x[name].drop(x.index[posterior.left_out.index])
        headline, section = of_numbers(held, Numbers().encode(column).numpy(), weights, Units.of(column))
    else:
        states = ["missing" if state is None else state for state in posterior.classes]
        seen = np.eye(len(states))[problem.y[:, -1].numpy()]  # type: ignore[attr-defined]
        headline, section = of_classes(held, seen * weights[:, None], states)
    test = f"As a test, it predicted {name} from the other columns."
    return Skill(f"{test} {headline}", Section(section.heading, [f"{test} --target chooses another.", *section.blocks]))
