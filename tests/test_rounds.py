"""Whole rounds: fit a committee, choose, observe and refit."""

import numpy as np
import pytest
import torch

from bsfnum import BezierSpace, Ensemble, Points, Samples, fit
from bsfnum.active_learning import farthest_points, query_by_committee
from bsfnum.model_selection import KFold, cross_validate
from tests import oracles
from tests.inputs import line


def test_a_round_on_a_sine_curve_gives_the_published_figures():
    def measured(rows):
        return Samples(rows, torch.sin(torch.pi * rows[:, 1]) + 0.2 * rows[:, 1])

    def error(rows):
        dense = measured(line(np.linspace(0, 1, 401)))
        model = fit(space, measured(rows)).require_success().model
        return (model(dense.points) - dense.values).square().mean().item()

    space, known = BezierSpace.simplex(1, degree=3), line([0, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 1])
    # Rows 55 and 144 tie but for their last bits, which torch.linspace rounds by the CPU.
    pool = Points(line(np.linspace(0.001, 0.999, 200)))
    validation = cross_validate(space, measured(known), cv=KFold(4, seed=7)).require_success()
    picks = query_by_committee(Ensemble(validation.models), pool, n=3)
    assert error(known) == pytest.approx(0.00051017, abs=5e-9)
    assert error(torch.cat([known, picks.parameters])) == pytest.approx(0.00054760, abs=5e-9)
    assert farthest_points(pool, Points(known), n=3).indices.tolist() == [179, 55, 144]


def test_a_round_on_measured_solar_cell_blends(shared):
    table = np.loadtxt(shared / "data" / "mixtures" / "photo_pce10.csv", delimiter=",")
    catalogue = Samples(Points.from_amounts(table[:, :4]), table[:, 4])
    space = BezierSpace.simplex(3, degree=3)
    known, rest = np.split(np.random.default_rng(0).permutation(len(table)), [60])
    validation = cross_validate(space, catalogue.take(known), cv=KFold(5, seed=0))
    committee, pool = Ensemble(validation.require_success().models), catalogue.take(rest).points
    picks = query_by_committee(committee, pool, n=10)
    assert picks.indices.tolist() == oracles.committee(committee.members(pool).detach(), 10)

    rows = np.concatenate([known, rest[picks.indices]])
    model = fit(space, catalogue.take(rows)).require_success().model
    basis = oracles.basis((3,), (3,), catalogue.points.parameters[rows]).astype(float)
    expected = np.linalg.lstsq(basis, table[rows, 4:])[0]
    np.testing.assert_allclose(model.coefficients.detach(), expected, atol=1e-10)
