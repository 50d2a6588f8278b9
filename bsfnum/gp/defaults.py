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
    """The log prior odds of each alternative, against Matérn-5/2 on the values as they are."""

    gaussian: float = 0.0
    rational_quadratic: float = 0.0
    matern32: float = 0.0
    exponential: float = 0.0
    polynomial: float = 0.0
    sqrt_inputs: float = 0.0
    full_metric: float = 0.0
    # Otherwise a handful of rows could choose one by chance.
    logarithm: float = -3.0
    # A score test must promise this much, which also spares most fits a descent.
    uneven_noise: float = -3.0
    # Otherwise a few stray failures would pass for a pattern.
    failure_pattern: float = -2.0
    # These two count only in a search, whose runs gather where the response is best.
    optimization: float = 4.0
    optimization_trend: float = 4.0


@dataclass(frozen=True)
class Defaults:
    """Unless a comment gives a source, a number was picked by trial on the ablation's problems."""

    weights: PriorWeights = PriorWeights()

    # Kernels. A factor that does not matter needs a log scale of several units to be switched off.
    lengths: LengthPrior = LengthPrior(median=1.5, sd=2.0, ard_sd=1.2, shear_sd=0.35)
    # Lengths near the design's size and near each other, so that no factor is switched off.
    optimization_lengths: LengthPrior = LengthPrior(median=1.0, sd=0.3, ard_sd=0.5, shear_sd=0.0)
    # Of the variance, for a quadratic trend. That leads to the faces, where optima often lie.
    trend_share: float = 0.3
    # Keeps the slope of a part's square root finite at zero, or no smooth response would suit it.
    sqrt_offset: float = 0.02
    # A part that varies less than the widest by this factor gets a scale of its own.
    narrow_part: float = 3.0

    # Honesty. Fitted numbers flatter the residuals, so variances grow by 1 + fitted / rows to this
    # power. One would be the correction for a regression's coefficients.
    variance_inflation: float = 3.5
    # At an option that no run has tried, the variance grows by this, over the number tried.
    new_option_inflation: float = 4.0
    # It also has this floor, over the square of that number, in case those were alike by chance.
    new_option_floor: float = 2.0

    # Noise. The first number keeps a fit from claiming none, and the second from finding only that.
    noise: NoisePrior = NoisePrior(0.5, 1.5)
    # Deviations of the log variance. A slope may change the noise a hundredfold across the data.
    noise_slope_sd: float = 3.0
    # A bend or an option counts for less, as fewer rows bear on each.
    noise_detail_sd: float = 0.7
    # Uneven noise that gains this much log evidence a row may raise the left-out error by the next
    # factor, as the noisiest rows dominate it. A peak that passes for noise raises it by more.
    decisive_noise_gain: float = 0.2
    most_worsening: float = 1.5

    # Logarithms. Skewed yields gain up to this log evidence a row by one, and then predict worse.
    misfit_per_row: float = 0.5
    # A fit whose errors are this share of the spread may grow exponentially for one spread above
    # the data, and a better one much further.
    exponential_room: float = 0.1

    # Surprises. Chance reaches the first number of deviations once in 370 results, and the second
    # once in 150,000. `Comparison.are_gross` explains the third.
    suspect_deviations: float = 3.0
    surprise_deviations: float = 4.5
    gross_miss: float = 1000.0
    # Enough to surround a point in a few dimensions.
    neighbours: int = 8
    # The share of a miss by which another result must stray to count beside it.
    neighbour_share: float = 0.1
    # The share of a repeated miss that a fit may take for noise. With more, it blurs other runs.
    repeat_shortfall: float = 0.02

    # Passes and fails. The latent variances suit a gradual change, and a sharp edge.
    latent_variances: tuple[float, ...] = (4.0, 1000.0)
    latent_mean_variance: float = 4.0
    # A regression needs short lengths to follow a step, which the probit makes for nothing.
    probit_lengthening: float = 3.0
    # The share of the best chance of success that an ask may give up. Each failure among the recent
    # runs multiplies it by `risk_cut`.
    most_risk: float = 0.3
    least_risk: float = 0.003
    risk_cut: float = 0.25
    recent_runs: int = 12

    # Learning. The noise ratio to plan with before any is known.
    planning_noise: float = 1e-4
    # The weight of a place that was predicted as well as expected. The mean miss adds one to it.
    calm_weight: float = 0.2

    # Searching. Gains are multiplied by the share of a result that is not noise, to this power.
    signal_power: float = 1.0
    # Deviations, by which a recipe's prediction is marked down when `best` ranks it.
    caution: float = 1.0

    # What the manual promises. These are a matter of policy, and are not tuned to any loss.
    # Of the design's size, between pending runs: a sure model would ask for one point twice.
    least_gap: float = 0.02
    # Of one objective's range, which a run on the front must gain for all of another's.
    least_trade: float = 0.01
    # Of the front's extent, by which the hypervolume's reference lies beyond its worst values.
    reference_margin: float = 0.1
    # Of the best run's lead over the median setting: a gain that is too small to go on for.
    little_gain: float = 3e-4


DEFAULTS = Defaults()

# One Matérn-5/2 kernel with a length for each factor, even noise, and plain expected improvement
# (Snoek, Larochelle and Adams 2012), with hyperparameters at their posterior mode.
TEXTBOOK = Defaults(
    weights=PriorWeights(
        gaussian=NEVER,
        rational_quadratic=NEVER,
        matern32=NEVER,
        exponential=NEVER,
        polynomial=NEVER,
        sqrt_inputs=NEVER,
        full_metric=NEVER,
        logarithm=NEVER,
        uneven_noise=NEVER,
        failure_pattern=0.0,
        optimization=NEVER,
        optimization_trend=NEVER,
    ),
    noise=NoisePrior(0.0, 0.0),
    variance_inflation=0.0,
    new_option_inflation=0.0,
    new_option_floor=0.0,
    suspect_deviations=math.inf,
    calm_weight=1e6,
    signal_power=0.0,
    caution=0.0,
)
