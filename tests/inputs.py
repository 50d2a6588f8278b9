"""Inputs that several test modules use."""

import json

import numpy as np
import torch
from hypothesis import strategies as st
from scipy.spatial import Delaunay

from bsfnum import BezierModel, BezierSpace, Ensemble, Samples
from bsfnum.sampling import sample

LARGEST = float(np.finfo(np.float64).max)
FINITE = st.floats(allow_nan=False, allow_infinity=False)
# Each array draws from one family, so that ties, near ties and extremes are all common.
FAMILIES = st.sampled_from(
    [
        st.integers(-2, 2).map(float),
        st.integers(0, 10).map(lambda k: k / 10),
        st.integers(-3, 3).map(lambda k: 1 + k * 2.0**-52),
        st.integers(-4, 4).map(lambda k: k * 5e-324),
        st.sampled_from([0.0, -0.0, 1.0, -1.0, 1e-9, 1e-40, 3e-40, 1e-170, 2e-170, 1e-300, 5e-324]),
        st.sampled_from([0.0, 1.0, 1e154, -1e300, LARGEST, -LARGEST, 1e-300, 5e-324]),
        st.floats(-1, 1),
        FINITE,
    ]
)


def _array(draw, elements, *shape):
    size = int(np.prod(shape))
    return np.array(draw(st.lists(elements, min_size=size, max_size=size))).reshape(shape)


@st.composite
def committee_problems(draw):
    shape = draw(st.integers(2, 5)), draw(st.integers(1, 20)), draw(st.integers(1, 3))
    return _array(draw, draw(FAMILIES), *shape), draw(st.integers(1, shape[1]))


@st.composite
def coverage_problems(draw):
    """Draw candidates, observed rows, n, and the cells of both."""
    rows, seen, width = draw(st.integers(1, 18)), draw(st.integers(0, 14)), draw(st.integers(1, 4))
    values, cells = (
        draw(FAMILIES),
        st.sampled_from(draw(st.sampled_from([[0], [0, 1], [7, 2, 10**12]]))),
    )
    return (
        _array(draw, values, rows, width),
        _array(draw, values, seen, width),
        draw(st.integers(1, rows)),
        _array(draw, cells, rows),
        _array(draw, cells, seen),
    )


# Each makes integer rows that float32 holds exactly, though not their distances.
WIDE_ROWS = {
    "spread": lambda rng, k: rng.integers(-(10**6), 10**6, (k, 70)),
    "far from the origin": lambda rng, k: 10**7 + rng.integers(20, size=(k, 70)),
    "tight clusters": lambda rng, k: (
        rng.integers(10**6, size=(9, 70))[np.arange(k) % 9] + rng.integers(3, size=(k, 70))
    ),
    "repeats": lambda rng, k: rng.integers(1000, size=(100, 70))[rng.integers(100, size=k)],
    "fingerprints": lambda rng, k: (rng.random((k, 130)) < 0.1).astype(int),
    "signs": lambda rng, k: rng.choice([-1, 1], (k, 64)),
    "one-hot": lambda rng, k: np.eye(100, dtype=int)[rng.integers(100, size=k)],
    "bits, then a count": lambda rng, k: (
        rng.integers(2, size=(k, 70)) * (1 + np.arange(k)[:, None] // (k - 1))
    ),
}


def hard_cases(shared, kind):
    """Read the cases of one kind, whose floats are stored in hexadecimal."""
    cases = json.loads((shared / "cases" / "acquisition.json").read_text())
    cases = [case for case in cases if case["kind"] == kind]
    assert cases
    for case in cases:
        for key in case.keys() & {"predictions", "candidates", "observed"}:
            case[key] = np.vectorize(float.fromhex, otypes=[float])(case[key])
    return cases


def line(x):
    x = torch.as_tensor(x, dtype=torch.float64)
    return torch.stack([1 - x, x], dim=1)


def random_model(space, outputs=2, seed=0):
    return BezierModel(space, np.random.default_rng(seed).normal(size=(space.n_controls, outputs)))


def random_committee(space, members=4, outputs=2):
    return Ensemble([random_model(space, outputs, seed) for seed in range(members)])


def noisy_samples(space, rows, outputs=2, seed=0):
    """Weighted samples of a smooth response that no polynomial matches."""
    rng, points = np.random.default_rng(seed), sample(space, rows, seed=seed)
    values = np.sin(points.parameters.numpy() @ rng.normal(0, 2, (space.width, outputs)))
    noise = rng.normal(0, 0.05, values.shape)
    return Samples(points, values + noise, weights=rng.uniform(0.1, 3, rows))


# A triangle, a square, a prism, a tetrahedron and a segment, sharing faces in mixed orientations.
MIXED_CELLS = [
    [2, 0, 1],
    [[1, 2], [3, 4]],
    [[4, 7], [5, 8], [3, 6]],
    [9, 8, 6, 7],
    [[10, 11], [7, 6]],
    [9, 0],
]


def triangulation(vertices, degree, seed=0):
    """A glued space on random points of the unit square, and those points."""
    positions = np.random.default_rng(seed).random((vertices, 2))
    return BezierSpace.glued(Delaunay(positions).simplices, degree=degree), positions
