"""What every kernel offers, and the sums, products and multiples of kernels."""

import abc
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bsfnum._support.arrays import Floats
from bsfnum.gp.sites import Sites


class Gram(NamedTuple):
    """A kernel's covariances K among some sites.

    Attributes:
        matrix: The caller may overwrite it.
        contract: Takes (sites, sites) weights W. For each site i and each parameter, it gives the
            sum over j of W[i, j] times the derivative of K[i, j]. Tuning needs no more than that,
            and so never holds a matrix for each parameter.
    """

    matrix: Floats
    contract: Callable[[Floats], Floats]


class Kernel(abc.ABC):
    """A covariance function. It never changes: `with_parameters` gives another.

    A new kernel supplies `between` and `diagonal`. If it has numbers to tune, it also supplies
    `parameters`, `with_parameters` and `derivatives`.
    """

    @abc.abstractmethod
    def between(self, a: Sites, b: Sites) -> Floats:
        """Give the (a, b) covariances, as a new array."""

    @abc.abstractmethod
    def diagonal(self, sites: Sites) -> Floats:
        """Give each site's variance."""

    @property
    def parameters(self) -> Floats:
        """The numbers to tune, scaled so that each has a standard normal prior."""
        return np.empty(0)

    def with_parameters(self, parameters: Floats) -> "Kernel":
        return self

    def derivatives(self, sites: Sites) -> Floats:
        """Give the (parameters, sites, sites) derivatives of the covariances."""
        return np.empty((0, sites.shape[0], sites.shape[0]))

    def gram(self, sites: Sites) -> Gram:
        def contract(weights: Floats) -> Floats:
            return np.asarray(np.einsum("ij,pij->ip", weights, self.derivatives(sites)))

        return Gram(self.between(sites, sites), contract)

    @property
    def first(self) -> "Kernel":
        """The leftmost term of a sum or a product, whose parameters come first."""
        return self

    def squared_distances(self, a: Sites, b: Sites) -> Floats:
        """Give the (a, b) prior variances of the response's differences."""
        distances = np.add.outer(self.diagonal(a), self.diagonal(b)) - 2 * self.between(a, b)
        return np.asarray(distances.clip(min=0))

    def __add__(self, other: "Kernel") -> "Kernel":
        return Sum(self, other)

    def __mul__(self, other: "Kernel | float") -> "Kernel":
        return Product(self, other) if isinstance(other, Kernel) else Scaled(self, other)

    __rmul__ = __mul__


@dataclass(frozen=True, eq=False)
class _Pair(Kernel):
    left: Kernel
    right: Kernel

    @property
    def parameters(self) -> Floats:
        return np.append(self.left.parameters, self.right.parameters)

    def with_parameters(self, parameters: Floats) -> Kernel:
        count = len(self.left.parameters)
        left = self.left.with_parameters(parameters[:count])
        right = self.right.with_parameters(parameters[count:])
        return replace(self, left=left, right=right)

    @property
    def first(self) -> Kernel:
        return self.left.first


class Sum(_Pair):
    def between(self, a: Sites, b: Sites) -> Floats:
        return self.left.between(a, b) + self.right.between(a, b)

    def diagonal(self, sites: Sites) -> Floats:
        return self.left.diagonal(sites) + self.right.diagonal(sites)

    def gram(self, sites: Sites) -> Gram:
        left = self.left.gram(sites)
        right = self.right.gram(sites)

        def contract(weights: Floats) -> Floats:
            return np.hstack([left.contract(weights), right.contract(weights)])

        return Gram(left.matrix + right.matrix, contract)


class Product(_Pair):
    def between(self, a: Sites, b: Sites) -> Floats:
        return self.left.between(a, b) * self.right.between(a, b)

    def diagonal(self, sites: Sites) -> Floats:
        return self.left.diagonal(sites) * self.right.diagonal(sites)

    def gram(self, sites: Sites) -> Gram:
        left = self.left.gram(sites)
        right = self.right.gram(sites)

        def contract(weights: Floats) -> Floats:
            by_left = left.contract(weights * right.matrix)
            by_right = right.contract(weights * left.matrix)
            return np.hstack([by_left, by_right])

        return Gram(left.matrix * right.matrix, contract)


@dataclass(frozen=True, eq=False)
class _Wrapper(Kernel):
    kernel: Kernel

    @property
    def parameters(self) -> Floats:
        return self.kernel.parameters

    def with_parameters(self, parameters: Floats) -> Kernel:
        return replace(self, kernel=self.kernel.with_parameters(parameters))


@dataclass(frozen=True, eq=False)
class Scaled(_Wrapper):
    """A kernel times a fixed number."""

    variance: float

    def between(self, a: Sites, b: Sites) -> Floats:
        return self.variance * self.kernel.between(a, b)

    def diagonal(self, sites: Sites) -> Floats:
        return self.variance * self.kernel.diagonal(sites)

    def gram(self, sites: Sites) -> Gram:
        matrix, contract = self.kernel.gram(sites)
        return Gram(self.variance * matrix, lambda weights: self.variance * contract(weights))


@dataclass(frozen=True, eq=False)
class OnColumns(_Wrapper):
    """A kernel that sees only some columns, as a factor's own does."""

    columns: slice

    def between(self, a: Sites, b: Sites) -> Floats:
        return self.kernel.between(a[:, self.columns], b[:, self.columns])

    def diagonal(self, sites: Sites) -> Floats:
        return self.kernel.diagonal(sites[:, self.columns])

    def gram(self, sites: Sites) -> Gram:
        return self.kernel.gram(sites[:, self.columns])


class Precomputed(Kernel):
    """A kernel's covariances among one set of sites, kept while only the noise is tuned."""

    def __init__(self, kernel: Kernel, sites: Sites) -> None:
        self._matrix = kernel.between(sites, sites)

    def between(self, a: Sites, b: Sites) -> Floats:
        return self._matrix.copy()

    def diagonal(self, sites: Sites) -> Floats:
        return self._matrix.diagonal()
