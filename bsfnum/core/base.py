"""The interface of Bayesian ensemble methods, with safe saving and loading."""

import abc
import copy
from collections.abc import Mapping
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader

from bsfnum._files.checkpoints import (
    architecture,
    attributes,
    encode,
    read_checkpoint,
    set_attributes,
)
from bsfnum._files.storage import PathLike, reading, require_version, write_bytes
from bsfnum._support.checks import require_type

FORMAT_VERSION = 2  # version 1 is the same, but its built-in methods store less
_COPY = "__copy_of_model__"  # marks a module in a state, which is stored as its weights
_PLAIN = (type(None), bool, int, float, complex, str, bytes, torch.dtype, torch.device, torch.Size)


def _outline(tensor: object) -> object:
    return isinstance(tensor, Tensor) and (tensor.shape, tensor.dtype, tensor.device)


class BaseBayesianEnsemble(abc.ABC):
    """A way to turn one architecture into an ensemble. Every posterior method is one.

    A subclass writes `fit`, `predict` and `sample_models`; and for `save` and `load`,
    `_get_ensemble_state` and `_set_ensemble_state`.

    Args:
        model: The base network, which is kept as the attribute `model`.
        **kwargs: Ignored, so that a subclass may pass its own on.

    Attributes:
        is_fitted: Whether `fit` has finished.
        ensemble: The members, in whatever form the subclass keeps them.

    Examples:
        >>> import torch
        >>> from bsfnum.methods import LaplaceApproximation
        >>> x, network = torch.linspace(0, 1, 20)[:, None], torch.nn.Linear(1, 1)
        >>> method = LaplaceApproximation(network, "regression")
        >>> history = method.fit(x, 2 * x, epochs=2)
        >>> method.save("method.pt")
        >>> len(LaplaceApproximation(network).load("method.pt").sample_models(3))
        3
    """

    def __init__(self, model: nn.Module, **kwargs: Any) -> None:
        require_type(model, nn.Module, "model")
        self.model = model
        self.is_fitted = False
        self.ensemble: list[Any] = []

    @abc.abstractmethod
    def fit(
        self,
        train_loader: DataLoader[Any],
        val_loader: DataLoader[Any] | None = None,
        **kwargs: Any,
    ) -> dict[str, list[float]]:
        """Train, and set `is_fitted`. The built-in methods also take `fit(X, y)`.

        Args:
            train_loader: Batches that end in their targets.
            val_loader: Batches to validate on.
            **kwargs: The method's own options, such as `epochs`.

        Returns:
            The history: a list of values for each name, such as `train_loss`.
        """

    @abc.abstractmethod
    def predict(self, X: Tensor, n_samples: int = 100) -> tuple[Tensor, Tensor]:
        """Give predictions for the rows of `X`, and their uncertainty, from `n_samples` draws.

        Raises:
            RuntimeError: The method is not fitted.
        """

    @abc.abstractmethod
    def sample_models(self, n_models: int = 10) -> list[nn.Module]:
        """Draw `n_models` models that are ready for inference.

        Raises:
            RuntimeError: The method is not fitted.
        """

    @abc.abstractmethod
    def _get_ensemble_state(self) -> dict[str, Any]:
        """Give tensors, numbers, strings and copies of `model`, in dicts, lists and tuples."""

    @abc.abstractmethod
    def _set_ensemble_state(self, state: dict[str, Any]) -> None:
        """Take back what `_get_ensemble_state` gave. Floating tensors are on the model's device."""

    def save(self, path: PathLike) -> None:
        """Write a checkpoint to `path` atomically, or refuse a state that could not be loaded."""
        checkpoint = {
            "version": FORMAT_VERSION,
            "method": type(self).__name__,
            "architecture": architecture(self.model),
            "model_state_dict": self.model.state_dict(),
            "ensemble_state": self._pack(self._get_ensemble_state(), "the state"),
            "is_fitted": bool(self.is_fitted),
        }
        write_bytes(path, encode(checkpoint))

    def load(self, path: PathLike) -> Self:
        """Read a checkpoint of this method and architecture from `path`, and give self.

        Nothing is unpickled.

        Raises:
            FileNotFoundError: There is no such file.
            RuntimeError: The file is damaged or does not match. Nothing has then changed.
        """
        tensors = (value for value in vars(self).values() if isinstance(value, Tensor))
        understudy = copy.deepcopy(self, {id(t): t.detach() for t in tensors if not t.is_leaf})
        with reading(path, f"a checkpoint of this {type(self).__name__}") as file:
            checkpoint = read_checkpoint(file)
            if checkpoint["version"] != 1:
                require_version(checkpoint, FORMAT_VERSION)
            if checkpoint["method"] != type(self).__name__:
                raise ValueError(f"it was saved by {checkpoint['method']}")
            stored, own = checkpoint["architecture"], architecture(self.model)
            if stored != own:
                part = next((a for a in own if a not in stored), "fewer parts")
                raise ValueError(f"it is for another architecture; this model has {part}")
            understudy._restore(copy.deepcopy(checkpoint))  # a rehearsal, which may fail
        self._restore(checkpoint)
        return self

    def _restore(self, checkpoint: dict[str, Any]) -> None:
        self.model.load_state_dict(checkpoint["model_state_dict"])
        self._set_ensemble_state(self._unpack(checkpoint["ensemble_state"]))
        self.is_fitted = checkpoint["is_fitted"]

    def _weights(self, module: nn.Module) -> dict[str, Any]:
        """Give a `state_dict` in which the model's tensors stand for their equals: saved once."""
        own: dict[object, list[Tensor]] = {}
        for tensor in self.model.state_dict().values():
            own.setdefault(_outline(tensor), []).append(tensor)
        weights = module.state_dict()
        for name, tensor in weights.items():
            if isinstance(tensor, Tensor):
                equals = (each for each in own.get(_outline(tensor), ()) if each.equal(tensor))
                weights[name] = next(equals, tensor)
        return weights

    def _pack(self, value: Any, where: str) -> object:
        if isinstance(value, Tensor) or type(value) in _PLAIN:
            return value
        if isinstance(value, nn.Module) and architecture(value) == architecture(self.model):
            return {_COPY: self._weights(value), "attributes": attributes(value)}
        if isinstance(value, Mapping):
            return {key: self._pack(each, f"{where}[{key!r}]") for key, each in value.items()}
        if type(value) in (list, tuple):
            return type(value)(self._pack(each, f"{where}[{k}]") for k, each in enumerate(value))
        raise TypeError(
            f"{where} is a {type(value).__name__}, which could not be loaded safely; use tensors, "
            "Python numbers, strings and copies of the base model, in dicts, lists and tuples"
        )

    def _unpack(self, value: Any) -> Any:
        if isinstance(value, Tensor) and value.is_floating_point():
            return value.to(next(self.model.parameters(), value).device)
        if isinstance(value, dict) and _COPY in value:
            member = copy.deepcopy(self.model)
            member.load_state_dict(value[_COPY])
            set_attributes(member, self._unpack(value["attributes"]))
            return member
        if isinstance(value, dict):
            return {key: self._unpack(each) for key, each in value.items()}
        return type(value)(map(self._unpack, value)) if type(value) in (list, tuple) else value
