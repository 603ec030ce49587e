"""The `epicurus` command. Only options are declared here, so that `--help` imports nothing heavy."""

import json
from collections.abc import Callable
from typing import Any

import click

FAMILIES = ["trees", "conjunctions", "networks", "monotone", "smooth", "segments", "subsets", "formulas"]

_TABLE_OPTIONS = [
    click.argument("file", required=False),
    click.option("--example", metavar="NAME", help="Use a built-in table in place of FILE: enjoysport or penguins."),
    click.option("--target", metavar="COLUMN", help="The column to predict.  [default: the last]"),
    click.option("--positive", metavar="LABEL", help="The label that a concept describes."),
    click.option("--ignore", metavar="COLUMN", multiple=True, help="Leave a column out."),
    click.option("--keep", metavar="COLUMN", multiple=True, help="Use a column that looks like a row ID."),
    click.option("--categorical", metavar="COLUMN", multiple=True, help="Read a column as categories."),
    click.option("--sheet", metavar="NAME", help="The sheet of a workbook."),
    click.option("--header/--no-header", default=None, help="Whether the first row names the columns."),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark, where 1,234 is ambiguous."),
    click.option("--day-first/--month-first", "dayfirst", default=None, help="How to read 01/02/2024."),
    click.option("--budget", type=float, metavar="OPERATIONS", help="The most work a query may take.  [default: 2e11]"),
    click.option("--memory", type=float, metavar="BYTES", help="The most memory a query may take.  [default: 2.5e9]"),
    click.option("--json", "as_json", is_flag=True, help="Print the result as JSON."),
]


def _table_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_TABLE_OPTIONS):
        command = option(command)
    return command


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="epicurus")
def cli() -> None:
    """Exact Bayesian learning over discrete hypothesis spaces."""


@cli.command()
@click.option(
    "--family",
    type=click.Choice(FAMILIES, case_sensitive=False),
    help="The hypothesis space.  [default: trees, or with --noise conjunctions]",
)
@click.option("--noise", type=click.FloatRange(0, 1), metavar="RATE", help="The share of wrong labels, if known.")
@click.option("--prior", type=click.Choice(["uniform", "complexity", "description-length"]), help="The prior.")
@click.option(
    "--penalty", type=float, metavar="NATS", help="Use the complexity prior, with this charge per unit of size."
)
@click.option("--predict", metavar="FILE", help="New rows to predict, by the MAP and by the average.")
@click.option("--output", metavar="FILE.csv", help="Write the predictions there too.")
@click.option("--report", metavar="FILE.html", help="Write a page that works offline.")
@click.option("--explain", is_flag=True, default=None, help="Trees: show the rules behind the first 10 predictions.")
@click.option("--depth", type=int, metavar="D", help="Trees: the greatest depth.  [default: what a few seconds allow]")
@click.option("--thresholds", type=int, metavar="N", help="Trees: the most thresholds for a numeric column.")
@click.option("--regression/--no-regression", default=None, help="Whether the target is a number or a class.")
@click.option("--max-parents", type=int, metavar="K", help="Networks: the most parents of a variable.")
@click.option("--interventions", metavar="COLUMN", help="Networks: the column naming the variables set in each row.")
@click.option("--score", type=click.Choice(["bdeu", "k2", "bge"], False), help="Networks: the likelihood.")
@click.option("--ess", type=float, help="Networks: BDeu's equivalent sample size.  [default: 1]")
@click.option("--require", metavar="'A->B'", multiple=True, help="Networks: an edge that must be there.")
@click.option("--forbid", metavar="'A->B'", multiple=True, help="Networks: an edge that must not; * is any variable.")
@click.option("--samples", type=int, metavar="N", help="Networks: predict from this many exact draws, with its error.")
@click.option("--input", metavar="COLUMN", multiple=True, help="Curves: the column to use as x.")
@click.option("--likelihood", type=click.Choice(["bernoulli", "binomial", "poisson", "normal"], False), help="Curves.")
@click.option("--trials", metavar="COLUMN", help="Curves: the number of trials, of which the target is the successes.")
@click.option(
    "--direction", type=click.Choice(["increasing", "decreasing", "either"]), help="Monotone.  [default: either]"
)
@click.option("--order", type=click.IntRange(1, 2), help="Smooth: penalise first or second differences.  [default: 1]")
@click.option("--force", metavar="COLUMN", multiple=True, help="Subsets: a column that is always in.")
@click.option("--max-size", type=int, metavar="N", help="Formulas: the most literals.")
@click.option("--top", type=click.IntRange(1, 1000), default=5, metavar="K", help="How many hypotheses to list.")
@_table_options
def learn(as_json: bool, **options: Any) -> None:
    """Find the exact posterior for a table: CSV, TSV, a workbook or Parquet."""
    from .learning import learn
    from .options import Options
    from .printing import print_result

    _show(learn(Options(**options)), as_json, print_result)


@cli.command()
@click.option("--predict", metavar="FILE", help="New rows to predict, by each model and by their average.")
@click.option("--regression/--no-regression", default=None, help="Whether the target is a number or a class.")
@_table_options
def compare(as_json: bool, **options: Any) -> None:
    """Compare families and priors on a table, by their evidence and their leave-one-out score."""
    from .comparing import compare
    from .options import Options
    from .printing import print_comparison

    _show(compare(Options(**options)), as_json, print_comparison)


def _show(result: dict[str, Any], as_json: bool, as_text: Callable[[dict[str, Any]], None]) -> None:
    click.echo(json.dumps(result, allow_nan=False, indent=2)) if as_json else as_text(result)


def main(arguments: list[str] | None = None) -> int:
    """Run the command, and turn every expected failure into one line."""
    from epicurus.models.errors import EpicurusError

    try:
        return cli.main(arguments, "epicurus", standalone_mode=False) or 0
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return error.exit_code
    except click.ClickException as error:
        message, code = error.format_message(), error.exit_code
    except click.Abort:
        message, code = "stopped", 130
    except EpicurusError as error:
        message, code = _in_shell_terms(str(error)), 1
    click.echo(f"epicurus: {' '.join(message.split())}", err=True)
    return code


def _in_shell_terms(message: str) -> str:
    """Name the options that stand for the library's settings."""
    for python, shell in {
        "positive=...": "--positive LABEL",
        ", or declare the classes with a pandas Categorical": "",
        "with LabelNoise(), or use a larger space": "by leaving out --noise",
        "a smaller max_depth or fewer thresholds": "a smaller --depth or fewer --thresholds",
        "max_depth": "--depth",
        "max_size": "--max-size",
        "leave out the others": "choose with --input COLUMN",
        "max_parents": "--max-parents",
        "posterior.monte_carlo(samples)": "--samples N",
        "map() alone": "the MAP alone",
        "use BDeu()": "use --score bdeu",
        "use Normal()": "use --regression",
        "the budget setting": "--budget",
        "the memory setting": "--memory",
    }.items():
        message = message.replace(python, shell)
    return message
