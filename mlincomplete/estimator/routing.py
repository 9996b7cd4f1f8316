"""scikit-learn's metadata routing, for classes that cannot inherit from BaseEstimator because it is optional."""

from typing import Any, ClassVar, Self

lazy from sklearn.utils.metadata_routing import MetadataRequest


class SampleWeightConsumer:
    """Declares that each of `_routed_methods` accepts `sample_weight`. `clone` copies `_metadata_request`."""

    _routed_methods: ClassVar[tuple[str, ...]] = ("score",)
    _metadata_request: Any

    def get_metadata_routing(self) -> Any:
        if hasattr(self, "_metadata_request"):
            return self._metadata_request
        request = MetadataRequest(owner=type(self).__name__)
        for method in self._routed_methods:
            getattr(request, method).add_request(param="sample_weight", alias=None)
        return request

    def set_score_request(self, *, sample_weight: bool | str | None) -> Self:
        """Say whether scikit-learn's metadata routing passes `sample_weight` when it scores."""
        return self._request_sample_weight("score", sample_weight)

    def _request_sample_weight(self, method: str, alias: bool | str | None) -> Self:
        self._metadata_request = self.get_metadata_routing()
        getattr(self._metadata_request, method).add_request(param="sample_weight", alias=alias)
        return self
