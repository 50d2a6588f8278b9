import numpy as np
import torch

from bsfnum import BezierSpace, Choice, Design, Limit, Mixture, Range
from bsfnum.sampling import grid

TRIANGLE = BezierSpace.simplex(2, 1)
PAINT = Mixture(["resin", "solvent", "pigment"], {"resin": (20, 70), "pigment": (0, 40)}, total=100)
COATING = Design(
    Mixture(["resin", "hardener", "solvent", "pigment"], {"resin": (20, 70)}, step=0.5, total=100),
    Range("temp", 120, 180, step=5),
    Choice("catalyst", ["tin", "bismuth", "zinc"]),
    limits=[Limit({"resin": 1, "hardener": 1}, high=65)],
)
DOMAINS = {
    "mixed": COATING,
    "table": Design.from_table(COATING.sample(200, seed=0), COATING.names[:4]),
    "simplex": TRIANGLE,
    "product": BezierSpace.simploid((1, 1), 1),
    "glued": BezierSpace.glued([[0, 1, 2], [1, 2, 3], [3, 4]], degree=3),
    "catalogue": grid(TRIANGLE, 12),
    "mixture": PAINT,
    "stepped": Mixture(["a", "b", "c"], (0.1, 0.6), step=0.05),
}


def response(points):
    t = points.parameters.T
    return torch.sin(4 * t[0]) + t[2] ** 2


def gloss(table):
    """Of a batch or a DataFrame of `COATING`."""
    cure = np.exp(-(((table["temp"] - 155) / 30) ** 2)) * np.where(
        table["catalyst"] == "tin", 1, 0.7
    )
    return 40 + 0.6 * table["resin"] * cure - 0.2 * table["pigment"]
