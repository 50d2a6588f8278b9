import abc
import tracemalloc

import numpy as np

from bsfnum import BezierModel, BezierSpace, Ensemble

SPACE = BezierSpace.simplex(3, degree=5)


def random_committee():
    coefficients = np.random.default_rng(0).normal(size=(10, SPACE.n_controls, 3))
    return Ensemble(BezierModel(SPACE, each) for each in coefficients)


class Call(abc.ABC):
    """Times `self.call` warm, and tracks the memory that it adds."""

    timeout = 300

    @abc.abstractmethod
    def prepare(self, *parameters):
        """Build the inputs, and return the call to measure."""

    def setup(self, *parameters):
        self.call = self.prepare(*parameters)
        self.call()

    def time_call(self, *parameters):
        self.call()

    def track_extra_memory(self, *parameters):
        # Unlike peak RSS this leaves out the imports. The kernels' buffers are all NumPy's.
        tracemalloc.start()
        self.call()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    track_extra_memory.unit = "bytes"
