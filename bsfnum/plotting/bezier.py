"""Pictures of Bézier models and committees. A model with a region is drawn only within it."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, cast

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.tri import Triangulation
from mpl_toolkits.mplot3d.art3d import Line3DCollection, Poly3DCollection
from scipy.spatial import Delaunay

from bsfnum._support.arrays import Floats, Ints
from bsfnum._support.checks import as_count, require_type
from bsfnum._support.tensors import as_rows, to_numpy
from bsfnum.bezier.model import BezierModel
from bsfnum.bezier.region import Region, intersection
from bsfnum.bezier.shape import Shape, lattice
from bsfnum.core.ensemble import Ensemble
from bsfnum.points import PointsLike, Samples, unpack
from bsfnum.sampling import sample
from bsfnum.typing import ArrayLike

Model = BezierModel | Ensemble
Queries = PointsLike | Mapping[Any, PointsLike]  # one group of points, or several by legend label
_TRIANGLE = np.array([[0, 0], [1, 0], [0.5, 3**0.5 / 2]])
OBSERVED = {"s": 18, "color": "white", "edgecolor": "black", "zorder": 3, "label": "observations"}
_QUERY = "queries"
_QUERY_STYLES = [("^", "C3"), ("s", "C1"), ("D", "C4"), ("v", "C9")]
_SURFACE_POINTS = 20_000
_WIDEST_NET = 4  # times the surface's width, from its middle


def plot_curve(
    model: Model,
    samples: Samples | None = None,
    queries: Queries | None = None,
    *,
    output: int = 0,
    resolution: int = 400,
    ax: Axes | None = None,
) -> Axes:
    """Draw one output of a model on a line, against x in the rows [1 - x, x].

    Args:
        model: On one simplex of dimension one. A committee shows its members and their mean.
        samples: Observations to mark.
        queries: `Points`, or a mapping from a legend label to `Points`. They are marked at their
            predictions, with a line down to the axis.
        output: The number of the output to draw.
        resolution: The number of segments.
        ax: The axes to draw on and return. By default they are a new figure's.

    Examples:
        >>> from bsfnum import BezierModel, BezierSpace
        >>> from bsfnum.plotting import plot_curve
        >>> ax = plot_curve(BezierModel(BezierSpace.simplex(1, 2), [0, 4, 0]), queries=[[0.5, 0.5]])
        >>> ax.figure.savefig("curve.png")
    """
    committee = _as_committee(model, [output], dimension=1)
    x = np.linspace(0, 1, as_count(resolution, "resolution") + 1)
    rows = _within(committee, np.column_stack([1 - x, x]))
    x = rows[:, 1]
    members = to_numpy(committee.members(rows))[..., output]
    ax = ax or plt.subplots(layout="constrained")[1]
    if isinstance(model, Ensemble):
        ax.plot(x, members.T, color="C0", alpha=0.35, linewidth=1)[0].set_label("members")
    ax.plot(x, members.mean(axis=0), "C0", label="mean" if isinstance(model, Ensemble) else "model")
    if samples is not None:
        rows, values = _observed(committee, samples)
        ax.scatter(rows[:, 1], values[:, output], color="black", zorder=3, label="observations")
    for rows, style in _queries(committee, queries):
        ax.scatter(rows[:, 1], to_numpy(committee(rows))[:, output], **style)
        for position in rows[:, 1]:
            ax.axvline(position, color=style["color"], linewidth=0.7, linestyle=":")
    ax.set(xlabel="x", ylabel=f"output {output}")
    _legend(ax)
    return ax


def plot_ternary(
    model: Model,
    samples: Samples | None = None,
    queries: Queries | None = None,
    *,
    quantity: Literal["prediction", "disagreement"] = "prediction",
    output: int | None = None,
    labels: Sequence[str] = ("t0", "t1", "t2"),
    resolution: int = 60,
    ax: Axes | None = None,
) -> Axes:
    """Draw a map over a triangle, with a colour bar.

    Args:
        model: A model or committee on one simplex of dimension two.
        samples: Observations to mark.
        queries: `Points` to mark, or a mapping from a legend label to `Points`.
        quantity: "prediction", or "disagreement" for the variance of a committee's members.
        output: The number of the output to draw. By default a prediction shows the first, and
            disagreement the mean over outputs, which `query_by_committee` ranks.
        labels: The names of the corners.
        resolution: The number of steps along each edge.
        ax: The axes to draw on and return. By default they are a new figure's.

    Examples:
        >>> from bsfnum import BezierModel, BezierSpace
        >>> from bsfnum.plotting import plot_ternary
        >>> model = BezierModel(BezierSpace.simplex(2, 1), [1, 2, 4])
        >>> plot_ternary(model, labels=["resin", "hardener", "solvent"]).figure.savefig("map.png")
    """
    committee = _as_committee(model, [output or 0], dimension=2)
    if quantity not in ("prediction", "disagreement"):
        raise ValueError(f"quantity must be 'prediction' or 'disagreement', not {quantity!r}")
    if quantity == "disagreement" and committee.num_members < 2:
        raise ValueError("disagreement needs an Ensemble of at least two members")
    _require_labels(labels, 3)
    rows, triangles = tessellate(committee.space.shapes[0], as_count(resolution, "resolution"))
    rows = _within(committee, rows)
    members = to_numpy(committee.members(rows))
    if quantity == "prediction":
        values, colours = members.mean(axis=0)[:, output or 0], "viridis"
    else:
        variances = members.var(axis=0)
        values, colours = (
            variances.mean(axis=1) if output is None else variances[:, output],
            "Blues",
        )
    marks = [] if samples is None else [(_observed(committee, samples)[0], OBSERVED)]
    marks += _queries(committee, queries)
    return mark_triangle(
        draw_triangle(ax, rows, triangles, values, quantity, labels, colours), marks
    )


def draw_triangle(
    ax: Axes | None,
    rows: Floats,
    triangles: Ints,
    values: Floats,
    title: str,
    labels: Sequence[str],
    colours: str,
) -> Axes:
    """Colour a mesh of barycentric rows, and add the outline, corner labels and colour bar."""
    ax = ax or plt.subplots(layout="constrained")[1]
    x, y = (rows @ _TRIANGLE).T
    image = ax.tripcolor(Triangulation(x, y, triangles), values, shading="gouraud", cmap=colours)
    ax.figure.colorbar(image, ax=ax, shrink=0.8).set_label(title, parse_math=False)
    ax.fill(*_TRIANGLE.T, fill=False, linewidth=0.8)
    where: dict[str, Any] = {"textcoords": "offset points", "ha": "center"}
    for corner, label, shift in zip(_TRIANGLE, labels, (-14, -14, 8), strict=True):
        ax.annotate(str(label), corner, xytext=(0, shift), parse_math=False, **where)
    ax.set(aspect="equal", xlim=(-0.06, 1.06), ylim=(-0.08, 0.95))
    ax.set_axis_off()
    return ax


def mark_triangle(ax: Axes, marks: Sequence[tuple[Floats, dict[str, Any]]]) -> Axes:
    """Add groups of barycentric rows, each in its style, and their legend."""
    for rows, style in marks:
        ax.scatter(*(rows @ _TRIANGLE).T, **style)
    _legend(ax, loc="upper left")
    return ax


def plot_pareto_front(
    model: Model,
    samples: Samples | ArrayLike | None = None,
    *,
    outputs: Sequence[int] | None = None,
    labels: Sequence[str] | None = None,
    show_controls: bool = True,
    resolution: int = 30,
    ax: Axes | None = None,
) -> Axes:
    """Draw the image of a model in two or three of its outputs, with its control net.

    Cells of dimension one are curves, those of dimension two are surfaces, and a space with higher
    ones is a cloud of points. The axes frame the samples and the surface.

    Args:
        model: A committee shows its mean.
        samples: `Samples` to mark, or plain (rows, outputs) values.
        outputs: The numbers of those to draw, by default up to the first three.
        labels: One for each axis, by default the outputs' names.
        show_controls: Whether the control net is drawn.
        resolution: The most steps along each edge of a cell.
        ax: The axes to draw on and return, 3-D for three outputs. By default a new figure's.

    Examples:
        >>> from bsfnum import BezierModel, BezierSpace
        >>> from bsfnum.plotting import plot_pareto_front
        >>> front = BezierModel(BezierSpace.simplex(1, 2), [[0, 1], [0, 0], [1, 0]])
        >>> plot_pareto_front(front, labels=["cost", "weight"]).get_xlabel()
        'cost'
    """
    if outputs is None:
        outputs = range(min(_as_committee(model, []).coefficients.shape[2], 3))
    committee, axes = _as_committee(model, outputs), list(outputs)
    if len(axes) not in (2, 3):
        raise ValueError(f"a front needs two or three outputs, not {len(axes)}")
    names = getattr(committee.network, "output_names", ())
    labels = [names[k] if names else f"output {k}" for k in axes] if labels is None else labels
    _require_labels(labels, len(axes))
    solid = len(axes) == 3
    if ax is not None and solid != (ax.name == "3d"):
        raise ValueError(f"{len(axes)} outputs need {len(axes)}-D axes; choose them with outputs=")
    resolution = as_count(resolution, "resolution")
    view: Any = ax or plt.figure(layout="constrained").add_subplot(
        projection="3d" if solid else None
    )
    _draw_image(view, committee, axes, resolution)
    if samples is not None:
        values = _values(committee, samples)[:, axes]
        view.plot(*values.T, ".", color="black", markersize=4, label="observations")
    if show_controls:
        _draw_net(view, committee, axes)
    view.autoscale_view()
    for name, label in zip("xyz", labels, strict=False):
        getattr(view, f"set_{name}label")(str(label), parse_math=False)
    if solid:
        view.set_box_aspect(None, zoom=0.88)  # or the z label is cut off
    _legend(view)
    result: Axes = view
    return result


def plot_model(model: Model, *, coordinates: Sequence[int] | None = None, **options: Any) -> Axes:
    """Draw `model` as `plot_pareto_front` does, for outputs that need not be objectives.

    `coordinates` is that function's `outputs`, and `options` are its other arguments.

    Examples:
        >>> from bsfnum import BezierModel, BezierSpace
        >>> from bsfnum.plotting import plot_model
        >>> line = BezierModel(BezierSpace.simplex(1, 1), [[0, 1, 2], [3, 5, 4]])
        >>> plot_model(line, coordinates=[0, 2], show_controls=False).get_ylabel()
        'output 2'
    """
    return plot_pareto_front(model, outputs=coordinates, **options)


def _draw_net(view: Any, committee: Ensemble, axes: list[int]) -> None:
    """Draw the net or, if it lies far outside the surface as a smooth fit's may, its near part."""
    controls = to_numpy(committee.coefficients.mean(dim=0))[:, axes]
    image = to_numpy(committee(_sample(committee, 256)))[:, axes]
    gaps = np.abs(controls - (image.min(axis=0) + image.max(axis=0)) / 2)
    width = np.ptp(image, axis=0) + 1e-6 * np.abs(image).max(axis=0)
    near = (gaps <= width).all(axis=1) | (gaps <= _WIDEST_NET * width).all()
    edges = to_numpy(committee.space.adjacency())
    _draw_lines(view, controls[edges[near[edges].all(axis=1)]], color="0.4", linewidth=0.6)
    view.plot(*controls[near].T, "s", color="C1", markersize=4, label="control points")


