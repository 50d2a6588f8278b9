"""The posterior to seek an optimum with.

A search draws conclusions from few sites, gathered where the response is best. Priors that are free
to switch factors off fit such data well, and then never look at those factors again. So cautious
priors join the average, and the freer ones take over only where the evidence is clear.
"""

from dataclasses import replace

from bsfnum.gp.average import ModelAverage
from bsfnum.gp.hyperparameters import Hyperprior, Search, descend
from bsfnum.gp.kernels import Polynomial, Sum
from bsfnum.gp.layout import Kind
from bsfnum.gp.posterior import Posterior
from bsfnum.gp.process import Factored
from bsfnum.gp.selection import TUNING_POINTS
from bsfnum.gp.tuning import weighed

# Lengths near the design's size and near each other, and little noise: a peak is taken as real.
_CAUTIOUS = Hyperprior(length=1.0, length_sd=0.3, stretch_sd=0.5, sheared=False, noise_sd=2.0)
_CREDIT = 6.0  # of log evidence
_TREND = 0.3  # of the variance. A quadratic trend leads to the faces, where optima often lie


def cautious_posterior(fit: ModelAverage) -> Posterior:
    layout, data = fit.layout, fit.data
    if layout.edges is not None or not fit.spread or len(data.values) > TUNING_POINTS:
        return Posterior.of(fit)
    trials = [descend(Search(layout.frame(data.sites), data, True, _CAUTIOUS).start())]
    if layout.columns(Kind.SHARES).any():
        trials.append(descend(trials[0].varied(frame=layout.frame(data.sites, rooted=True))))
    found = [process.hyperparameters for process in fit.processes]
    for trial in trials:
        found.append(
            plain := replace(trial.hyperparameters, loss=trial.hyperparameters.loss - _CREDIT)
        )
        prior = Sum(plain.prior, Polynomial(2, trial.search.frame), _TREND)
        loss = Factored(prior.between(data.sites, data.sites), plain.noise, data).loss
        found.append(replace(plain, prior=prior, loss=plain.loss + loss - trial.fit.loss))
    return Posterior(*weighed(sorted(found, key=lambda each: each.loss), data, 4), fit.warp)
