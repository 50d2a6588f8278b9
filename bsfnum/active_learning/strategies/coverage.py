"""Core sets (Sener and Savarese 2018): farthest-point picks among the last layer's features.

The score is the distance to the nearest taken row.
"""

from bsfnum.active_learning.coverage import farthest_indices
from bsfnum.active_learning.strategies._geometry import nearest
from bsfnum.active_learning.strategies._query import Picks, Query


def select(query: Query, n: int) -> Picks:
    points = query.features(query.rows)
    taken = query.taken_features(points)
    return Picks(query.rows[farthest_indices(points, taken, n)], lambda: nearest(points, taken)[0])
