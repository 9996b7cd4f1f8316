"""Progress reporting. The library reports progress; the command line may install a display for it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

type ProgressCallback = Callable[[float], None]
type ProgressDisplay = Callable[[str, float | None], AbstractContextManager[ProgressCallback]]

progress_display: ContextVar[ProgressDisplay | None] = ContextVar("progress_display", default=None)


@contextmanager
def report_progress(description: str, total: float | None, is_visible: bool = True) -> Iterator[ProgressCallback]:
    """Yield a callback that takes each increment of completed work. Nested tasks are not displayed."""
    open_display = progress_display.get()
    if open_display is None:
        yield lambda increment: None
        return
    progress_display.set(None)
    try:
        with open_display(description, total) if is_visible else nullcontext(lambda increment: None) as advance:
            yield advance
    finally:
        progress_display.set(open_display)


def track_progress[Item](items: Iterable[Item], description: str, total: int | None) -> Iterator[Item]:
    """Yield `items`, reporting one step for each."""
    with report_progress(description, total) as advance:
        for item in items:
            yield item
            advance(1)
