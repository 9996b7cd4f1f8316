"""The string columns of a Dataset, decoded on first access."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from mlincomplete.numerics.arrays import Array


class LazyTexts(Mapping[str, Array]):
    """loaders: by column name, a function that returns the object array (row_count,). Each is called once."""

    def __init__(self, loaders: Mapping[str, Callable[[], Array]]) -> None:
        self._entries: dict[str, Callable[[], Array] | Array] = dict(loaders)

    def select_rows(self, rows: slice) -> LazyTexts:
        return LazyTexts({name: partial(self._load_rows, name, rows) for name in self})

    def _load_rows(self, name: str, rows: slice) -> Array:
        return self[name][rows]

    def __getitem__(self, name: str) -> Array:
        if callable(entry := self._entries[name]):
            entry = self._entries[name] = entry()
        return entry

    def __contains__(self, name: object) -> bool:
        return name in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def __repr__(self) -> str:
        return repr(dict(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)
