import torch

from bsfnum import BezierSpace, Mixture
from bsfnum.sampling import grid

TRIANGLE = BezierSpace.simplex(2, 1)
PAINT = Mixture(["resin", "solvent", "pigment"], {"resin": (20, 70), "pigment": (0, 40)}, total=100)
DOMAINS = {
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
