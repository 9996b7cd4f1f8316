"""The attributes of an ARFF file, partitioned into features and labels."""

import numpy as np

from mlincomplete.formats.arff.header_parser import ArffDeclarations
from mlincomplete.formats.arff.label_codec import LabelCodec
from mlincomplete.formats.arff.provenance import Provenance
from mlincomplete.formats.arff.values import ValueDecoder
from mlincomplete.formats.label_values import LabelValues
from mlincomplete.formats.label_xml import LabelTree


class ArffHeader:
    """`columns`, `label_names`, `parents`, `relation` and `source` are as in Dataset.

    An attribute index counts both features and labels.
    column_indices: (attributes,), each attribute's column in the feature matrix or in the label matrix.
    default_labels: int8 (labels,), the state of a label that a sparse row omits.
    trust_imputed: whether blocks report imputed cells as observed.
    """

    def __init__(
        self,
        declarations: ArffDeclarations,
        labels: LabelTree,
        source: str,
        label_values: LabelValues,
        trust_imputed: bool = False,
    ) -> None:
        self.declarations = declarations
        self.source = source
        self.relation = declarations.relation
        self.label_names = labels.names
        self.parents = labels.parents
        self.label_values = label_values
        self.provenance = declarations.provenance
        self.trust_imputed = trust_imputed
        attributes = declarations.attributes
        label_names = set(labels.names)
        self.attribute_count = len(attributes)
        self.columns = tuple(column for column in attributes if column.name not in label_names)
        self.is_label = np.array([column.name in label_names for column in attributes])
        self.label_attribute_indices = np.flatnonzero(self.is_label)
        self.feature_attribute_indices = np.flatnonzero(~self.is_label)
        self.column_indices = np.where(self.is_label, self.is_label.cumsum(), (~self.is_label).cumsum()) - 1
        self.decoder = ValueDecoder(attributes)
        self.label_codec = LabelCodec(self.decoder, self.label_attribute_indices, label_values)
        self.label_columns = [attributes[index] for index in self.label_attribute_indices]
        self.default_labels = np.array(list(map(self.label_codec.get_default_state, self.label_columns)), np.int8)

    @property
    def has_imputed(self) -> bool:
        """Whether the header declares that label cells may be imputed."""
        return self.provenance is not Provenance.NONE
