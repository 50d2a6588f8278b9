"""Where a campaign may ask: factors, limits across them, and catalogues.

*Settings* are (rows, columns) float64 arrays in the user's units, in which a choice is the number
of its option. *Points* hold the same, but with a mixture's parts as fractions. *Features* are what
the surrogate reads.
"""

from bsfnum.design.choice import Choice as Choice
from bsfnum.design.design import Design as Design
from bsfnum.design.limits import Limit as Limit
from bsfnum.design.mixture import Mixture as Mixture
from bsfnum.design.range import Range as Range
