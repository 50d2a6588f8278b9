"""The commands for Bézier models and fronts."""

import importlib
import json
import sys
from argparse import Namespace
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from bsfnum import model_selection, optimization
from bsfnum._files.storage import replacing
from bsfnum._support.tensors import to_numpy
from bsfnum.bezier import fitting
from bsfnum.bezier.constraints import QuadraticPenalty
from bsfnum.bezier.model import BezierModel
from bsfnum.bezier.results import Outcome
from bsfnum.bezier.space import BezierSpace
from bsfnum.cli.numbers import read_numbers
from bsfnum.io import load_model, save_model
from bsfnum.points import Points, Samples
from bsfnum.solvers import DenseLeastSquares, SparseLeastSquares
from bsfnum.tables.grids import WORKBOOKS


def _say(result: Outcome | None, **more: object) -> int:
    """Print JSON, with null for numbers that are not finite, and give the exit status."""
    said = (
        {} if result is None else {k: getattr(result, k) for k in ("success", "status", "message")}
    )
    plain = json.loads(
        json.dumps(said | more, default=lambda v: v.tolist()), parse_constant=lambda _: None
    )
    print(json.dumps(plain))
    return 0 if plain["success"] else 1


def _one(path: Path) -> BezierModel:
    if not isinstance(model := load_model(path), BezierModel):
        raise ValueError(f"{path} holds a committee, and this command needs one model")
    return model


def _require_not_read(written: Path, *read: Path | None) -> None:
    if written.exists() and any(each is not None and written.samefile(each) for each in read):
        raise ValueError(
            f"--save would overwrite {written}, which is an input; choose another name"
        )


def _given(names: list[str]) -> tuple[str, ...]:
    """Give the names that a file had, and none for columns that are only numbered."""
    return () if names[0] == "0" else tuple(names)


def _read(options: Namespace) -> tuple[Samples, list[str], list[str]]:
    """Give the samples, and the names of their coordinates and values."""
    inputs, rows = read_numbers(options.params, options.header, weights=True)
    outputs, values = read_numbers(options.values, options.header)
    weights = options.weights and read_numbers(options.weights, options.header)[1].ravel()
    return Samples(rows, values, weights=weights), inputs, outputs


def _space(options: Namespace, samples: Samples, degree: int) -> BezierSpace:
    width = samples.points.parameters.shape[1]
    return BezierSpace.simploid(options.dimensions or [width - 1], degree)


def _settings(options: Namespace) -> dict[str, Any]:
    solver = {"dense": DenseLeastSquares(), "sparse": SparseLeastSquares(), None: None}
    settings: dict[str, Any] = {
        "penalty": QuadraticPenalty(options.ridge, options.smoothness),
        "solver": solver[options.solver],
    }
    if "folds" in options:
        settings["cv"] = model_selection.KFold(options.folds, seed=options.seed)
    return settings


def fit(options: Namespace) -> int:
    samples, inputs, outputs = _read(options)
    _require_not_read(options.save, options.params, options.values, options.weights)
    result = fitting.fit(_space(options, samples, options.degree), samples, **_settings(options))
    result.model.input_names, result.model.output_names = _given(inputs), _given(outputs)
    save_model(options.save, result.model)
    return _say(
        result, model_saved=True, metrics=result.metrics, diagnostics=asdict(result.diagnostics)
    )


def cross_validate(options: Namespace) -> int:
    samples = _read(options)[0]
    space = _space(options, samples, options.degree)
    found = model_selection.cross_validate(space, samples, **_settings(options))
    folds = [
        {
            "train": f.train_indices,
            "test": f.test_indices,
            "metrics": f.metrics,
            "status": f.result.status,
        }
        for f in found.folds
    ]
    return _say(
        None, success=found.success, message=found.message, metrics=found.metrics, folds=folds
    )


def select_degree(options: Namespace) -> int:
    samples = _read(options)[0]
    space = _space(options, samples, options.degrees[0])
    found = model_selection.select_degree(space, samples, options.degrees, **_settings(options))
    candidates = [
        {
            "degree": each.degree,
            "success": each.validation.success,
            "metrics": each.validation.metrics,
        }
        for each in found.candidates
    ]
    best = found.best_degree if found.success else None
    return _say(None, success=found.success, best_degree=best, candidates=candidates)


