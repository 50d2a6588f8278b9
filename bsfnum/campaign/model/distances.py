"""How far settings are from some others, as a share of the design's size."""

import numpy as np
from scipy.spatial.distance import cdist

from bsfnum._support.arrays import Floats
from bsfnum.design import Design
from bsfnum.gp import squared_distances, usual_prior


def gaps(design: Design, settings: Floats, others: Floats) -> Floats:
    """Give each setting's distance to the nearest of `others`. Random ones are about one apart."""
    if not len(others):
        return np.ones(len(settings))
    a, b = design.features(settings), design.features(others)
    if design.layout.edges is not None:
        return np.asarray(
            np.sqrt(squared_distances(usual_prior(design.layout, a), a, b).min(axis=1))
        )
    frame = design.frame
    squares = cdist(frame(a), frame(b), "sqeuclidean")
    for column, gap in zip(frame.labels, frame.gaps, strict=True):
        squares += gap * (a[:, column, None] != b[:, column])
    return np.asarray(np.sqrt(squares.min(axis=1) / 2))
