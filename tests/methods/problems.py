"""Small problems and networks for the posterior methods."""

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


def loader(x, y, batch_size=32, shuffle=True):
    return DataLoader(TensorDataset(x, y), batch_size=batch_size, shuffle=shuffle)


def curve(count=96, seed=0):
    """A sine in units far from one, with noise of deviation 5."""
    generator = torch.Generator().manual_seed(seed)
    x = 2 * torch.rand(count, 1, generator=generator) - 1
    return x, 1000 + 50 * torch.sin(2 * x[:, 0]) + 5 * torch.randn(count, generator=generator)


def bands(count=96, seed=0):
    x = curve(count, seed)[0]
    return x, torch.bucketize(x[:, 0], torch.tensor([-0.3, 0.3]))


def network(outputs=1, seed=0, width=24):
    torch.manual_seed(seed)
    return nn.Sequential(
        nn.Linear(1, width), nn.ReLU(), nn.Dropout(0.05), nn.Linear(width, outputs)
    )


def fixed_problem(outputs):
    """A tanh network and data that depend on no random generator."""
    model = nn.Sequential(nn.Linear(2, 4), nn.Tanh(), nn.Linear(4, outputs)).double()
    count = sum(parameter.numel() for parameter in model.parameters())
    weights = torch.sin(1.7 * torch.arange(count, dtype=torch.float64) ** 1.3)
    nn.utils.vector_to_parameters(weights, model.parameters())
    x = torch.cos(torch.arange(48, dtype=torch.float64) ** 1.5).view(24, 2)
    return model, x, x.prod(dim=1, keepdim=True) if outputs == 1 else torch.arange(24) % outputs
