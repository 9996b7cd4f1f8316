"""Check for the optional libraries of reports."""

from importlib.util import find_spec

from mlincomplete.support.errors import UsageError


def require_matplotlib() -> None:
    if find_spec("matplotlib") is None:
        raise UsageError("plots need matplotlib: pip install matplotlib")
