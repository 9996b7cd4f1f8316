"""`make bench` has a step for every command and method."""

import runpy
from pathlib import Path

from mlincomplete.cli.main import COMMANDS
from mlincomplete.methods.registry import DEFAULT_METHOD, LABEL_ONLY_METHODS, METHODS

PARTS = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks" / "command_steps.py"))["PARTS"]
ARGUMENT_LISTS = [step.arguments.split() for steps, _ in PARTS.values() for step in steps]


def test_every_command_has_a_step():
    assert {arguments[0] for arguments in ARGUMENT_LISTS} == set(COMMANDS)


def test_every_method_has_a_step():
    names = {arguments[arguments.index("--method") + 1] for arguments in ARGUMENT_LISTS if "--method" in arguments}
    assert names | {DEFAULT_METHOD} == {*METHODS, *LABEL_ONLY_METHODS}
