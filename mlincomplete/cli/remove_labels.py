"""`mlinc remove-labels`."""

from typing import Literal

import click

from mlincomplete.cli.help_sections import SectionedCommand
from mlincomplete.cli.options import Fraction, add_output_option, make_choice, run_options
from mlincomplete.cli.output_checks import check_data_output
from mlincomplete.cli.source_options import add_source_options
lazy from mlincomplete.dataset.masking import MaskingConfig
lazy from mlincomplete.formats.readers import DataSource
lazy from mlincomplete.workflows.data_preparation import remove_labels

_COUNT_TYPE = click.IntRange(0, 2**31 - 1)


@click.command("remove-labels", cls=SectionedCommand)
@add_source_options
@add_output_option()
@click.option("--rate", type=Fraction(), help="Exact fraction of the known cells to mask.")
@click.option(
    "--by",
    type=make_choice("cells", "rows"),
    help="With rows, mask every label in that fraction of the labelled rows.  [default: cells]",
)
@click.option(
    "--keep-positives", type=_COUNT_TYPE, metavar="N", help="Keep at most N positives per row.  [default: all]"
)
@click.option(
    "--keep-negatives", type=_COUNT_TYPE, metavar="N", help="Keep at most N negatives per row.  [default: all]"
)
@click.option(
    "--mask",
    metavar="NAME",
    help="Mask not at random. A/B keeps a positive with probability A and a negative with probability B; per-label "
    "draws both for each label; per-row varies the effort by row; blocks has three annotators cover different labels.",
)
@click.option(
    "--label", "selected_labels", metavar="NAME", multiple=True, help="Change only this label; alone, mask all of it."
)
@run_options
def command(
    source: DataSource,
    output: str,
    rate: float | None,
    by: Literal["cells", "rows"] | None,
    keep_positives: int | None,
    keep_negatives: int | None,
    mask: str | None,
    selected_labels: tuple[str, ...],
    seed: int,
    jobs: int,
) -> None:
    """Mask randomly selected known label cells as unknown.

    \b
    Example:
      mlinc remove-labels --rate 0.9 --data yeast.arff -o yeast-90.arff
      mlinc remove-labels --keep-positives 1 --keep-negatives 0 --data yeast.arff | mlinc train
      mlinc remove-labels --mask 0.6/0.2 --data yeast.arff -o yeast-biased.arff
    """
    has_row_limits = keep_positives is not None or keep_negatives is not None
    if has_row_limits and (rate is not None or by):
        raise click.UsageError("--keep-positives and --keep-negatives exclude --rate and --by; pipe two commands")
    if rate is None and not has_row_limits and mask is None:
        if not selected_labels:
            raise click.UsageError(
                "specify what to mask: --rate, --mask, --keep-positives, --keep-negatives or --label"
            )
        rate = 1
    config = MaskingConfig(rate, by or "cells", keep_positives, keep_negatives, mask)
    check_data_output(output, source.xml)
    remove_labels(source, output, config, selected_labels, seed)
