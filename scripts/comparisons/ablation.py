"""Take each tuned choice away in turn, and measure what is lost.

Each figure is the loss without the choice over the loss with it, as a geometric mean over problems.
Both sides have the same seeds, and the standard error comes from resampling those. A figure in bold
is over two standard errors from one. With several problems, the worst is given too.
--data names a folder with the measured tables, and --baybe the JSON file that gives their goals.
"""

import argparse
import math
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
from ablation_suites import answers, awkward_data, failures, learning, open_designs, passes, tables
from ablation_suites import yields as yield_tables
from joblib import Parallel, delayed

from bsfnum import SurpriseWarning
from bsfnum.gp.defaults import DEFAULTS, NEVER, TEXTBOOK, NoisePrior

RESAMPLINGS = 400


def without(**changes):
    return replace(DEFAULTS, **changes)


def weighing(**changes):
    return without(weights=replace(DEFAULTS.weights, **changes))


EVERY_SUITE = [tables, open_designs, learning, answers, awkward_data, yield_tables]
# What is taken away, the defaults that are left, and the suites on which that could show.
ABLATIONS = [
    ("Everything: the textbook preset", TEXTBOOK, EVERY_SUITE),
    ("The search's own kernels", weighing(optimization=NEVER), [tables, open_designs]),
    ("Their quadratic trend", weighing(optimization_trend=NEVER), [tables, open_designs]),
    ("Weighting gains by the signal", without(signal_power=0), [open_designs]),
    ("Caution in `best`", without(caution=0), [answers]),
    ("Both smooth kernels", weighing(gaussian=NEVER, rational_quadratic=NEVER), [learning]),
    ("The rational quadratic kernel", weighing(rational_quadratic=NEVER), [learning]),
    ("The Matérn-3/2 kernel", weighing(matern32=NEVER), [learning]),
    ("The exponential kernel", weighing(exponential=NEVER), [yield_tables]),
    ("Polynomial kernels", weighing(polynomial=NEVER), [awkward_data]),
    ("Square roots of parts", weighing(sqrt_inputs=NEVER), [learning]),
    ("The full metric", weighing(full_metric=NEVER), [learning]),
    ("Own scales for narrow parts", without(narrow_part=1e9), [awkward_data]),
    ("Variance inflation", without(variance_inflation=0), [answers]),
    ("Inflation at untried options", without(new_option_inflation=0), [awkward_data]),
    ("The floor at untried options", without(new_option_floor=0), [awkward_data]),
    ("The prior on the noise", without(noise=NoisePrior(0, 0)), [answers]),
    ("Uneven noise", weighing(uneven_noise=NEVER), [awkward_data]),
    ("Its bends and options", without(noise_detail_sd=0), [awkward_data]),
    ("Its leave to raise the error", without(most_worsening=1), [awkward_data]),
    ("The limit on that", without(most_worsening=1e9, decisive_noise_gain=0), [learning]),
    ("Logarithms", weighing(logarithm=NEVER), [awkward_data]),
    ("The margin that they need", without(misfit_per_row=0), [yield_tables]),
    ("The ceiling on their growth", without(exponential_room=1e3), [answers]),
    ("Setting surprises aside", without(suspect_deviations=math.inf), [awkward_data]),
    ("Needing a miss to be gross", without(gross_miss=0), [learning]),
    ("Excusing by a neighbour", without(neighbour_share=1e9), [awkward_data]),
    ("Learning where misses were large", without(calm_weight=1e6), [learning]),
    ("Cutting the risk after failures", without(risk_cut=1), [failures]),
    ("The classifier's longer lengths", without(probit_lengthening=1), [passes]),
    ("Its gradual edges", without(latent_variances=(1000.0,)), [passes]),
    ("Its sharp edges", without(latent_variances=(4.0,)), [passes]),
    ("The margin for a pattern", weighing(failure_pattern=0), [passes]),
]


def measure(suite, defaults, options):
    with warnings.catch_warnings(action="ignore", category=SurpriseWarning):
        return suite(defaults, options)


def log_ratios(ours, theirs, name, random):
    """Give the log ratio of one problem's mean losses, and then that of each resampling."""
    ours, theirs = np.add([ours, theirs], 1e-12)
    picks = random.integers(len(ours), size=(1 + RESAMPLINGS, len(ours)))
    picks[0] = np.arange(len(ours))
    if name == "learning":  # its errors differ by decades from seed to seed
        return np.log(ours / theirs)[picks].mean(axis=1)
    return np.log(ours[picks].mean(axis=1) / theirs[picks].mean(axis=1))


def figures(losses, baseline):
    """Give the text of each measure that moved by 2%, or by half on some problem."""
    random = np.random.default_rng(0)
    for name in dict.fromkeys(name for name, _ in losses):
        keys = [key for key in losses if key[0] == name]
        each = np.array([log_ratios(losses[k], baseline[k], name, random) for k in keys])
        logs = each.mean(axis=0)
        ratio, error = np.exp(logs[0]), logs[1:].std()
        text = f"{name} {ratio:.3g} ± {ratio * error:.2g}"
        text = f"**{text}**" if abs(logs[0]) > 2 * error else text
        worst = np.exp(each[:, 0].max())
        if len(keys) > 1 and (abs(logs[0]) >= 0.02 or worst >= 1.5):
            yield f"{text} (worst {worst:.3g})"
        elif abs(logs[0]) >= 0.02:
            yield text


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--baybe", type=Path, required=True)
    parser.add_argument("--only", default="", help="run the rows whose name contains this")
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    rows = [row for row in ABLATIONS if options.only in row[0]]
    jobs = [(suite, defaults) for _, defaults, suites in rows for suite in suites]
    jobs += [(suite, DEFAULTS) for suite in dict.fromkeys(suite for suite, _ in jobs)]
    found = Parallel(options.jobs)(delayed(measure)(*job, options) for job in jobs)
    losses = dict(zip(jobs, found, strict=True))
    print("| Taken away | Loss without it ÷ loss with it |\n|---|---|")
    for name, defaults, suites in rows:
        texts = [t for s in suites for t in figures(losses[s, defaults], losses[s, DEFAULTS])]
        print(f"| {name} | {'; '.join(texts) or 'no change'} |")
