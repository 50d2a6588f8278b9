import numpy as np
import pytest
import torch
from sklearn import preprocessing as reference

from bsfnum.preprocessing import MinMaxScaler, QuantileScaler, StdScaler

VALUES = np.random.default_rng(0).lognormal(size=(50, 3)) * [1, 1e6, 1e-6]
each_scaler = pytest.mark.parametrize("kind", [StdScaler, MinMaxScaler, QuantileScaler])


def test_scalers_match_their_references():
    np.testing.assert_allclose(StdScaler().fit_transform(VALUES), reference.scale(VALUES))
    scaled = MinMaxScaler().fit_transform(VALUES)
    np.testing.assert_allclose(scaled, reference.minmax_scale(VALUES), atol=1e-15)
    assert QuantileScaler(0.1).fit(range(101)).transform([10, 90, 170]).tolist() == [0, 1, 2]


@each_scaler
@pytest.mark.parametrize("unit", [1, 1e-250, 1e250])
def test_units_drop_out_and_the_inverse_restores_them(kind, unit):
    scaler = kind().fit(VALUES * unit)
    scaled = scaler.transform(VALUES * unit)
    torch.testing.assert_close(scaled, kind().fit_transform(VALUES))
    np.testing.assert_allclose(scaler.inverse_transform(scaled), VALUES * unit, rtol=1e-13)


@each_scaler
def test_constant_and_nearly_constant_outputs(kind):
    values = np.full((99, 2), 0.1)
    values[0, 1] = 0.1001
    scaler = kind().fit(values)
    assert not scaler.transform(values)[:, 0].any()
    assert scaler.scale[0] == 1
    assert scaler.transform(values)[0, 1] > 0.99


def test_shape_dtype_and_gradient_are_kept():
    scaler, members = MinMaxScaler().fit([[0, 0], [2, 4]]), torch.ones(3, 5, 2, requires_grad=True)
    restored = scaler.inverse_transform(members)
    restored.sum().backward()
    assert (restored.shape, restored.dtype) == (members.shape, torch.float32)
    assert members.grad[0, 0].tolist() == [2, 4]


def test_bad_input():
    with pytest.raises(RuntimeError, match="not fitted"):
        StdScaler().transform(VALUES)
    for wrong in VALUES[:, :1], VALUES[0]:
        with pytest.raises(ValueError, match="fitted to 3 output"):
            StdScaler().fit(VALUES).transform(wrong)
    with pytest.raises(ValueError, match="row 1 holds NaN"):
        StdScaler().fit([1, np.nan])
    with pytest.raises(ValueError, match="no rows"):
        StdScaler().fit([])
    with pytest.raises(ValueError, match="q must be"):
        QuantileScaler(0.5)


@each_scaler
@pytest.mark.parametrize("rows", [2, 3, 50])
def test_leaving_each_row_out_equals_refitting(kind, rows):
    values = np.column_stack([VALUES, np.arange(50) % 3, np.eye(50)[0]])[:rows]
    values[1, 0] = 1e12
    for row, pair in enumerate(zip(*kind().measure(values, without_each=True), strict=True)):
        scaler = kind().fit(np.delete(values, row, axis=0))
        np.testing.assert_allclose(pair, [scaler.center, scaler.scale], rtol=1e-11, atol=1e-20)
