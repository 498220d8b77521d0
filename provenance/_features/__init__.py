"""Data X-Ray: the few properties that the wrong rows of one table share."""

from provenance._features.feature import Diagnosis, Feature
from provenance._features.finding import find_features
from provenance._features.paper import PaperOptions

__all__ = ["Diagnosis", "Feature", "PaperOptions", "find_features"]