def _draw_image(view: Any, committee: Ensemble, axes: list[int], resolution: int) -> None:
    space = committee.space
    if max(sum(shape.dimensions) for shape in space.shapes) > 2:
        cloud = to_numpy(committee(_sample(committee, 4096)))[:, axes]
        view.plot(*cloud.T, ".", color="C0", alpha=0.3, markersize=3)
        return
    steps = min(resolution, max(2, int((_SURFACE_POINTS / len(space.main_cells)) ** 0.5)))
    for shape, cells in space.by_shape(space.main_cells):
        rows, pieces = tessellate(shape, steps)
        rows = _within(committee, rows)
        values = to_numpy(committee(space.repeat(rows, cells)))[:, axes]
        values = values.reshape(len(cells), len(rows), len(axes))
        corners = values[:, pieces].reshape(-1, pieces.shape[1], len(axes))
        if pieces.shape[1] < 3:
            _draw_lines(view, corners, color="C0", linewidth=2)
        elif len(axes) == 3:
            view.add_collection3d(Poly3DCollection(corners, color="C0", alpha=0.45, linewidth=0))
        else:
            flat, triangles = corners.reshape(-1, 2), np.arange(3 * len(corners)).reshape(-1, 3)
            style = {"cmap": "Blues", "vmin": 0, "vmax": 3, "antialiased": False}
            view.tripcolor(*flat.T, triangles, facecolors=np.ones(len(corners)), **style)


