"""A search's checkpoint folder, and the file of a chosen ensemble."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from bsfnum._files.checkpoints import (
    architecture,
    attributes,
    encode,
    read_checkpoint,
    set_attributes,
)
from bsfnum._files.storage import PathLike, reading, require_version, write_bytes
from bsfnum._support.tensors import next_seed
from bsfnum.core.ensemble import Ensemble
from bsfnum.core.running import own_randomness
from bsfnum.search.candidates import Candidate, rebuild
from bsfnum.search.space import Config, SearchSpace

FORMAT_VERSION = 1
_MANIFEST = "search.json"


def _plain(value: Any) -> Any:
    """Turn the NumPy values of a configuration into Python's own."""
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if type(value) is dict:
        return {_plain(key): _plain(each) for key, each in value.items()}
    return type(value)(map(_plain, value)) if type(value) in (list, tuple) else value


def stable_repr(value: object) -> str:
    """Give a repr that is the same in another process."""
    return re.sub(r" at 0x\w+", "", repr(value))


def _record(candidate: Candidate, model: nn.Module, space: SearchSpace) -> dict[str, Any]:
    """Give what `_restore` needs, once it is known to give this model back."""
    record: dict[str, Any] = {"seed": candidate.seed, "architecture": architecture(model)}
    record["attributes"] = attributes(model)
    record["weights"] = {name: _on_cpu(value) for name, value in model.state_dict().items()}
    try:
        _restore(record, candidate.config, space)
    except (RuntimeError, ValueError) as error:
        raise ValueError(
            "train_fn gave a model that space.build cannot make again, so it cannot be stored; "
            f"move any wrapping into build ({error})"
        ) from error
    return record


def _on_cpu(value: object) -> object:
    return value.cpu() if hasattr(value, "cpu") else value


def _restore(record: dict[str, Any], config: Config, space: SearchSpace) -> nn.Module:
    model = rebuild(space, config, record["seed"], record["weights"])
    if architecture(model) != record["architecture"]:
        raise ValueError("the space builds another architecture from its configuration")
    set_attributes(model, record["attributes"])
    return model.eval()


class Folder:
    """A checkpoint: the search's settings, and one file for each finished candidate."""

    def __init__(
        self, path: PathLike, space: SearchSpace, settings: dict[str, Any], seed: int | None
    ) -> None:
        """Start the folder, or check that it is this search's. With no seed, take the folder's."""
        self.path, self.space = Path(path), space
        self.path.mkdir(parents=True, exist_ok=True)
        manifest = self.path / _MANIFEST
        settings = json.loads(json.dumps(settings | {"version": FORMAT_VERSION, "seed": seed}))
        if not manifest.exists():
            if any(not entry.name.startswith(".") for entry in self.path.iterdir()):
                raise RuntimeError(
                    f"{path} holds other files and no {_MANIFEST}; name a new folder"
                )
            text = json.dumps(settings | {"root_seed": next_seed(seed)}, indent=2)
            write_bytes(manifest, text.encode())
        with reading(manifest, "this search's checkpoint") as file:
            stored = json.load(file)
            require_version(stored, FORMAT_VERSION)
            for name, value in settings.items():
                if stored[name] != value:
                    raise ValueError(
                        f"its {name} is {stored[name]!r}, not {value!r}; name a new folder"
                    )
            self.root_seed: int = stored["root_seed"]

    def _file(self, candidate: Candidate) -> Path:
        return self.path / f"candidate-{candidate.index:05}.pt"

    def store(self, candidate: Candidate) -> None:
        record = {
            name: getattr(candidate, name) for name in ("index", "parent", "seconds", "error")
        }
        record |= {"version": FORMAT_VERSION, "config_text": stable_repr(candidate.config)}
        if candidate.model is not None:
            record |= _record(candidate, candidate.model, self.space)
        try:
            data = encode(record | {"config": _plain(candidate.config)})
        except TypeError:  # it holds classes or functions; the seed will draw it again
            data = encode(record)
        write_bytes(self._file(candidate), data)

    def restore(self, candidate: Candidate) -> bool:
        """Fill in a planned candidate, if it has finished before."""
        if not self._file(candidate).exists():
            return False
        with reading(self._file(candidate), "a candidate of this search") as file:
            record = read_checkpoint(file)
            require_version(record, FORMAT_VERSION)
            if (
                record["index"] != candidate.index
                or record.get("seed", candidate.seed) != candidate.seed
            ):
                raise ValueError("it belongs to another candidate")
            if record["config_text"] != stable_repr(candidate.config):
                if record["parent"] == candidate.parent and self._space_follows_the_seed():
                    raise ValueError("its configuration is from another space; name a new folder")
                candidate.config = record["config"]
            if record["error"] is None:
                candidate.model = _restore(record, candidate.config, self.space)
            candidate.parent, candidate.seconds, candidate.error = (
                record[k] for k in ("parent", "seconds", "error")
            )
        return True

    def _space_follows_the_seed(self) -> bool:
        """Tell it from a space with a generator of its own, whose draws a new run cannot repeat."""

        def draws() -> list[str]:
            with own_randomness(0):
                return [stable_repr(self.space.sample()) for _ in range(8)]

        return draws() == draws()

    def forget(self, candidate: Candidate) -> None:
        self._file(candidate).unlink(missing_ok=True)


def save_members(path: PathLike, members: Sequence[Candidate], space: SearchSpace) -> None:
    records = [
        _record(member, member.model, space) | {"config": _plain(member.config)}
        for member in members
        if member.model is not None
    ]
    write_bytes(path, encode({"version": FORMAT_VERSION, "members": records}))


def load_ensemble(path: PathLike, space: SearchSpace) -> Ensemble:
    """Rebuild, on the CPU, the ensemble that a searcher's `save` wrote to `path`.

    `space` must build the architectures that it did in the search. Nothing is unpickled.

    Examples:
        >>> import torch
        >>> from bsfnum.search import nes, space, storage
        >>> searcher = nes.RandomSearcher(space.MLPSpace(4, 2), lambda model: model, 3, 2)
        >>> ensemble = searcher.search([(torch.rand(8, 4), torch.arange(8) % 2)])
        >>> searcher.save("ensemble.pt")
        >>> storage.load_ensemble("ensemble.pt", space.MLPSpace(4, 2)).num_members
        2
    """
    with reading(path, "an ensemble from this search space") as file:
        stored = read_checkpoint(file)
        require_version(stored, FORMAT_VERSION)
        return Ensemble(_restore(record, record["config"], space) for record in stored["members"])
