import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import logging  # noqa: E402
import signal  # noqa: E402
from pathlib import Path  # noqa: E402

import pytest  # noqa: E402
from click.testing import CliRunner  # noqa: E402
from hypothesis import settings  # noqa: E402
from toy import make_toy_dataset  # noqa: E402

from mlincomplete.cli.main import mlinc as mlinc_group  # noqa: E402
from mlincomplete.formats.arff import write_arff  # noqa: E402
from mlincomplete.support.logging import log  # noqa: E402

INITIAL_DIRECTORY = Path.cwd()

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.register_profile("thorough", deadline=None, database=None, max_examples=3000)  # --hypothesis-profile=thorough
settings.load_profile("seeded")

# A shell's background job ignores SIGINT, and the commands that the tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def real_data():
    """The directory of the public data sets."""
    if not os.environ.get("MLINC_DATA"):
        pytest.skip("needs the public data sets: set MLINC_DATA to their directory")
    return INITIAL_DIRECTORY / os.environ["MLINC_DATA"]


@pytest.fixture(autouse=True)
def reset_logger():
    """Remove the handler that a command installed, so that `caplog` receives the library's records."""
    log.handlers = []
    log.propagate = True
    log.setLevel(logging.INFO)


@pytest.fixture
def files(tmp_path):
    """train.arff with 40% of its labels unknown, and test.arff with none, each with its XML."""
    write_arff(make_toy_dataset(), tmp_path / "train.arff")
    write_arff(make_toy_dataset(seed=1, unknown_rate=0, row_count=60), tmp_path / "test.arff")
    return tmp_path


@pytest.fixture
def mlinc(tmp_path, monkeypatch):
    """Run a command in this process, in an empty directory, and check its exit status."""
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments, input=None, status=0):
        result = CliRunner().invoke(mlinc_group, list(map(str, arguments)), input=input, catch_exceptions=False)
        assert result.exit_code == status, result.stderr
        return result

    return run_command
