"""A tiny search problem. Workers and child processes import it."""

import os
import random
import signal
from pathlib import Path

import numpy as np
import torch
from torch import nn

from bsfnum.search.bayesian import NESBayesianSampler
from bsfnum.search.nes import EvolutionarySearcher, RandomSearcher
from bsfnum.search.space import SearchSpace
from tests.networks import rows

X = rows(90)
LABELS = X[:, :3].argmax(1)
VALIDATION = [(X[60:], LABELS[60:])]
METHODS = {
    "random": (RandomSearcher, "search"),
    "evolution": (EvolutionarySearcher, "search"),
    "mc": (NESBayesianSampler, "sample_mc"),
    "svgd": (NESBayesianSampler, "sample_svgd"),
}


class Space(SearchSpace):
    """It draws from all three global generators, and mutates in place."""

    def sample(self):
        width = np.random.randint(2, 20, 1)[0]  # noqa: NPY002
        return {"width": width, "slope": random.random(), "p": torch.rand(1).item() / 4}

    def mutate(self, config):
        config["width"] += random.randint(1, 3)
        return config

    def build(self, config):
        middle = nn.LeakyReLU(config["slope"]), nn.Dropout(config["p"])
        return nn.Sequential(nn.Linear(4, config["width"]), *middle, nn.Linear(config["width"], 3))


def train(model):
    optimiser = torch.optim.SGD(model.parameters(), 0.5)
    for batch in torch.randint(60, (8, 16)):
        optimiser.zero_grad()
        logits = model(X[batch].to(model[0].weight))
        nn.functional.cross_entropy(logits, LABELS[batch].to(logits.device)).backward()
        optimiser.step()


def run(name, train_fn=train, space=None, validation=VALIDATION, **options):
    kind, method = METHODS[name]
    options = {"pool_size": 9, "ensemble_size": 3, "seed": 0} | options
    searcher = kind(space or Space(), train_fn=train_fn, **options)
    return searcher, getattr(searcher, method)(validation)


def run_until_killed(name, folder):
    def train_or_die(model):
        if len(list(Path(folder).glob("candidate-*"))) == 5:
            os.kill(os.getpid(), signal.SIGKILL)
        train(model)

    run(name, train_or_die, checkpoint=folder)
