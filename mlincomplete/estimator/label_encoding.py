"""A guard against scikit-learn's `cross_val_predict`, which label-encodes each column of y before it calls `fit`.

A column of 1 and NaN then arrives as 0 and 1. The values cannot reveal that, so the call stack is inspected.
"""

import inspect
import traceback

from mlincomplete.formats.frames import build_label_matrix
from mlincomplete.numerics.arrays import NEGATIVE, UNKNOWN
from mlincomplete.support.errors import UsageError


def reject_label_encoded_targets() -> None:
    """Raise UsageError if `cross_val_predict` has encoded y, unless its original y shows that nothing changed."""
    is_encoded = False
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        if not frame.f_globals.get("__name__", "").startswith("sklearn."):
            continue
        variables = frame.f_locals
        if frame.f_code.co_name == "_fit_and_predict" and variables.get("method") != "predict":
            is_encoded = True
        elif is_encoded and getattr(variables.get("func"), "__name__", None) == "cross_val_predict":
            # The decorator that validates the parameters still holds the original y. A worker process has none.
            arguments = inspect.signature(variables["func"]).bind(*variables["args"], **variables["kwargs"]).arguments
            labels = build_label_matrix(arguments["y"])
            is_encoded = bool((labels == UNKNOWN).any()) or not (labels == NEGATIVE).any(axis=0).all()
            break
    if is_encoded:
        raise UsageError(
            "scikit-learn's cross_val_predict label-encodes y, which turns unknown (NaN) cells into classes; "
            "use mlincomplete.cross_val_predict instead"
        )