def predict(options: Namespace) -> int:
    if options.save.suffix.lower() in WORKBOOKS:
        raise ValueError("predictions are written as CSV; give --save that suffix")
    names, rows = read_numbers(options.params, options.header, weights=True)
    cells = options.cell_ids and read_numbers(options.cell_ids, options.header)[1].ravel()
    _require_not_read(options.save, options.params, options.model, options.cell_ids)
    if (model := load_model(options.model)).space.n_given > 1 and cells is None:
        raise ValueError(f"{options.model} has several cells; give each row's with --cell-ids")
    if _given(names) and (fitted := getattr(model, "input_names", ())):
        rows = read_numbers(options.params, options.header, fitted)[1]
    values = to_numpy(model(Points(rows, cells)))
    with replacing(options.save) as file:
        np.savetxt(file, values, delimiter=",")
    return _say(None, success=True, n_predictions=len(values))


def minimize(options: Namespace) -> int:
    module, _, name = options.objective.partition(":")
    sys.path.append(str(Path.cwd()))
    try:
        objective = getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError) as error:
        raise ValueError(f"--objective must be module:function, but {error}") from error
    limit = {} if options.max_iter is None else {"max_iter": options.max_iter}
    method: Any = optimization.LBFGS(**limit)
    if options.step_size is not None:
        method = optimization.PreconditionedSGD(step_size=options.step_size, **limit)
    loss, draws = (
        optimization.linear_scalarization(objective),
        {"n_samples": options.n_samples, "seed": options.seed},
    )
    result = optimization.minimize(_one(options.init), loss, method=method, **draws)
    save_model(options.save, result.model)
    return _say(result, objective=result.objective)


def fit_front(options: Namespace) -> int:
    from bsfnum.point_cloud import fit_point_cloud

    names, values = read_numbers(options.values, options.header, options.columns)
    _require_not_read(options.save, options.values)
    maximize = options.maximize and [_column(each, names) for each in options.maximize]
    result = fit_point_cloud(
        values, degree=options.degree, maximize=[] if options.minimize else maximize
    )
    model = result.model
    model.output_names = _given(names)
    if options.plot is not None:
        _plot(options.plot, model, values[result.kept.numpy()])
    save_model(options.save, model)
    return _say(
        result,
        objectives=names,
        maximized=[names[k] for k in result.maximize],
        dimension=model.space.width - 1,
        degree=model.space.degree,
        mean_distance=result.distances[result.kept].mean(),
    )


def _plot(path: Path, model: BezierModel, values: np.ndarray) -> None:
    import matplotlib

    matplotlib.use("Agg")
    from bsfnum.plotting import plot_pareto_front

    figure: Any = plot_pareto_front(model, values, show_controls=False).figure
    with replacing(path) as file:
        figure.savefig(file, format=path.suffix[1:] or "png", dpi=150)


def _column(text: str, names: list[str]) -> int:
    if text not in names:
        raise ValueError(f"there is no objective {text!r}; they are {names}")
    return names.index(text)


def optimum(options: Namespace) -> int:
    from bsfnum.fronts import wishes

    def output(text: str) -> int | str:
        return int(text) if text.isdecimal() else text

    model, limits = _one(options.model), dict[int | str, tuple[float, float]]()
    for text in options.limit:
        try:
            key, span = text.rsplit("=", 1)
            low, high = map(
                float,
                (end or usual for end, usual in zip(span.split(":"), ("-inf", "inf"), strict=True)),
            )
        except ValueError:
            raise ValueError(f"--limit {text} must be OUTPUT=LOW:HIGH, as in 1=:0.5") from None
        earlier = limits.get(output(key), (low, high))
        limits[output(key)] = max(low, earlier[0]), min(high, earlier[1])
    if options.wish is not None:
        found = wishes.project(model, options.wish, limits)
    else:
        weight = {output(options.minimize or options.maximize): 1 if options.minimize else -1}
        found = wishes.find_minimum(model, weight, limits)
    point = found.point
    return _say(
        found, parameters=point.parameters[0], cell_id=point.cell_ids[0], values=found.values
    )
