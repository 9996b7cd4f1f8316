"""Errors that derive from scikit-learn's. Import this module only if scikit-learn is installed."""

from sklearn.exceptions import NotFittedError

from mlincomplete.support.errors import UsageError


class ClassifierNotFittedError(UsageError, NotFittedError):  # type: ignore[misc]
    """A Classifier was used before `fit`."""
