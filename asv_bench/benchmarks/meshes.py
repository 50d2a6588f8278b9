import numpy as np
from scipy.spatial import Delaunay

from bsfnum import BezierModel, BezierSpace, Ensemble, Samples, fit
from bsfnum.active_learning import farthest_points, query_by_committee
from bsfnum.geometry import locate, to_cartesian
from bsfnum.sampling import sample

from .common import Call


class MeshCall(Call):
    """A cubic space on a random triangulation, with 40 points for each triangle."""

    params = ([500, 5000],)
    param_names = ("triangles",)

    def setup(self, triangles):
        self.vertices = np.random.default_rng(0).random((triangles // 2 + 10, 2))
        self.cells = Delaunay(self.vertices).simplices
        self.space = BezierSpace.glued(self.cells, degree=3)
        self.points = sample(self.space, 40 * triangles, seed=0)
        self.positions = to_cartesian(self.space, self.vertices, self.points)
        super().setup(triangles)


class BuildAndFit(MeshCall):
    def prepare(self, triangles):
        samples = Samples(self.points, (5 * self.positions.sum(dim=1)).sin())
        return lambda: fit(BezierSpace.glued(self.cells, degree=3), samples).require_success()


class Locate(MeshCall):
    def prepare(self, triangles):
        return lambda: locate(self.space, self.vertices, self.positions)


class FarthestOnMesh(MeshCall):
    def prepare(self, triangles):
        observed = sample(self.space, 10 * triangles, seed=1)
        return lambda: farthest_points(self.points, observed, n=64)


class CommitteeOnMesh(MeshCall):
    def prepare(self, triangles):
        coefficients = np.random.default_rng(0).normal(size=(10, self.space.n_controls))
        committee = Ensemble(BezierModel(self.space, each) for each in coefficients)
        return lambda: query_by_committee(committee, self.points, n=16)
