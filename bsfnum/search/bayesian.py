"""Neural ensemble search by Bayesian sampling (Shu et al. 2022), over a trained pool.

The paper trains one supernet, and fits a posterior over its architectures. Here the candidates are
trained apart, and the posterior is over them: p(i) is proportional to exp(-gap(i) / temperature),
where a gap is the excess of a score over the best, in units of the median excess.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import scipy.optimize
import torch
from torch import Tensor

from bsfnum._support.checks import as_count, as_positive
from bsfnum._support.tensors import local_generator
from bsfnum.core.ensemble import Ensemble
from bsfnum.core.loading import Loader
from bsfnum.search.searcher import CHOICE, Searcher
from bsfnum.search.selection import Judge

_AXES = 4  # of the space in which particles move


def svgd_step(
    particles: Tensor, score: Callable[[Tensor], Tensor], lr: float, diversity: float = 0.0
) -> Tensor:
    """Move (n, axes) particles by one step of Stein variational gradient descent.

    `score` is the gradient of the log density. The kernel is Gaussian, with the median bandwidth of
    Liu and Wang (2016). The objective KL(q || p) + n * diversity * E[k(x, x')] multiplies the
    repulsion by 1 + diversity: 0 is plain SVGD, and -1 is ascent to the modes.
    """
    gaps = particles[:, None] - particles
    squares, count = gaps.square().sum(dim=2), len(particles)
    apart = squares[squares > 0]
    bandwidth = apart.median() / math.log(count + 1) if len(apart) else 1.0
    kernel = (-squares / bandwidth).exp()
    repulsion = 2 / bandwidth * (kernel[..., None] * gaps).sum(dim=1)
    return particles + lr * (kernel @ score(particles) + (1 + diversity) * repulsion) / count


@dataclass(eq=False, repr=False, kw_only=True)
class NESBayesianSampler(Searcher):
    """Trains random architectures, and samples distinct members from a posterior over them.

    `space`, `train_fn`, `pool_size`, `ensemble_size`, `device`, `criterion`, `seed`, `checkpoint`,
    `n_jobs` and `threads` are as for [`RandomSearcher`][bsfnum.search.nes.RandomSearcher], and so
    are `history`, `selected` and `save`.

    Args:
        temperature: Lower values favour the best single models more.
        diversity_weight: The paper's delta, at least -1: higher values push particles apart.
        svgd_steps: The number of SVGD steps.
        svgd_lr: Their size.

    Examples:
        >>> import torch
        >>> from bsfnum.search.bayesian import NESBayesianSampler
        >>> from bsfnum.search.space import MLPSpace
        >>> def train(model): ...  # your training loop
        >>> searcher = NESBayesianSampler(MLPSpace(4, 2), train, pool_size=6, ensemble_size=2)
        >>> ensemble = searcher.sample_svgd([(torch.rand(8, 4), torch.arange(8) % 2)])
        >>> ensemble.num_members, len(searcher.history)
        (2, 6)
    """

    temperature: float = 0.25
    diversity_weight: float = 0.5
    svgd_steps: int = 200
    svgd_lr: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        if not -1 <= self.diversity_weight < math.inf:
            raise ValueError(
                f"diversity_weight must be finite and at least -1, not {self.diversity_weight}"
            )
        self.temperature = as_positive(self.temperature, "temperature")
        self.diversity_weight = float(self.diversity_weight)
        self.svgd_steps = as_count(self.svgd_steps, "svgd_steps")
        self.svgd_lr = as_positive(self.svgd_lr, "svgd_lr")

    def _draw(self, val_loader: Loader) -> tuple[Judge, list[int], Tensor, Tensor]:
        """Train the pool. Give its usable indices, their log posterior, and a sample of them."""
        names = "temperature", "diversity_weight", "svgd_steps", "svgd_lr"
        judges = self._start([val_loader], **{name: getattr(self, name) for name in names})
        usable = self._train_pool(judges)
        scores = torch.tensor([self.history[index].score for index in usable], dtype=torch.float64)
        gaps = scores - scores.min()
        unit = gaps[gaps > 0].median() if gaps.any() else 1.0
        logs = (-gaps / unit / self.temperature).log_softmax(dim=0)
        generator = local_generator(self._seed_for(CHOICE, 0))
        arrivals = torch.empty_like(logs).exponential_(generator=generator).log() - logs
        return judges[0], usable, logs, arrivals.argsort()[: self.ensemble_size]

    def sample_mc(self, val_loader: Loader) -> Ensemble:
        """Train the pool, and draw without replacement from the posterior given `val_loader`."""
        _, usable, _, drawn = self._draw(val_loader)
        return self._finish([usable[position] for position in drawn.tolist()])

    def sample_svgd(self, val_loader: Loader) -> Ensemble:
        """Train the pool, and draw the members by SVGD, which keeps apart models that err alike.

        Each candidate is placed by the principal components of its predictions on `val_loader`, and
        the posterior is relaxed to a mixture of unit Gaussians there. Particles start at a Monte
        Carlo draw, and in the end each takes a different candidate, the likeliest jointly.
        """
        judge, usable, logs, drawn = self._draw(val_loader)
        places = _embed(torch.stack([_behaviour(judge, index) for index in usable]), logs.exp())

        def affinities(particles: Tensor) -> Tensor:
            return logs - (particles[:, None] - places).square().sum(dim=2) / 2

        def score(particles: Tensor) -> Tensor:
            return affinities(particles).softmax(dim=1) @ places - particles

        particles = places[drawn]
        for _ in range(self.svgd_steps):
            particles = svgd_step(particles, score, self.svgd_lr, self.diversity_weight)
        if not particles.isfinite().all():
            raise RuntimeError(f"the particles diverged; lower svgd_lr from {self.svgd_lr}")
        _, chosen = scipy.optimize.linear_sum_assignment(affinities(particles), maximize=True)
        return self._finish([usable[position] for position in chosen])


def _behaviour(judge: Judge, index: int) -> Tensor:
    if not judge.built_in:
        return torch.cat([each.flatten() for each in judge.outputs(judge.models[index])])
    return judge.evidence[index].exp() if judge.classifying else judge.evidence[index]


def _embed(behaviours: Tensor, weights: Tensor) -> Tensor:
    """Project on the posterior's main axes, in units of the typical gap between neighbours."""
    centred = behaviours - weights @ behaviours
    axes = torch.linalg.svd(weights.sqrt()[:, None] * centred, full_matrices=False).Vh[:_AXES]
    places = centred @ axes.T
    gaps = (places[:, None] - places).norm(dim=2)
    nearest = gaps.masked_fill(gaps == 0, math.inf).amin(dim=1).median()
    scaled: Tensor = places / nearest  # all zero if every model behaves the same
    return scaled
