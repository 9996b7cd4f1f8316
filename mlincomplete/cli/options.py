"""Options that several commands share, each defined once."""

import functools
import math
import sys
from collections.abc import Callable
from typing import Any

import click

from mlincomplete.cli.terminal import configure_logging
from mlincomplete.support.parallel import count_available_cores

type Callback = Callable[..., Any]
type Decorator = Callable[[Callback], Callback]


class Fraction(click.FloatRange):
    """A number from 0 to 1. FloatRange alone would accept nan."""

    def __init__(self) -> None:
        super().__init__(0, 1)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        if math.isnan(number):
            self.fail("nan is not a number from 0 to 1.", param, ctx)
        return number


def make_choice(*choices: str) -> click.Choice[str]:
    return click.Choice(choices, case_sensitive=False)


def combine_decorators(*decorators: Decorator) -> Decorator:
    """Return one decorator that adds the options in the given order."""
    return lambda callback: functools.reduce(lambda inner, outer: outer(inner), reversed(decorators), callback)


def add_output_option(help: str = "File to write.  [default: standard output]", **settings: Any) -> Decorator:
    settings = settings or {"default": "-"}
    return click.option("-o", "--output", type=click.Path(dir_okay=False, readable=False), help=help, **settings)


seed_option = click.option(
    "--seed",
    type=click.IntRange(0, 2**32 - 1),
    metavar="N",
    default=0,
    show_default=True,
    help="Random seed.",
)
jobs_option = click.option(
    "--jobs",
    type=click.IntRange(1, 1024),
    metavar="N",
    default=count_available_cores,
    help="Cores to use; results do not depend on it.  [default: all]",
)
quiet_option = click.option(
    "-q",
    "--quiet",
    is_flag=True,
    expose_value=False,
    callback=lambda ctx, param, quiet: configure_logging(quiet),
    help="Print only errors and warnings on standard error.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Write JSON.")
run_options = combine_decorators(seed_option, jobs_option, quiet_option)

ignore_option = click.option("--ignore", metavar="COLUMN", multiple=True, help="Exclude this column from training.")
column_options = combine_decorators(
    ignore_option,
    click.option("--keep", metavar="COLUMN", multiple=True, help="Train on this column, though it looks like an ID."),
    click.option(
        "--embeddings", metavar="MODEL", help="Sentence encoder for text columns: a Hugging Face name or a directory."
    ),
)


def resolve_input_path(path: str | None) -> str:
    """Return `path`, or `-` for standard input. Raise a usage error if that default would read from a terminal."""
    if path is None and sys.stdin.isatty():
        raise click.UsageError("no input: pass --data FILE, or pipe a file in", click.get_current_context())
    return path or "-"


DEFAULT_MODEL = "model.npz"


def add_model_option(help: str, default: str | None = None) -> Decorator:
    return click.option("--model", "model_path", metavar="FILE", default=default, show_default=True, help=help)
