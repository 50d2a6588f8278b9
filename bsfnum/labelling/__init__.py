"""The loop for people who pay for labels: ask for rows, tell their labels, and predict."""

from bsfnum.labelling.estimate import Estimate
from bsfnum.labelling.loop import Labelling

__all__ = ["Estimate", "Labelling"]
