"""`mlinc datasets`."""

from pathlib import Path
from typing import Any

import click

from mlincomplete.cli.options import Fraction, add_output_option, quiet_option, seed_option
from mlincomplete.cli.output_checks import check_data_output
from mlincomplete.cli.terminal import print_table
from mlincomplete.dataset.catalogue import GENERATED_SETS, PUBLIC_SETS
from mlincomplete.support.logging import log
lazy from mlincomplete.dataset import synthetic
lazy from mlincomplete.formats.writers import write_data
lazy from mlincomplete.workflows import download


@click.group("datasets")
def command() -> None:
    """Generate synthetic data sets, and fetch the public ones.

    \b
    Example:
      mlinc datasets list
      mlinc datasets generate darci-like -o darci-like.arff
      mlinc datasets fetch yeast
    """


@command.command("list")
def list_datasets() -> None:
    """List the data sets that can be generated or fetched.

    \b
    Example:
      mlinc datasets list
    """
    generated = [
        (name, "generate", shape.row_count, shape.feature_count, shape.label_count, f"a stand-in for {shape.original}")
        for name, shape in GENERATED_SETS.items()
    ]
    public = [
        (name, "fetch", shape.row_count, shape.feature_count, shape.label_count, shape.credit)
        for name, shape in PUBLIC_SETS.items()
    ]
    print_table(["name", "command", "rows", "features", "labels", "credit"], [*generated, *public])


@command.command("generate")
@click.argument("name", type=click.Choice(list(GENERATED_SETS), case_sensitive=False), metavar="NAME")
@click.option("--rows", type=int, metavar="N", help="Rows.  [default: as the original]")
@click.option("--features", type=int, metavar="N", help="Features of darci-like.  [default: as the original]")
@click.option("--labels", type=int, metavar="N", help="Labels of darci-like.  [default: as the original]")
@click.option(
    "--unknown-rate",
    type=Fraction(),
    metavar="P",
    help="Fraction of unknown label cells.  [default: as the original]",
)
@click.option("--density", type=Fraction(), metavar="P", help="Make darci-like sparse, with this density.")
@click.option(
    "--cardinality", type=float, metavar="MEAN", help="Label cardinality of darci-like.  [default: 36% of the labels]"
)
@add_output_option()
@seed_option
@quiet_option
def generate_dataset(name: str, output: str, **settings: Any) -> None:
    """Write a generated stand-in for a set of Heath and Ventura.

    NAME is triclass or classoverlap (1,500 rows, 2 features, 8 labels, all known), or darci-like (2,101 rows, 102
    features, 211 labels, 95.3% unknown). They match the originals' published statistics but are different data.

    \b
    Example:
      mlinc datasets generate triclass -o triclass.arff
      mlinc datasets generate darci-like --rows 20000 --features 5000 --density 0.01 | mlinc info
    """

    check_data_output(output)
    write_data(synthetic.generate_dataset(name, **settings), output)
    log.info("%s is a generated stand-in for %s, not the original data.", name, GENERATED_SETS[name].original)


@command.command("fetch")
@click.argument("names", nargs=-1, type=click.Choice(list(PUBLIC_SETS), case_sensitive=False), metavar="[NAME]...")
@click.option("--all", "fetch_all", is_flag=True, help="Fetch every public set (25 MB).")
@click.option(
    "-o",
    "--folder",
    "output_directory",
    type=click.Path(file_okay=False, path_type=Path),
    default="data/public",
    show_default=True,
    help="Output directory.",
)
@click.option("--base-url", metavar="URL", help="URL of a mirror that serves the files under their local names.")
@quiet_option
def fetch_datasets(names: tuple[str, ...], fetch_all: bool, output_directory: Path, base_url: str | None) -> None:
    """Download public sets from GitHub, and print their paths.

    Files come from fixed commits of Mulan and MEKA and are checked against SHA-256 sums. An existing file
    is verified and never replaced. `mlinc datasets list` has the names and the authors.

    \b
    Example:
      mlinc datasets fetch yeast scene
      mlinc datasets fetch --all --folder mulan
    """
    if bool(names) == fetch_all:
        raise click.UsageError(f"pass either --all or some of these names: {', '.join(PUBLIC_SETS)}")

    for path in download.fetch_datasets(names or list(PUBLIC_SETS), output_directory, base_url):
        click.echo(path)
