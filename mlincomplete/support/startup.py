"""Interpreter settings that shorten a command's start-up and exit. They are global, so the library never sets them."""

import atexit
import gc
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import LazyLoader
from types import ModuleType

# scipy copies every attribute of numpy, which imports these too. They take longer than the rest of scipy.sparse.
DEFERRED_MODULES = ("numpy.f2py", "numpy.testing")
GC_THRESHOLD = 100_000  # container allocations between collections; imports allocate many, and free almost none


class DeferredModuleFinder:
    """A `sys.meta_path` finder under which each of `DEFERRED_MODULES` is executed on its first attribute access."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name in DEFERRED_MODULES else None
        if spec is not None and spec.loader is not None:
            spec.loader = LazyLoader(spec.loader)
        return spec


def configure_interpreter() -> None:
    sys.meta_path.insert(0, DeferredModuleFinder())
    gc.set_threshold(GC_THRESHOLD)
    atexit.register(gc.freeze)  # finalisation then skips the collection of every loaded module's objects
