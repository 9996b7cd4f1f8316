"""`Dataset.X`: an array that records its source columns, since a nominal code has a meaning only in its own file."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from mlincomplete.numerics.arrays import Array
from mlincomplete.support.errors import DataError

if TYPE_CHECKING:
    from mlincomplete.dataset.dataset import Column

type SourceColumns = tuple[Column, ...] | None


class SourceColumnsMixin:
    """Copies and selections of rows or columns keep `source_columns`. Other results and modified arrays have None."""

    source_columns: SourceColumns = None

    def __getitem__(self, key: Any) -> Any:
        result = super().__getitem__(key)  # type: ignore[misc]
        if self.source_columns is None or getattr(result, "ndim", 0) != 2:
            return result
        keys = key if isinstance(key, tuple) else (key,)
        columns = self.source_columns
        if len(keys) > 2 or any(part is None for part in keys):
            return result
        if len(keys) == 2 and not (isinstance(keys[1], slice) and keys[1] == slice(None)):
            indices = np.arange(len(columns))[keys[1]]
            if indices.size != result.shape[1]:
                return result
            columns = tuple(columns[index] for index in indices.ravel())
        return _set_source_columns(result, columns)

    def __setitem__(self, key: Any, value: Any) -> None:
        super().__setitem__(key, value)  # type: ignore[misc]
        self.source_columns = None

    def copy(self, *args: Any, **kwargs: Any) -> Any:
        return _set_source_columns(super().copy(*args, **kwargs), self.source_columns)  # type: ignore[misc]

    def astype(self, *args: Any, **kwargs: Any) -> Any:
        return _set_source_columns(super().astype(*args, **kwargs), self.source_columns)  # type: ignore[misc]


class DenseFeatures(SourceColumnsMixin, np.ndarray[Any, Any]):
    @classmethod
    def wrap(cls, features: Array, columns: SourceColumns) -> Self:
        """Return a view of `features`, (rows, columns)."""
        return _set_source_columns(features.view(cls), columns)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False, /) -> Any:
        """Arithmetic gives plain arrays and scalars."""
        if array is self:
            self.source_columns = None
            return self
        return np.asarray(array)[()] if return_scalar else np.asarray(array)

    def __array_function__(self, function: Callable[..., Any], types: Any, args: Any, kwargs: Any) -> Any:
        result = super().__array_function__(function, types, args, kwargs)
        is_stacking = function in (np.concatenate, np.vstack) and args and result.ndim == 2
        if is_stacking and result.shape[1] == np.shape(args[0][0])[-1]:
            return DenseFeatures.wrap(result, _merge_source_columns(args[0]))
        return result

    def __reduce_ex__(self, protocol: Any) -> Any:
        return DenseFeatures.wrap, (np.asarray(self), self.source_columns)

    def __deepcopy__(self, memo: Any) -> Any:
        return self.copy()

    def __repr__(self) -> str:
        return repr(np.asarray(self))


def _set_source_columns[T](features: T, columns: SourceColumns) -> T:
    if isinstance(features, SourceColumnsMixin):
        features.source_columns = columns
    return features


def _merge_source_columns(parts: Sequence[Any]) -> SourceColumns:
    """Return the columns of stacked rows. Raise DataError if one code has two meanings."""
    sources = [getattr(part, "source_columns", None) for part in parts]
    if not all(sources):
        return None
    merged = []
    for columns in zip(*filter(None, sources)):
        longest = max(columns, key=lambda column: len(column.values))
        if any(column.values != longest.values[: len(column.values)] for column in columns):
            raise DataError(
                f"cannot stack these X arrays, because they have different codes for column {longest.name!r}; "
                "concatenate the tables as data frames instead"
            )
        merged.append(longest)
    return tuple(merged)
