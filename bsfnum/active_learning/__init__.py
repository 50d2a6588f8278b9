"""Rules that choose the next observations from a pool of candidates."""

from bsfnum.active_learning.committee import committee_indices, query_by_committee
from bsfnum.active_learning.coverage import farthest_indices, farthest_points

__all__ = ["committee_indices", "farthest_indices", "farthest_points", "query_by_committee"]
