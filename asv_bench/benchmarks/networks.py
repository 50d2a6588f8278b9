import itertools

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from bsfnum import Ensemble
from bsfnum.active_learning import query_pool
from bsfnum.methods import DeepEnsemble
from bsfnum.search.selection import forward_select
from bsfnum.utils import to_bayesian

from .common import Call


class TorchCall(Call):
    def track_extra_memory(self, *parameters):
        # tracemalloc cannot see torch's allocations, but torch's own profiler can.
        with torch.profiler.profile(profile_memory=True) as profile:
            self.call()
        events = profile.profiler.kineto_results.events()
        changes = sorted((e.start_ns(), e.nbytes()) for e in events if e.name() == "[memory]")
        return max(itertools.accumulate(size for _, size in changes))

    track_extra_memory.unit = "bytes"


class Members(TorchCall):
    params = (["dropout", "bayesian"], [8, 1024])
    param_names = ("mode", "batch")

    def prepare(self, mode, batch):
        hidden = [(nn.Linear(width, 256), nn.ReLU(), nn.Dropout(0.2)) for width in (64, 256)]
        model = nn.Sequential(*hidden[0], *hidden[1], nn.Linear(256, 10))
        ensemble = Ensemble.from_stochastic(
            to_bayesian(model) if mode == "bayesian" else model, 30, mode, 0
        )
        x = torch.randn(batch, 64)
        return torch.no_grad()(lambda: ensemble.predict_members(x))


class QueryPool(TorchCall):
    """A million rows. All the predictions of 30 members for 10 classes would take 1.2 GB."""

    params = (["variance", "bald"],)
    param_names = ("strategy",)
    repeat = 1

    def prepare(self, strategy):
        torch.manual_seed(0)
        model = nn.Sequential(nn.Linear(8, 32), nn.ReLU(), nn.Dropout(0.2), nn.Linear(32, 10))
        ensemble, pool = Ensemble.from_stochastic(model, 30, seed=0), torch.randn(1_000_000, 8)
        return lambda: query_pool(ensemble, pool, 64, strategy)


class TrainDeepEnsemble(TorchCall):
    params = ([True, False],)
    param_names = ("together",)

    def prepare(self, together):
        batches = [(torch.randn(32, 8), torch.randn(32, 1)) for _ in range(30)]
        model = nn.Sequential(nn.Linear(8, 50), nn.ReLU(), nn.Linear(50, 1))
        return lambda: DeepEnsemble(model, seed=0, vectorize=together).fit(batches, epochs=5)


class ForwardSelect(TorchCall):
    def prepare(self):
        pool = [nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 10)) for _ in range(50)]
        loader = DataLoader(TensorDataset(torch.randn(2000, 64), torch.randint(10, (2000,))), 128)
        return lambda: forward_select(pool, loader, 5)
