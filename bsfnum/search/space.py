"""Spaces of architectures to search."""

import abc
import random
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from torch import nn

from bsfnum._support.checks import as_count

Config = dict[str, Any]
_ACTIVATIONS = {"relu": nn.ReLU, "gelu": nn.GELU, "silu": nn.SiLU, "tanh": nn.Tanh}


class SearchSpace(abc.ABC):
    """Draws, changes and builds configurations.

    Use the global generators of Python, NumPy or torch: a search seeds them for each call.

    Examples:
        >>> import random
        >>> from torch import nn
        >>> from bsfnum.search.space import SearchSpace
        >>> class Rates(SearchSpace):
        ...     def sample(self): return {"p": random.choice([0.1, 0.5])}
        ...     def mutate(self, config): return {"p": config["p"] / 2}
        ...     def build(self, config): return nn.Sequential(nn.Dropout(**config), nn.Linear(4, 2))
        >>> Rates().build(Rates().mutate({"p": 0.5}))[0].p
        0.25
    """

    @abc.abstractmethod
    def sample(self) -> Config:
        """Draw a configuration: a dict of whatever `build` needs."""

    @abc.abstractmethod
    def mutate(self, config: Config) -> Config:
        """Give a configuration close to `config`."""

    @abc.abstractmethod
    def build(self, config: Config) -> nn.Module:
        """Make the untrained network that `config` describes."""


@dataclass(frozen=True, kw_only=True)
class _LayeredSpace(SearchSpace):
    """Layer widths, one activation and one dropout rate. A mutation changes one of them."""

    depths: Sequence[int] = (1, 2, 3)
    widths: Sequence[int]
    activations: Sequence[str] = tuple(_ACTIVATIONS)
    dropouts: Sequence[float] = (0.0, 0.1, 0.25)

    def __post_init__(self) -> None:
        for name in "depths", "widths", "activations", "dropouts":
            values = getattr(self, name)
            if isinstance(values, str) or not hasattr(values, "__len__") or not len(values):
                raise ValueError(f"{name} must list at least one choice, not {values!r}")
            if name in ("depths", "widths"):
                values = [as_count(value, name) for value in values]
            object.__setattr__(
                self, name, tuple(map(float, values) if name == "dropouts" else values)
            )
        if not set(self.activations) <= _ACTIVATIONS.keys():
            raise ValueError(
                f"activations must be among {(*_ACTIVATIONS,)}, not {self.activations}"
            )
        if not all(0 <= rate < 1 for rate in self.dropouts):
            raise ValueError(f"dropouts must be at least 0 and below 1, not {self.dropouts}")

    def sample(self) -> Config:
        return {
            "widths": random.choices(self.widths, k=random.choice(self.depths)),
            "activation": random.choice(self.activations),
            "dropout": random.choice(self.dropouts),
        }

    def mutate(self, config: Config) -> Config:
        widths = list(config["widths"])
        at = random.randrange(len(widths))
        kinds: list[list[Config]] = [
            [{"widths": (widths + random.choices(self.widths, k=d))[:d]} for d in self.depths],
            [{"widths": [*widths[:at], width, *widths[at + 1 :]]} for width in self.widths],
            [{"activation": activation} for activation in self.activations],
            [{"dropout": rate} for rate in self.dropouts],
        ]
        changes = [[change for change in kind if config | change != config] for kind in kinds]
        changes = [kind for kind in changes if kind]
        return config | (random.choice(random.choice(changes)) if changes else {})


@dataclass(frozen=True)
class MLPSpace(_LayeredSpace):
    """Multilayer perceptrons. A mutation changes the depth, a width, the activation or the rate.

    Args:
        in_features: The number of values in a row, which is flattened.
        out_features: The number of outputs or classes.
        depths: The choices for the number of hidden layers.
        widths: The choices for each one's units.
        activations: The choices among "relu", "gelu", "silu" and "tanh".
        dropouts: The choices for the dropout rate, after every hidden layer.

    Examples:
        >>> import torch
        >>> from bsfnum.search.space import MLPSpace
        >>> space = MLPSpace(4, 3, depths=[1, 2], widths=[16, 32])
        >>> space.build(space.sample())(torch.zeros(8, 4)).shape
        torch.Size([8, 3])
    """

    in_features: int
    out_features: int
    _: KW_ONLY
    widths: Sequence[int] = (32, 64, 128, 256)

    def build(self, config: Config) -> nn.Module:
        layers: list[nn.Module] = [nn.Flatten()]
        size = self.in_features
        for width in config["widths"]:
            activation = _ACTIVATIONS[config["activation"]]()
            layers += [nn.Linear(size, width), activation, nn.Dropout(config["dropout"])]
            size = width
        return nn.Sequential(*layers, nn.Linear(size, self.out_features))


@dataclass(frozen=True)
class CNNSpace(_LayeredSpace):
    """Small networks for images of any size: blocks of a 3 x 3 convolution and 2 x 2 pooling.

    Args:
        in_channels: Of the (rows, channels, height, width) images.
        out_features: The number of outputs or classes.
        depths: The choices for the number of blocks.
        widths: The choices for each one's channels.
        activations: The choices among "relu", "gelu", "silu" and "tanh".
        dropouts: The choices for the dropout rate, before the last layer.

    Examples:
        >>> import torch
        >>> from bsfnum.search.space import CNNSpace
        >>> space = CNNSpace(1, 10)
        >>> space.build(space.sample())(torch.zeros(2, 1, 28, 28)).shape
        torch.Size([2, 10])
    """

    in_channels: int
    out_features: int
    _: KW_ONLY
    widths: Sequence[int] = (8, 16, 32, 64)

    def build(self, config: Config) -> nn.Module:
        layers: list[nn.Module] = []
        size = self.in_channels
        for width in config["widths"]:
            activation = _ACTIVATIONS[config["activation"]]()
            layers += [
                nn.Conv2d(size, width, 3, padding=1),
                activation,
                nn.MaxPool2d(2, ceil_mode=True),
            ]
            size = width
        head = nn.AdaptiveAvgPool2d(4), nn.Flatten(), nn.Dropout(config["dropout"])
        return nn.Sequential(*layers, *head, nn.Linear(16 * size, self.out_features))
