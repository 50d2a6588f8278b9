"""Small networks for tests. Each takes (rows, 4) inputs."""

import torch
from torch import nn
from torch.nn import functional as F


def mlp(seed=0, *, p=0.5, outputs=3, linear=nn.Linear):
    torch.manual_seed(seed)
    return nn.Sequential(linear(4, 16), nn.Tanh(), nn.Dropout(p), linear(16, outputs))


def rows(count, seed=0):
    return torch.randn(count, 4, generator=torch.Generator().manual_seed(seed))


class Lookup(nn.Module):
    """Returns the stored outputs of the row numbers in its input's first column."""

    def __init__(self, outputs):
        super().__init__()
        self.outputs = torch.as_tensor(outputs)

    def forward(self, x):
        return self.outputs[x[:, 0].long()]


class Around(nn.Module):
    """Runs `step(module, hidden)` on a (rows, 3, 8) hidden sequence."""

    def __init__(self, module, step=lambda module, hidden: module(hidden)):
        super().__init__()
        self.first, self.module, self.step, self.last = (
            nn.Linear(4, 24),
            module,
            step,
            nn.Linear(24, 2),
        )

    def forward(self, x):
        return self.last(self.step(self.module, self.first(x).unflatten(1, (3, 8))).reshape(-1, 24))


class Functional(nn.Module):
    def forward(self, x):
        return F.dropout(x, 0.5, self.training)


class FusedAttention(nn.Module):
    def forward(self, x):
        return F.scaled_dot_product_attention(x, x, x, dropout_p=0.5 if self.training else 0.0)