def _region(committee: Ensemble) -> Region | None:
    """Give the region within which every member holds."""
    members = cast(list[BezierModel], list(committee.models))
    region = intersection(*(member.region for member in members))
    if region is not None and region.is_empty:
        raise ValueError("the model's region is empty, so there is nothing to draw")
    return region


def _within(committee: Ensemble, mesh: Floats) -> Floats:
    region = _region(committee)
    return mesh if region is None else region.fold_in(mesh)


def _sample(committee: Ensemble, count: int) -> PointsLike:
    region = _region(committee)
    if region is None:
        return sample(committee.space, count, "sobol", seed=0)
    return region.sample(count)


def _draw_lines(view: Any, segments: Floats, **style: Any) -> None:
    if len(segments) and segments.shape[2] == 3:
        view.add_collection3d(Line3DCollection(segments, **style))
    elif len(segments):
        view.add_collection(LineCollection(list(segments), **style))


def tessellate(shape: Shape, steps: int) -> tuple[Floats, Ints]:
    """Give the lattice of a cell of dimension two or less, and its segments or triangles."""
    indices = lattice(shape.dimensions, [steps] * len(shape.dimensions))
    if sum(shape.dimensions) < 2:
        return indices / steps, np.arange(len(indices) - 1)[:, None] + np.arange(2)
    plane = np.delete(indices, [factor.start for factor in shape.factors], axis=1)
    return indices / steps, Delaunay(plane @ _TRIANGLE[1:]).simplices


