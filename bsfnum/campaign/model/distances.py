"""How far settings are from some others, as a share of the design's size."""

import numpy as np

from bsfnum._support.arrays import Floats
from bsfnum.design import Design
from bsfnum.gp.sites import chunks


def gaps(design: Design, settings: Floats, others: Floats) -> Floats:
    """Give each setting's distance to the nearest of `others`. Random ones are about one apart."""
    if not len(others):
        return np.ones(len(settings))
    known = design.features(others)
    squares = [
        design.distance.squared_distances(design.features(settings[part]), known).min(axis=1)
        for part in chunks(len(settings), len(others))
    ]
    return np.asarray(np.sqrt(np.concatenate(squares) / 2))
