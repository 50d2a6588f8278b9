import pickle

import numpy as np
import pandas as pd
import pytest
import torch

from bsfnum import Points, Samples, Selection


def test_dtypes():
    assert Points([[1, 0]]).parameters.dtype == torch.float64
    assert Points([[0.1, 0.9]]).parameters.tolist() == [[0.1, 0.9]]
    assert Points(np.ones((1, 2), np.float32)).parameters.dtype == torch.float32
    assert Points([[1, 0]] * 2, [3.0, 1.0]).cell_ids.tolist() == [3, 1]
    assert Points([[1, 0]] * 2, 5).cell_ids.tolist() == [5, 5]


def test_later_edits_to_an_array_do_not_reach_samples():
    table = np.ones((2, 4))
    samples = Samples(table[:, :2], table[:, 2], weights=table[:, 3])
    table[:] = 7
    assert samples.points.parameters.max() == samples.values.max() == samples.weights.max() == 1


def test_samples_from_a_data_frame():
    frame = pd.DataFrame({"a": [1, 0], "b": [0.0, 1.0], "y": ["2.5", " 4 "], "cell": [1, 0]})
    samples = Samples(frame[["a", "b"]], frame["y"], cell_ids=frame["cell"], weights=frame["b"])
    assert samples.values.tolist() == [[2.5], [4]]
    assert samples.points.cell_ids.tolist() == [1, 0]
    assert pickle.loads(pickle.dumps(samples)).weights.tolist() == [0, 1]


@pytest.mark.parametrize(
    "rows", [[0, 2], [True, False, True], slice(0, 3, 2), torch.tensor([0, -1])]
)
def test_take(rows):
    taken = Samples(np.eye(3), [1, 2, 3], cell_ids=[4, 5, 6], weights=[7, 8, 9]).take(rows)
    assert taken.points.parameters.tolist() == [[1, 0, 0], [0, 0, 1]]
    assert taken.points.cell_ids.tolist() == [4, 6]
    assert (taken.values.tolist(), taken.weights.tolist()) == ([[1], [3]], [7, 9])


def test_a_selection_keeps_its_pool_rows():
    picks = Selection(np.eye(3), None, [9, 4, 6]).take([2, 0]).to(dtype=torch.float32)
    assert picks.indices.tolist() == [6, 9]


def test_from_amounts():
    points = Points.from_amounts([[0.33, 0.33, 0.33], [20, 30, 50], [0, 4, 12]])
    np.testing.assert_allclose(points.parameters, [[1 / 3] * 3, [0.2, 0.3, 0.5], [0, 0.25, 0.75]])
    product = Points.from_amounts([[1, 3, 50, 50]], dimensions=(1, 1))
    assert product.parameters.tolist() == [[0.25, 0.75, 0.5, 0.5]]


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda: Points([0.5, 0.5]), ValueError, r"one point as \[\[\.\.\.\]\]"),
        (lambda: Points([[1, 0], [1]]), ValueError, "parameters row 1 has shape"),
        (lambda: Points([[1, 0], ["0,5", "0,5"]]), ValueError, "row 1 is not all numbers"),
        (lambda: Points([[1, 0], [None, 1]]), ValueError, "row 1 holds NaN"),
        (lambda: Points(np.ma.masked_equal([[1, 0], [9, 1]], 9)), ValueError, "row 1 holds NaN"),
        (lambda: Points(pd.DataFrame([[1, 0], [pd.NA, 1]])), ValueError, "row 1"),
        (lambda: Points([[1j, 0]]), TypeError, "real"),
        (lambda: Points("rows.csv"), TypeError, "not str"),
        (lambda: Points([[1, 0]], [0, 0]), ValueError, "one ID for each of 1"),
        (lambda: Points([[1, 0]], [0.5]), ValueError, "not an integer"),
        (lambda: Points([[1, 0]], [-1]), ValueError, "negative"),
        (lambda: Points([[1, 0]]).take([1]), ValueError, "index 1 is outside"),
        (lambda: Points([[1, 0]]).take([True, True]), ValueError, "mask"),
        (lambda: Points.from_amounts([[1, 1], [0, 0]]), ValueError, "row 1 sums to 0"),
        (lambda: Points.from_amounts([[2, -1]]), ValueError, "row 0 is negative"),
        (lambda: Points.from_amounts([[1, 1]], dimensions=[2]), ValueError, "need 3"),
        (lambda: Samples([[1, 0]], [1, 2]), ValueError, "values has 2 rows"),
        (lambda: Samples([[1, 0]], [np.inf]), ValueError, "values row 0"),
        (lambda: Samples([[1, 0]], [1], weights=[-1]), ValueError, "weights row 0 is negative"),
        (lambda: Samples([[1, 0]], [1], weights=[1, 1]), ValueError, "weights has shape"),
        (lambda: Samples(Points([[1, 0]]), [1], cell_ids=[1]), ValueError, "already has cell IDs"),
    ],
)
def test_bad_input(build, error, message):
    with pytest.raises(error, match=message):
        build()
