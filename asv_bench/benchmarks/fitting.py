from bsfnum import Samples, fit
from bsfnum.model_selection import KFold, LeaveOneOut, cross_validate, select_degree
from bsfnum.sampling import sample

from .common import SPACE, Call, random_committee


def samples_on(space, rows):
    points = sample(space, rows, seed=0)
    return Samples(points, (5 * points.parameters[:, :3]).sin())


class Evaluate(Call):
    def prepare(self):
        model, points = random_committee().models[0], sample(SPACE, 200_000, seed=0)
        return lambda: model(points)


class Fit(Call):
    params = ([200, 20_000],)
    param_names = ("samples",)

    def prepare(self, rows):
        samples = samples_on(SPACE, rows)
        return lambda: fit(SPACE, samples)


class CrossValidate(Fit):
    def prepare(self, rows):
        samples = samples_on(SPACE, rows)
        return lambda: cross_validate(SPACE, samples, cv=KFold(10, seed=0))


class CrossValidateLeavingOneOut(Fit):
    def prepare(self, rows):
        samples = samples_on(SPACE, rows)
        return lambda: cross_validate(SPACE, samples, cv=LeaveOneOut())


class SelectDegree(Call):
    def prepare(self):
        samples = samples_on(SPACE, 20_000)
        return lambda: select_degree(SPACE, samples, degrees=range(1, 7), cv=KFold(10, seed=0))
