"""Build new features from a table's columns."""

from featwalk.construction._search import FeatureSearch
from featwalk.construction._transformer import CandidateFeatures

__all__ = ["CandidateFeatures", "FeatureSearch"]
