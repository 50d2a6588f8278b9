"""Save and load Bézier models and committees. docs/surfaces/saving.md describes the format."""

from typing import Any, cast

from bsfnum._files.storage import (
    PathLike,
    read_archive,
    reading,
    require_version,
    write_archive,
    write_bytes,
)
from bsfnum._support.checks import require_type
from bsfnum._support.tensors import as_floats, require_finite, to_numpy
from bsfnum.bezier import _pytorch_bsf
from bsfnum.bezier.model import BezierModel, is_plain
from bsfnum.bezier.region import Region
from bsfnum.bezier.space import BezierSpace
from bsfnum.core.ensemble import Ensemble

# Version 2 adds regions. It is written only if there is one, so that a reader of version 1 refuses
# just those files that it would misread.
FORMAT_VERSION = 2
_NAMES = "input_names", "output_names"


def save_model(path: PathLike, model: BezierModel | Ensemble) -> None:
    """Write `model`, a plain `BezierModel` or an `Ensemble` of them, to `path`.

    An existing file is replaced only by a complete new one.

    Examples:
        >>> from bsfnum import BezierModel, BezierSpace
        >>> from bsfnum.io import save_model
        >>> save_model("curve.bsf", BezierModel(BezierSpace.simplex(1, 2), [0, 1, 0]))
    """
    if not (model.is_bezier if isinstance(model, Ensemble) else is_plain(model)):
        raise TypeError(
            "save_model(path, model) takes a plain BezierModel or an Ensemble of them, which this "
            f"{type(model).__name__} is not; pass a fit's .model, or save a network's state_dict"
        )
    members = cast(
        list[BezierModel], list(model.models) if isinstance(model, Ensemble) else [model]
    )
    header: dict[str, Any] = {
        "version": 1,
        "kind": "ensemble" if isinstance(model, Ensemble) else "model",
        "members": len(members),
        **model.space.description(),
    }
    header |= {key: names for key in _NAMES if (names := getattr(members[0], key))}
    if any(member.region is not None for member in members):
        header["version"] = FORMAT_VERSION
        header["regions"] = [
            None if member.region is None else member.region.description() for member in members
        ]
    archive: dict[str, Any] = {"bsfnum.json": header}
    for number, member in enumerate(members):
        coefficients = as_floats(member.coefficients, "coefficients")
        require_finite(coefficients, f"member {number}'s coefficients")
        archive[f"coefficients/{number}.npy"] = to_numpy(coefficients)
    write_archive(path, archive)


def load_model(path: PathLike) -> BezierModel | Ensemble:
    """Read from `path` what `save_model` wrote, or a pytorch-bsf 0.22 file.

    The result is on the CPU. Nothing is unpickled.

    Raises:
        FileNotFoundError: There is no such file.
        RuntimeError: The file is damaged, foreign, or from a later version of the format.

    Examples:
        >>> from bsfnum import BezierModel, BezierSpace
        >>> from bsfnum.io import load_model, save_model
        >>> save_model("curve.bsf", BezierModel(BezierSpace.simplex(1, 2), [0, 1, 0]))
        >>> load_model("curve.bsf").space
        BezierSpace.simplex(1, degree=2)
    """
    with reading(path, "a model that this bsfnum can read") as file:
        archive = read_archive(file)
        if "model.json" in archive:
            return _pytorch_bsf.read(archive["model.json"], archive["coefficients.npy"])
        header = archive["bsfnum.json"]
        if header["version"] != 1:
            require_version(header, FORMAT_VERSION)
        space = BezierSpace.from_description(header)
        models = [
            BezierModel(
                space, archive[f"coefficients/{number}.npy"], region=_region(header, number)
            )
            for number in range(header["members"])
        ]
        for model in models:
            vars(model).update({key: tuple(header[key]) for key in _NAMES if key in header})
        if header["kind"] == "ensemble":
            return Ensemble(models)
        if header["kind"] != "model" or len(models) != 1:
            raise ValueError(f"it holds {len(models)} member(s) of the kind {header['kind']!r}")
        return models[0]


def _region(header: dict[str, Any], member: int) -> Region | None:
    if header["version"] == 1:
        return None
    if len(header["regions"]) != header["members"]:
        raise ValueError(f"it has {len(header['regions'])} region(s), not one for each member")
    description = header["regions"][member]
    return None if description is None else Region.from_description(description)


def export_control_points(path: PathLike, model: BezierModel) -> None:
    """Write the control points of `model` to `path` as CSV. The file does not describe the space.

    Examples:
        >>> from pathlib import Path
        >>> from bsfnum import BezierModel, BezierSpace
        >>> from bsfnum.io import export_control_points
        >>> export_control_points("line.csv", BezierModel(BezierSpace.simplex(1, 1), [2, 5]))
        >>> Path("line.csv").read_text().splitlines()
        ['control_index,value_0', '0,2.0', '1,5.0']
    """
    require_type(model, BezierModel, "model")
    lines = [["control_index", *(f"value_{k}" for k in range(model.n_outputs))]]
    lines += [
        [*map(repr, [number, *row])] for number, row in enumerate(model.coefficients.tolist())
    ]
    write_bytes(path, "".join(",".join(line) + "\n" for line in lines).encode())
