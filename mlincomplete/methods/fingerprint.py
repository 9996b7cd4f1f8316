"""A digest of an external method's code and parameters, so that a changed method never reuses stored runs."""

import ast
import hashlib
import importlib.metadata
import importlib.util
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

_INSTALLATION_DIRECTORIES = {"site-packages", "dist-packages"}
_MEMORY_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


def compute_fingerprint(module_names: Iterable[str], parameters: Mapping[str, Any]) -> str:
    """Hash `parameters` and the packages of `module_names`, without importing anything.

    An installed package contributes its version. A local one contributes all its Python files, and so does every
    package that those import.
    """
    digest = hashlib.sha256(_MEMORY_ADDRESS.sub("", repr(sorted(parameters.items()))).encode())
    pending = {name.partition(".")[0] for name in module_names}
    visited = {"mlincomplete", "__main__", *sys.stdlib_module_names}
    while pending := pending - visited:
        package = min(pending)
        visited.add(package)
        locations = _find_locations(package)
        is_installed = any(_INSTALLATION_DIRECTORIES.intersection(location.parts) for location in locations)
        if is_installed and (versions := _get_versions(package)):
            digest.update(f"{package} {versions}".encode())
            continue
        for location in locations:
            for path in sorted(location.rglob("*.py")) if location.is_dir() else [location]:
                source = path.read_bytes()
                digest.update(hashlib.sha256(source).digest())
                pending.update(_iter_imported_packages(source))
    return digest.hexdigest()[:16]


def _find_locations(package: str) -> list[Path]:
    """Return the directories of a top-level package, or the file of a top-level module."""
    try:
        spec = importlib.util.find_spec(package)
    except ValueError:  # a module created at run time
        return []
    if spec is None:
        return []
    names = spec.submodule_search_locations or filter(None, [spec.origin])
    return [path for path in map(Path, names) if path.exists()]


@cache
def _get_distributions() -> Mapping[str, list[str]]:
    return importlib.metadata.packages_distributions()


def _get_versions(package: str) -> list[str]:
    return sorted({importlib.metadata.version(name) for name in _get_distributions().get(package, ())})


def _iter_imported_packages(source: bytes) -> Iterator[str]:
    try:
        tree = ast.parse(source)
    except SyntaxError, ValueError:  # an extension module, or a file that cannot be imported either
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]
