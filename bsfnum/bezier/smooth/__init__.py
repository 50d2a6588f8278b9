"""Self-tuning fits on Bézier spaces: a `gp` fit, written in the Bernstein basis."""

from bsfnum.bezier.smooth.fitting import SmoothFitResult, fit_smooth
from bsfnum.bezier.smooth.posterior import SmoothPosterior
from bsfnum.bezier.smooth.projection import project, smooth_space
from bsfnum.bezier.smooth.sites import as_sites, default_space, layout_of

__all__ = [
    "SmoothFitResult",
    "SmoothPosterior",
    "as_sites",
    "default_space",
    "fit_smooth",
    "layout_of",
    "project",
    "smooth_space",
]
