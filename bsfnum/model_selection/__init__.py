"""Cross-validation, whose fold models make a committee, and the choice of a degree."""

from bsfnum.model_selection.degrees import DegreeCandidate, DegreeSearchResult, select_degree
from bsfnum.model_selection.folds import KFold, LeaveOneOut
from bsfnum.model_selection.validation import CVResult, FoldResult, cross_validate

__all__ = [
    "CVResult",
    "DegreeCandidate",
    "DegreeSearchResult",
    "FoldResult",
    "KFold",
    "LeaveOneOut",
    "cross_validate",
    "select_degree",
]
