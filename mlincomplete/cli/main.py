"""The entry point: the command group, exit statuses and signals."""

import os
import signal
import warnings
from collections.abc import Callable
from types import FrameType
from typing import Any
lazy from multiprocessing import active_children

import click

from mlincomplete import __version__
from mlincomplete.support.errors import DataError, UsageError
from mlincomplete.support.logging import escape_control_characters
from mlincomplete.support.parameters import enable_flag_spelling
from mlincomplete.support.startup import configure_interpreter
lazy from mlincomplete.cli import (
    audit,
    convert,
    datasets,
    evaluate,
    experiment,
    explain,
    find_errors,
    infer,
    info,
    merge,
    permutation_test,
    predict,
    remove_labels,
    report,
    split,
    suggest,
    train,
    update,
)

# Command modules import numpy lazily, so that listing them in `--help` does not load it.
COMMANDS: dict[str, Callable[[], click.Command]] = {
    "info": lambda: info.command,
    "split": lambda: split.command,
    "remove-labels": lambda: remove_labels.command,
    "train": lambda: train.command,
    "update": lambda: update.command,
    "predict": lambda: predict.command,
    "infer": lambda: infer.command,
    "evaluate": lambda: evaluate.command,
    "permutation-test": lambda: permutation_test.command,
    "suggest": lambda: suggest.command,
    "merge": lambda: merge.command,
    "audit": lambda: audit.command,
    "find-errors": lambda: find_errors.command,
    "explain": lambda: explain.command,
    "convert": lambda: convert.command,
    "experiment": lambda: experiment.command,
    "report": lambda: report.command,
    "datasets": lambda: datasets.command,
}


class SignalInterrupt(BaseException):
    """Raised by a signal handler, so that stack unwinding removes temporary files. Its argument is the signal."""


class LazyCommandGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return COMMANDS[cmd_name]() if cmd_name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with enable_flag_spelling():
                return super().invoke(ctx)
        except UsageError as error:
            raise click.UsageError(escape_control_characters(str(error))) from None
        except DataError as error:
            raise click.ClickException(escape_control_characters(str(error))) from None
        except BrokenPipeError:
            raise SignalInterrupt(signal.SIGPIPE) from None
        except OSError as error:
            location = f"{error.filename}: " if error.filename else ""
            raise click.ClickException(escape_control_characters(f"{location}{error.strerror or error}")) from None
        except MemoryError:
            raise click.ClickException("out of memory; use fewer rows, a smaller model or --jobs 1") from None


@click.group(cls=LazyCommandGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="mlinc")
def mlinc() -> None:
    """Multi-label learning when labels are missing. A `?` label stays unknown from file to score.

    \b
    Example:
      mlinc infer --data tickets.xlsx --labels 'tag_*' -o filled.xlsx
      mlinc remove-labels --rate 0.5 --data yeast-train.arff | mlinc train
      mlinc evaluate < yeast-test.arff
    """


def _raise_signal_interrupt(signal_number: int, frame: FrameType | None) -> None:
    raise SignalInterrupt(signal_number)


def main() -> None:
    configure_interpreter()
    # Must precede the import of numpy: see support.parallel.
    for variable in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
        os.environ[variable] = "1"
    # When a command stops early, joblib would warn of the tasks it cancels, and its tracker of the locks it frees.
    warnings.filterwarnings("ignore", module="joblib.parallel")
    os.environ["PYTHONWARNINGS"] = os.environ.get("PYTHONWARNINGS", "") + ",ignore:resource_tracker"
    for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(signal_number) != signal.SIG_IGN:
            signal.signal(signal_number, _raise_signal_interrupt)
    try:
        mlinc(prog_name="mlinc")
    except SignalInterrupt as interrupt:
        for worker in active_children():
            worker.terminate()
        # Terminate by the signal, not an exit status, so that a calling shell loop or make also stops.
        signal.signal(interrupt.args[0], signal.SIG_DFL)
        signal.raise_signal(interrupt.args[0])
