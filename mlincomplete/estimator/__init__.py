"""The scikit-learn interface: an estimator, scorers and out-of-fold predictions."""

lazy from mlincomplete.estimator.classifier import Classifier

__all__ = ["Classifier"]
