"""Errors caused by user input. Each message names the location and the fix."""


class MlincError(ValueError):
    """Base class of the errors that are reported without a traceback."""


class DataError(MlincError):
    """A file or a data set is invalid. The command exits with status 1."""


class UsageError(MlincError):
    """An option is invalid or conflicts with another. The command exits with status 2."""
