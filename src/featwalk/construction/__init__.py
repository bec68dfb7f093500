"""Turn raw variables into candidate features, for a selector to choose among."""

from featwalk.construction._transformer import CandidateFeatures

__all__ = ["CandidateFeatures"]