def _as_committee(model: Model, outputs: Sequence[int], dimension: int | None = None) -> Ensemble:
    if not isinstance(model, Ensemble):
        require_type(model, BezierModel, "model")
        model = Ensemble([model])
    space, count = model.space, model.coefficients.shape[2]
    if dimension and (space.n_given > 1 or space.shapes[0].dimensions != (dimension,)):
        raise ValueError(f"this plot needs one simplex of dimension {dimension}, not {space}")
    for output in outputs:
        if as_count(output, "output", minimum=0) >= count:
            raise ValueError(f"output {output} is not among the model's {count} output(s)")
    return model


def _values(committee: Ensemble, samples: Samples | ArrayLike) -> Floats:
    values = samples.values if isinstance(samples, Samples) else as_rows(samples, "samples")
    if values.shape[1] != committee.coefficients.shape[2]:
        raise ValueError(f"samples has {values.shape[1]} output(s), unlike the model")
    return to_numpy(values)


def _observed(committee: Ensemble, samples: Samples) -> tuple[Floats, Floats]:
    require_type(samples, Samples, "samples")
    values = _values(committee, samples)
    return _rows(committee, samples, "samples"), values


def _rows(committee: Ensemble, points: PointsLike, name: str) -> Floats:
    """Give rows in the coordinates of a space's one given cell, also for points on its faces."""
    space = committee.space
    space.validate(points, name)
    if space.mesh is not None and space.n_given == 1:
        linear = space.with_degree(1)
        return to_numpy(BezierModel(linear, np.eye(linear.n_controls))(points))
    return to_numpy(unpack(points, name)[0]).reshape(-1, space.width)


def _queries(committee: Ensemble, queries: Queries | None) -> list[tuple[Floats, dict[str, Any]]]:
    if not isinstance(queries, Mapping):
        queries = {} if queries is None else {"queries": queries}
    marks = []
    for number, (label, points) in enumerate(queries.items()):
        marker, color = _QUERY_STYLES[number % len(_QUERY_STYLES)]
        style = {"marker": marker, "color": color, "edgecolor": "white", "s": 70, "zorder": 4}
        marks.append(
            (_rows(committee, points, "queries"), style | {"label": str(label), "gid": _QUERY})
        )
    return marks


def _require_labels(labels: Sequence[str], count: int) -> None:
    if len(labels) != count:
        raise ValueError(f"labels must hold {count} names, not {len(labels)}")


def _legend(ax: Axes, **options: Any) -> None:
    handles = ax.get_legend_handles_labels()[0]
    # Matplotlib leaves out labels that begin with an underscore, even if a user chose them.
    handles += [mark for mark in ax.collections if mark.get_gid() == _QUERY and mark not in handles]
    if handles:
        for text in ax.legend(handles=handles, fontsize="small", **options).get_texts():
            text.set_parse_math(False)
