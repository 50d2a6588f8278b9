"""The kernel of a polynomial trend."""

from dataclasses import dataclass

import numpy as np

from bsfnum._support.arrays import Floats
from bsfnum.gp.frame import Frame
from bsfnum.gp.kernels.base import Kernel
from bsfnum.gp.sites import Sites


@dataclass(frozen=True, eq=False)
class PolynomialKernel(Kernel):
    """Polynomials of a total degree, whose higher terms are smaller. A label counts as one-hot."""

    degree: int
    frame: Frame

    def between(self, a: Sites, b: Sites) -> Floats:
        products = self.frame(a) @ self.frame(b).T
        for column, gap in zip(self.frame.labels, self.frame.gaps, strict=True):
            products += gap / 2 * (a[:, column, None] == b[:, column])
        return self._raised(products)

    def diagonal(self, sites: Sites) -> Floats:
        return self._raised(np.square(self.frame(sites)).sum(axis=1) + self.frame.gaps.sum() / 2)

    def _raised(self, products: Floats) -> Floats:
        base = (3 + products) / 4
        values = base
        for _ in range(1, self.degree):
            values = values * base
        return values
