"""The Bayesian counterpart of `torch.nn.Linear`."""

import torch
from torch import Tensor, nn

from bsfnum.layers.base import DEFAULT_INIT_SIGMA, MEMBER_DRAW, BaseBayesianLayer


def linear_in_place(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`F.linear` for use under vmap, where torch's own would allocate its output twice."""
    output = nn.functional.linear(input, weight)
    return output if bias is None else output.add_(bias)


class BayesianLinear(BaseBayesianLayer):
    """`torch.nn.Linear` with Gaussian weights. It samples in train mode, and else uses the means.

    It maps (..., `in_features`) to (..., `out_features`). `bias`, `device` and `dtype` are torch's.

    Args:
        prior_sigma: The standard deviation of the zero-mean prior on each weight.
        init_sigma: The standard deviation with which each weight starts.

    Examples:
        >>> import torch
        >>> from bsfnum.layers import BayesianLinear
        >>> layer = BayesianLinear(4, 2, prior_sigma=0.5)
        >>> layer(torch.ones(8, 4)).shape, layer.kl_divergence().shape
        (torch.Size([8, 2]), torch.Size([]))
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
        *,
        prior_sigma: float = 1.0,
        init_sigma: float = DEFAULT_INIT_SIGMA,
    ) -> None:
        if isinstance(bias, float):
            raise TypeError(f"bias must be True or False, not {bias}; name prior_sigma=")
        plain = nn.Linear(in_features, out_features, bias, device, dtype)
        super().__init__(plain, prior_sigma, init_sigma)
        self.in_features, self.out_features = in_features, out_features

    def _map(self, input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        return (linear_in_place if MEMBER_DRAW.get() else nn.functional.linear)(input, weight, bias)

    def extra_repr(self) -> str:
        sizes = f"{self.in_features}, {self.out_features}"
        return f"{sizes}, bias={self.b_mu is not None}, prior_sigma={self.prior_sigma}"
