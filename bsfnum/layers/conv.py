"""The Bayesian counterparts of `torch.nn.Conv1d` and `torch.nn.Conv2d`."""

from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from bsfnum.layers.base import DEFAULT_INIT_SIGMA, BaseBayesianLayer

Size = int | tuple[int, ...]


class _BayesianConv(BaseBayesianLayer):
    _plain: ClassVar[Any]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size | str = 0,
        dilation: Size = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
        *,
        prior_sigma: float = 1.0,
        init_sigma: float = DEFAULT_INIT_SIGMA,
    ) -> None:
        if isinstance(bias, float):
            raise TypeError(f"bias must be True or False, not {bias}; name prior_sigma=")
        sizes = in_channels, out_channels, kernel_size, stride, padding, dilation, groups
        plain = self._plain(*sizes, bias, padding_mode, device, dtype)
        super().__init__(plain, prior_sigma, init_sigma)
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.kernel_size, self.stride, self.dilation = (
            plain.kernel_size,
            plain.stride,
            plain.dilation,
        )
        self.padding, self.padding_mode = plain.padding, padding_mode
        self._reversed_padding_repeated_twice = plain._reversed_padding_repeated_twice

    def _map(self, input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        # Torch's own method reads only the attributes above, and knows every padding mode.
        output: Tensor = self._plain._conv_forward(self, input, weight, bias)
        return output

    def extra_repr(self) -> str:
        return (
            f"{self.in_channels}, {self.out_channels}, kernel_size={self.kernel_size}, "
            f"stride={self.stride}, padding={self.padding}, prior_sigma={self.prior_sigma}"
        )


class BayesianConv1d(_BayesianConv):
    """`torch.nn.Conv1d` with Gaussian weights. It samples in train mode, and else uses the means.

    It maps (rows, `in_channels`, length) to `out_channels` channels. `kernel_size`,
    `stride`, `padding`, `dilation`, `groups`, `bias`, `padding_mode`, `device` and `dtype` are
    torch's.

    Args:
        prior_sigma: The standard deviation of the zero-mean prior on each weight.
        init_sigma: The standard deviation with which each weight starts.

    Examples:
        >>> import torch
        >>> from bsfnum.layers import BayesianConv1d
        >>> BayesianConv1d(3, 6, kernel_size=3)(torch.ones(2, 3, 10)).shape
        torch.Size([2, 6, 8])
    """

    _plain = nn.Conv1d


class BayesianConv2d(_BayesianConv):
    """`torch.nn.Conv2d` with Gaussian weights. It samples in train mode, and else uses the means.

    It maps (rows, `in_channels`, height, width) to `out_channels` channels. `kernel_size`,
    `stride`, `padding`, `dilation`, `groups`, `bias`, `padding_mode`, `device` and `dtype` are
    torch's.

    Args:
        prior_sigma: The standard deviation of the zero-mean prior on each weight.
        init_sigma: The standard deviation with which each weight starts.

    Examples:
        >>> import torch
        >>> from bsfnum.layers import BayesianConv2d
        >>> BayesianConv2d(3, 6, kernel_size=3)(torch.ones(2, 3, 10, 10)).shape
        torch.Size([2, 6, 8, 8])
    """

    _plain = nn.Conv2d
