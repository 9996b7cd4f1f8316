"""`mlinc experiment`"""

import os
from dataclasses import replace
from typing import Any

import click

from mlincomplete.cli.method_options import FittingCommand, add_setting_options
from mlincomplete.cli.options import Fraction, column_options, resolve_input_path, run_options
from mlincomplete.cli.source_options import add_source_template
from mlincomplete.experiments import DEFAULT_WORKER_TIMEOUT_SECONDS
from mlincomplete.experiments.protocols import MASK_PROTOCOLS, MAX_FOLDS, PROTOCOLS, normalise_protocol
from mlincomplete.formats.extensions import get_file_format
from mlincomplete.support.errors import DataError, UsageError
from mlincomplete.support.logging import format_count, log
lazy from mlincomplete.experiments.config_loader import read_study
lazy from mlincomplete.experiments.fold_export import export_folds
lazy from mlincomplete.experiments.runner import run_study
lazy from mlincomplete.experiments.score_import import import_scores
lazy from mlincomplete.experiments.study import Study
lazy from mlincomplete.formats.readers import DataSource


@click.command("experiment", cls=FittingCommand)
@click.argument("study_file", metavar="[STUDY]", required=False)
@click.option("--quick", is_flag=True, help="Run the short form in the study's [quick] table.")
@click.option("--set", "set_names", metavar="NAME", multiple=True, help="Run only this set of the study.")
@click.option(
    "--data",
    "--arff",
    "data_paths",
    metavar="PATH",
    multiple=True,
    help="A data file, in place of the study's sets; or the directory of the study's files.",
)
@add_source_template
@column_options
@click.option(
    "--method",
    "methods",
    metavar="NAME",
    multiple=True,
    help="A method, a name from the study, or package.module:Name.  [default: auto]",
)
@click.option(
    "--protocol",
    "protocols",
    metavar="NAME",
    multiple=True,
    help=f"How labels are withheld: {', '.join((*PROTOCOLS, *MASK_PROTOCOLS))}.  [default: cells]",
)
@click.option(
    "--remove-rate",
    "rates",
    type=Fraction(),
    metavar="P",
    multiple=True,
    help="Fraction of training cells to mask, or for inductive and transductive, of rows.  [default: 0, or 0.8]",
)
@click.option(
    "--folds",
    "fold_count",
    type=click.IntRange(1, MAX_FOLDS),
    metavar="N",
    help="Folds, or for inductive and transductive, random splits.  [default: 10]",
)
@click.option(
    "--test-rate", type=Fraction(), metavar="P", help="Fraction of rows that inductive tests on.  [default: 0.15]"
)
@click.option(
    "--late-labels",
    "late_label_count",
    type=click.IntRange(1),
    metavar="N",
    help="Labels that arrive late.  [default: 5]",
)
@add_setting_options
@click.option(
    "-o", "--output", type=click.Path(file_okay=False), default="results", show_default=True, help="Results directory."
)
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
@click.option(
    "--worker-timeout",
    type=click.IntRange(0),
    metavar="SECONDS",
    default=DEFAULT_WORKER_TIMEOUT_SECONDS,
    show_default=True,
    help="Stop when the cluster has had no worker for this long.",
)
@click.option(
    "--export-folds",
    "export_directory",
    type=click.Path(file_okay=False),
    metavar="DIRECTORY",
    help="Write the folds for another program, and run nothing.",
)
@click.option(
    "--export-format",
    type=click.Choice(["csv", "tsv", "arff", "parquet"], case_sensitive=False),
    help="Format of the exported folds.  [default: csv]",
)
@click.option(
    "--import-scores",
    "import_directory",
    metavar="DIRECTORY",
    help="Store the NAME.scores.csv files of these exported folds as runs, and run nothing.",
)
@run_options
def command(
    study_file: str | None,
    quick: bool,
    set_names: tuple[str, ...],
    data_paths: tuple[str, ...],
    source: DataSource,
    ignore: tuple[str, ...],
    keep: tuple[str, ...],
    embeddings: str | None,
    methods: tuple[str, ...],
    protocols: tuple[str, ...],
    rates: tuple[float, ...],
    options: dict[str, Any],
    output: str,
    scheduler: str | None,
    worker_timeout: int,
    export_directory: str | None,
    export_format: str | None,
    import_directory: str | None,
    jobs: int,
    **sampling: Any,
) -> None:
    """Run a grid of data sets, methods and rates, and store each result.

    The grid comes from a TOML file, STUDY, or from options; those for sets, methods, protocols and rates may be
    repeated. Options replace what the file says. Every method sees the same folds and masked cells. Runs that the
    directory already holds are skipped, so an interrupted study resumes. `mlinc report` shows the results.

    \b
    Example:
      mlinc experiment --data yeast.arff --method auto --method mlknn --remove-rate 0.5 --remove-rate 0.9
      mlinc experiment examples/studies/hidden-cells.toml --quick -o quick
      mlinc experiment --data yeast.arff --method sklearn.linear_model:LogisticRegression --param max_iter=500
    """

    if output == "-":
        raise UsageError("results go to a directory; name one with -o, then print them with `mlinc report`")
    if import_directory is not None:
        _reject_other_options("--import-scores takes the study from the folds", {"import_directory", "output"})
        import_scores(import_directory, output)
        log.info("See the results with `mlinc report %s`.", output)
        return
    if export_format and export_directory is None:
        raise UsageError("--export-format needs --export-folds")

    data_directories = [path for path in data_paths if _is_data_directory(path, study_file)]
    data_files = [path for path in data_paths if path not in data_directories]
    if study_file is None and (quick or data_directories or set_names):
        raise UsageError("--quick, --set and --data DIRECTORY choose within a study file; name one, or use --data FILE")
    if study_file is not None and not data_files and source != DataSource("-"):
        raise UsageError("options such as --labels describe a --data file; in a study, put them under its [sets]")
    study = Study() if study_file is None else read_study(study_file, quick, next(reversed(data_directories), None))
    if data_files or study_file is None:
        study = study.with_sources([replace(source, path=path) for path in data_files or [resolve_input_path(None)]])
    if set_names:
        study = study.with_datasets(set_names)
    if methods:
        study = study.with_methods(methods)
    if click.get_current_context().get_parameter_source("seed") is click.core.ParameterSource.DEFAULT:
        del sampling["seed"]
    study = replace(
        study.with_parameters(options).with_columns(ignore, keep),
        options={**study.options, **({"embeddings": embeddings} if embeddings else {})},
        protocols=tuple(map(normalise_protocol, protocols)) or study.protocols,
        rates=rates or study.rates,
        sampling=replace(study.sampling, **{name: value for name, value in sampling.items() if value is not None}),
    )
    if export_directory is not None:
        export_folds(study, export_directory, export_format or "csv")
        return
    counts = run_study(study, output, jobs, scheduler, worker_timeout)
    if counts.failed_count:
        stored_count = counts.reused_count + counts.finished_count
        raise DataError(
            f"{format_count(counts.failed_count, 'run')} failed and {stored_count} did not; "
            "the same command retries them"
        )
    log.info("See the results with `mlinc report %s`.", output)


def _is_data_directory(path: str, study_file: str | None) -> bool:
    """A study's data directory need not exist, since its sets may be optional."""
    may_be_file = path == "-" or os.path.exists(path) or get_file_format(path) is not None
    return os.path.isdir(path) or (study_file is not None and not may_be_file)


def _reject_other_options(reason: str, allowed_names: set[str]) -> None:
    context = click.get_current_context()
    if rejected := [
        parameter.get_error_hint(context)
        for parameter in context.command.get_params(context)
        if parameter.name not in {*allowed_names, "quiet", "jobs"}
        and context.get_parameter_source(parameter.name or "") is click.core.ParameterSource.COMMANDLINE
    ]:
        raise UsageError(f"{reason}; drop {', '.join(rejected)}")
