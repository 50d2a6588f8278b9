"""Every tuned number that changes a prediction or a pick, with its source or its reason.

`python scripts/comparisons ablation` takes each choice away in turn, and measures what is lost.
Numbers that only bound time, memory or rounding stay beside the code that they bound.
"""

import math
from dataclasses import dataclass

NEVER = -math.inf  # the log weight of what is not even tried


@dataclass(frozen=True)
class LengthPrior:
    """Log-normal priors on a stationary kernel's lengths, in the units of a `Frame`.

    Attributes:
        median, sd: Of the length that all factors share.
        ard_sd: Of each factor's own departure from that length.
        shear_sd: Of the metric's entries off its diagonal, or zero to have none.
    """

    median: float
    sd: float
    ard_sd: float
    shear_sd: float


@dataclass(frozen=True)
class NoisePrior:
    """A beta prior on the share of a measurement's variance that is noise."""

    a: float
    b: float


@dataclass(frozen=True)
class PriorWeights:
    """The log prior odds of each alternative, against a Matérn-5/2 kernel on the raw values."""

    gaussian: float = 0.0
    rational_quadratic: float = 0.0
    matern32: float = 0.0
    sqrt_inputs: float = 0.0
    full_metric: float = 0.0
    polynomial: float = 1.0
    optimization: float = 4.0
    optimization_trend: float = 4.0
    logarithm: float = -3.0
    uneven_noise: float = -3.0
    failure_pattern: float = -2.0


@dataclass(frozen=True)
class Defaults:
    weights: PriorWeights = PriorWeights()
    lengths: LengthPrior = LengthPrior(median=1.5, sd=2.0, ard_sd=1.2, shear_sd=0.35)
    noise: NoisePrior = NoisePrior(0.5, 0.5)
    optimization_lengths: LengthPrior = LengthPrior(median=1.0, sd=0.3, ard_sd=0.5, shear_sd=0.0)
    optimization_noise: NoisePrior = NoisePrior(0.3, 10.0)
    trend_share: float = 0.3
    temperature: float = 2.0
    misfit_per_row: float = 0.5
    decisive_noise_gain: float = 0.2
    variance_inflation: float = 2.0
    new_option_inflation: float = 4.0
    new_option_floor: float = 2.0
    sqrt_offset: float = 0.02
    narrow_part: float = 3.0
    noise_slope_sd: float = 3.0
    noise_detail_sd: float = 0.7
    most_worsening: float = 1.5
    exponential_room: float = 0.1

    suspect_deviations: float = 3.0
    surprise_deviations: float = 4.5
    gross_miss: float = 1000.0
    neighbours: int = 8
    neighbour_share: float = 0.1

    latent_variances: tuple[float, ...] = (4.0, 1000.0)
    latent_mean_variance: float = 4.0
    probit_lengthening: float = 3.0

    planning_noise: float = 1e-4
    most_planning_noise: float = 1e-2
    calm_weight: float = 0.2

    sd_scale: float = 0.8
    signal_power: float = 1.0
    boundary_gap: float = 0.6
    least_gap: float = 0.02
    reference_margin: float = 0.1
    least_trade: float = 0.01
    most_risk: float = 0.3
    least_risk: float = 0.003
    risk_cut: float = 0.25
    recent_runs: int = 12
    caution: float = 0.5
    little_gain: float = 3e-4


DEFAULTS = Defaults()
