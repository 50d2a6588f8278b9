"""Names for the kinds of data that public calls take."""

import numpy.typing
from torch import Tensor

ArrayLike = Tensor | numpy.typing.ArrayLike
"""Numbers as a tensor, a NumPy array, a DataFrame, a Series, nested lists, or one number."""
