"""`mlinc permutation-test`."""

from typing import Any

import click

from mlincomplete.cli.options import Fraction, add_output_option, json_option, quiet_option, seed_option
from mlincomplete.cli.output_checks import check_output, is_json_report
from mlincomplete.cli.terminal import write_json, write_tables
lazy from mlincomplete.reporting.paired_test import compare_results


@click.command("permutation-test")
@click.argument("first")
@click.argument("second")
@click.option("--metric", metavar="NAME", help="Metric to compare.  [default: the results' headline]")
@click.option(
    "--alternative",
    type=click.Choice(["two-sided", "greater", "less"], case_sensitive=False),
    default="two-sided",
    show_default=True,
    help="`greater` asks whether FIRST has the higher value, be that better or worse.",
)
@click.option(
    "--resamples",
    type=click.IntRange(99, 10_000_000),
    metavar="N",
    default=9_999,
    show_default=True,
    help="Sign patterns drawn where over 20 pairs differ.",
)
@click.option("--results", metavar="DIRECTORY", help="Pair by data set: FIRST and SECOND are methods in this study.")
@click.option("--remove-rate", type=Fraction(), metavar="P", help="With --results, the rate to compare at.")
@click.option("--protocol", metavar="NAME", help="With --results, the protocol to compare under.")
@json_option
@add_output_option()
@seed_option
@quiet_option
def command(first: str, second: str, results: str | None, as_json: bool, output: str, **options: Any) -> None:
    """Test whether two results differ significantly.

    FIRST and SECOND come from `evaluate --json`. Two cross-validations are paired by fold, and two models on one test
    file by row. The test is exact up to 20 pairs, and sampled beyond.

    \b
    Example:
      mlinc permutation-test auto.json bain.json --metric f1
      mlinc permutation-test --results results --remove-rate 0.9 auto bain
    """

    check_output(output, *(() if results else (first, second)))
    as_json = is_json_report(output, as_json)
    summary = compare_results(first, second, results=results, **options)
    if as_json:
        write_json(output, summary)
    else:
        write_tables(output, (None, list((summary | {"p_value": f"{summary['p_value']:.4g}"}).items())))
