import numpy as np
import pytest

from bsfnum.campaign.acquisition.boxes import undominated


def sweep(points):
    """Go down the first axis, and keep each row that no kept row matches or beats everywhere."""
    kept = []
    for row in np.lexsort(-points.T[::-1]).tolist():
        if not (points[kept] >= points[row]).all(axis=1).any():
            kept.append(row)
    return kept


@pytest.mark.parametrize("rows", [0, 1, 10, 300])
@pytest.mark.parametrize("axes", [1, 2, 4])
def test_the_front_has_the_rows_of_a_plain_sweep_in_their_order(rows, axes):
    random = np.random.default_rng(rows)
    for points in [
        random.normal(size=(rows, axes)),
        random.integers(4, size=(rows, axes)).astype(float),
        random.choice([-np.inf, -0.0, 0.0, 1.0, np.inf, np.nan], (rows, axes)),
    ]:
        found = undominated(points)
        assert found.dtype == np.int64
        assert found.tolist() == sweep(points)
