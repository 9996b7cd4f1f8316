"""Parameter names in messages: Python spelling in the library, flag spelling under the command line."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_uses_flags = ContextVar("uses_flags", default=False)


@contextmanager
def enable_flag_spelling() -> Iterator[None]:
    token = _uses_flags.set(True)
    try:
        yield
    finally:
        _uses_flags.reset(token)


def uses_flag_spelling() -> bool:
    return _uses_flags.get()


def format_flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def format_parameter(name: str, value: object = None) -> str:
    """Return `top_k` or `top_k=3`; under the command line, `--top-k` or `--top-k 3`."""
    if _uses_flags.get():
        return format_flag(name) if value is None or value is True else f"{format_flag(name)} {value}"
    return name if value is None else f"{name}={value!r}"
