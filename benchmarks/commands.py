"""Time every command and method through the command line, on one thread, with peak memory and peers in the same run.

Prints Markdown tables. A cell reads: seconds, peak MiB, and how many times faster than the peer, if there is one.
command_steps.py lists the parts, and inputs.py the inputs.
"""

import argparse
import compileall
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from command_steps import PARTS, Step
from timing import print_header, print_row
lazy import inputs

import mlincomplete

SINGLE_THREAD_ENVIRONMENT = os.environ | {
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "POLARS_MAX_THREADS": "1",
    "PYTHONWARNINGS": "ignore",
}
PEER_SCRIPT = Path(__file__).with_name("peers.py").resolve()


def time_process(arguments: list[str], directory: Path, options: argparse.Namespace) -> tuple[float, float] | str:
    """Return the seconds and peak MiB of a Python process, or the reason that it failed."""
    start = time.perf_counter()
    with open(directory / "messages.txt", "w") as messages:
        process = subprocess.Popen(
            ["timeout", str(options.timeout), sys.executable, *arguments],
            cwd=directory,
            env=SINGLE_THREAD_ENVIRONMENT,
            stdout=subprocess.DEVNULL,
            stderr=messages,
        )
        _, status, usage = os.wait4(process.pid, 0)
    if code := os.waitstatus_to_exitcode(status):
        print((directory / "messages.txt").read_text(), end="", file=sys.stderr)
        return f"over {options.timeout:g} s" if code == 124 else "failed"
    seconds = usage.ru_utime + usage.ru_stime if options.cpu_time else time.perf_counter() - start
    return seconds, usage.ru_maxrss / 1024


def prepare_input(name: str, root_directory: Path, part: str) -> tuple[Path, dict[str, object]]:
    """Runs in its own process, since a child's peak memory starts from its parent's."""
    directory = inputs.write_input_files(name, root_directory, with_truth=part != "scale")
    if part == "studies":  # `experiment` would reuse the stored runs
        for output_name in ("results", "folds"):
            shutil.rmtree(directory / output_name, ignore_errors=True)
    return directory, vars(inputs.SHAPES[name])


def measure_step(step: Step, directory: Path, shape: dict[str, object], options: argparse.Namespace) -> str:
    if directory.name in step.excluded_inputs:
        return ""
    if step.prepare_files:
        step.prepare_files(directory)
    arguments = ["-m", "mlincomplete", *shlex.split(step.arguments.format(**shape)), "--quiet"]
    if isinstance(own_result := time_process(arguments, directory, options), str):
        return own_result
    seconds, peak_memory = own_result
    cell = f"{seconds:.2f} s, {peak_memory:.0f}"
    if step.peer is None or options.no_peers:
        return cell
    peer_arguments = [str(PEER_SCRIPT), step.peer, str(shape["label_count"]), str(shape["extension"])]
    if isinstance(peer_result := time_process(peer_arguments, directory, options), str):
        return f"{cell}, peer {peer_result}"
    return f"{cell}, **{peer_result[0] / seconds:.1f}x**"


def run_part(part: str, root_directory: Path, options: argparse.Namespace) -> None:
    steps, default_names = PARTS[part]
    names = options.inputs or default_names
    with ProcessPoolExecutor(1) as pool:
        prepared_inputs = [pool.submit(prepare_input, name, root_directory, part).result() for name in names]
    print_header(part, *names)
    for step in steps:
        if not options.steps or step.name in options.steps:
            print_row(step.name, *(measure_step(step, *prepared, options) for prepared in prepared_inputs))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    default_parts = [part for part in PARTS if part != "scale"]
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=default_parts, help="default: all but scale")
    parser.add_argument("--inputs", nargs="+", help="default: the part's own")
    parser.add_argument("--steps", nargs="+", help="only these rows of the table")
    parser.add_argument("--no-peers", action="store_true", help="do not run the peers")
    parser.add_argument("--cpu-time", action="store_true", help="report CPU time instead of elapsed time")
    parser.add_argument("--timeout", type=float, default=300, help="seconds after which a step is stopped")
    parser.add_argument("--data-directory", type=Path, help="keep the generated files here for another run")
    options = parser.parse_args()
    compileall.compile_dir(Path(mlincomplete.__file__).parent, quiet=1)  # as installing does
    with tempfile.TemporaryDirectory() as temporary_directory:
        for part in options.parts:
            run_part(part, options.data_directory or Path(temporary_directory), options)


if __name__ == "__main__":
    main()
