"""The `epicurus` command. The work is imported only once it is asked for, so that `--help` answers at once."""

import gc
import logging
from collections.abc import Callable
from typing import TypeVar

import click

from .declaring import declared
from .options import LearnOptions, Options, PredictOptions

Parsed = TypeVar("Parsed", bound=Options | PredictOptions)

INTERRUPTED = 130
"""The exit status that shells give a program stopped by Ctrl-C."""
GARBAGE_THRESHOLDS = (2000, 10, 1000)
"""Python's own have it look for garbage among all of torch's objects again and again, while they are being imported."""
COMPILING = "Compiling for this computer, which takes some seconds. Later runs reuse the code."


def learn(options: LearnOptions) -> None:
    """Find the exact posterior for a table: CSV, TSV, ARFF, a workbook or Parquet."""
    from . import learning

    learning.run(options)


def compare(options: Options) -> None:
    """Compare families and priors on a table, by their evidence and their leave-one-out score."""
    from . import comparing

    comparing.run(options)


def predict(options: PredictOptions) -> None:
    """Predict the rows of FILE from a MODEL that `learn --save` wrote."""
    from .saved import predicting

    predicting.run(options)


def _subcommand(run: Callable[[Parsed], None], options: type[Parsed], *required: str) -> click.Command:
    """A subcommand with the function's name and docstring, and the dataclass's options.

    It has the `required` arguments, or else a file that may be left out.
    """
    arguments = [click.Argument([name]) for name in required] or [click.Argument(["file"], required=False)]
    return click.Command(
        run.__name__,
        help=run.__doc__,
        params=[*arguments, *(field.for_click() for field in declared(options))],
        callback=lambda **values: run(options(**values)),
    )


cli = click.Group(
    help="Exact Bayesian learning over discrete hypothesis spaces.",
    commands=[
        _subcommand(learn, LearnOptions),
        _subcommand(compare, Options),
        _subcommand(predict, PredictOptions, "model", "file"),
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
click.version_option(package_name="epicurus")(cli)


def main(arguments: list[str] | None = None) -> int:
    """Run the command, and turn every expected failure into one line. Returns the exit status."""
    from epicurus.models.errors import EpicurusError

    try:
        return cli.main(arguments, "epicurus", standalone_mode=False) or 0
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return error.exit_code
    except click.ClickException as error:
        return _fail(error.format_message(), error.exit_code)
    except click.Abort:
        return _fail("stopped", INTERRUPTED)
    except EpicurusError as error:
        return _fail(str(error), 1)


def program() -> int:
    """`main` as a process of its own, whose settings are ours to change."""
    gc.set_threshold(*GARBAGE_THRESHOLDS)
    compiling = logging.getLogger("epicurus.compiling")
    compiling.setLevel(logging.INFO)
    compiling.addHandler(_CompilingNotice())
    try:
        return main()
    finally:
        gc.freeze()  # Or Python would take a second to collect what the system is about to take back.


class _CompilingNotice(logging.Handler):
    """Says why the user is waiting, once."""

    is_said = False

    def emit(self, record: logging.LogRecord) -> None:
        if not self.is_said:
            self.is_said = True
            click.echo(COMPILING, err=True)


def _fail(message: str, status: int) -> int:
    one_line = " ".join(message.split())
    click.echo(f"epicurus: {one_line}", err=True)
    return status
