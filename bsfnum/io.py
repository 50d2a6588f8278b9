"""Save and load Bézier models and committees. docs/saving.md describes the format."""

from typing import Any

import numpy as np

from bsfnum._inputs import as_floats, require_finite, to_numpy
from bsfnum._storage import PathLike, read_archive, reading, require_version, write_archive
from bsfnum.bezier.model import BezierModel, is_plain
from bsfnum.bezier.space import BezierSpace
from bsfnum.core.ensemble import Ensemble

FORMAT_VERSION = 1


def save_model(path: PathLike, model: BezierModel | Ensemble) -> None:
    """Write a model or committee. An existing file is replaced only by a complete new one."""
    if not (model.is_bezier if isinstance(model, Ensemble) else is_plain(model)):
        raise TypeError(
            "save_model(path, model) takes a plain BezierModel or an Ensemble of them, which this "
            f"{type(model).__name__} is not; pass a fit's .model, or save a network's state_dict"
        )
    members = list(model.models) if isinstance(model, Ensemble) else [model]
    header: dict[str, Any] = {
        "version": FORMAT_VERSION,
        "kind": "ensemble" if isinstance(model, Ensemble) else "model",
        "members": len(members),
        **model.space.description(),
    }
    archive: dict[str, Any] = {"bsfnum.json": header}
    for number, member in enumerate(members):
        coefficients = as_floats(member.coefficients, "coefficients")
        require_finite(coefficients, f"member {number}'s coefficients")
        archive[f"coefficients/{number}.npy"] = to_numpy(coefficients)
    write_archive(path, archive)


def load_model(path: PathLike) -> BezierModel | Ensemble:
    """Read what `save_model` wrote, or a pytorch-bsf 0.22 file of a simplex or simploid.

    The result is on the CPU. Nothing is unpickled.

    Raises:
        FileNotFoundError: There is no such file.
        RuntimeError: The file is damaged, foreign, or from a later version of the format.
    """
    with reading(path, "a model that this bsfnum can read") as file:
        archive = read_archive(file)
        if "model.json" in archive:
            return _from_pytorch_bsf(archive["model.json"], archive["coefficients.npy"])
        header = archive["bsfnum.json"]
        require_version(header, FORMAT_VERSION)
        space = BezierSpace.from_description(header)
        names = (f"coefficients/{number}.npy" for number in range(header["members"]))
        models = [BezierModel(space, archive[name]) for name in names]
        if header["kind"] == "ensemble":
            return Ensemble(models)
        if header["kind"] != "model" or len(models) != 1:
            raise ValueError(f"it holds {len(models)} member(s) of the kind {header['kind']!r}")
        return models[0]


def _from_pytorch_bsf(header: dict[str, Any], coefficients: Any) -> BezierModel:
    if header["schema_version"] != 1:
        raise ValueError(f"it has pytorch-bsf's schema version {header['schema_version']}, not 1")
    cell, *others = header["space"]["cells"]
    if others:
        raise ValueError("it is a pytorch-bsf model on several cells; refit with BezierSpace.glued")
    space = BezierSpace.simploid(cell["dimensions"] or [0], cell["degree"] or [0])
    if not np.array_equal(np.sort(cell["controls"]), np.arange(len(coefficients))):
        raise ValueError("its cell's control points do not match its coefficients")
    return BezierModel(space, coefficients[cell["controls"]])
