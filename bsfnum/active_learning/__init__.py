"""Rules that choose the next observations from a pool of candidates."""

from bsfnum.active_learning.committee import committee_indices, query_by_committee
from bsfnum.active_learning.coverage import farthest_indices, farthest_points
from bsfnum.active_learning.designs import query_by_variance_reduction, query_d_optimal
from bsfnum.active_learning.pools import query_pool

__all__ = [
    "committee_indices",
    "farthest_indices",
    "farthest_points",
    "query_by_committee",
    "query_by_variance_reduction",
    "query_d_optimal",
    "query_pool",
]
