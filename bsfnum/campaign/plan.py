"""Read a campaign's design, outputs and goals from TOML."""

import difflib
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bsfnum._files.storage import PathLike
from bsfnum.campaign.goals import Goal, goal_from_toml, toml_keys
from bsfnum.campaign.record.outputs import Output
from bsfnum.design import Choice, Design, Limit, Mixture, Range
from bsfnum.design.catalogue import MAX_ROWS
from bsfnum.design.factor import Factor
from bsfnum.tables import Percent, read_table
from bsfnum.tables.grids import read_text
from bsfnum.tables.table import Table

_LOOSE: dict[str, Any] = {
    "limits": list,
    "outputs": list,
    "seed": int,
}  # keys that belong above the first [section]
_SECTIONS = "mixture", "ranges", "choices", "catalogue", "goals", "computed"


class Plan(NamedTuple):
    design: Design
    goals: dict[str, Goal]
    computed: dict[str, Any]
    outputs: list[Output] | None
    seed: int | None


@contextmanager
def _within(place: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError) as error:
        raise ValueError(f"{place}: {error}") from None


def _table(
    value: Any, keys: Sequence[str] | None = None, needed: Sequence[str] = ()
) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError(
            f"it must be a table, as in {{ {(keys or ['name'])[0]} = ... }}, not {value!r:.80}"
        )
    for key in value:
        if isinstance(value[key], _LOOSE.get(key, ())) and key not in (keys or ()):
            raise ValueError(f"{key!r} belongs at the top of the file, above every [section]")
        if keys is not None and key not in keys:
            near = difflib.get_close_matches(key.lower(), keys, 1)
            raise ValueError(
                f"{key!r} is unknown; "
                + (f"is it {near[0]!r}?" if near else f"the keys are {list(keys)}")
            )
    if missing := [key for key in needed if key not in value]:
        raise ValueError(f"it needs {' and '.join(map(repr, missing))}")
    return value


def _parsed(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        at = re.search(r"line (\d+)", str(error))
        line = text.strip("\n").split("\n")[-1] if at is None else text.split("\n")[int(at[1]) - 1]
        raise ValueError(
            f"{error}, in: {line.strip():.100}. Text, and a name with spaces or signs, go in "
            "straight quotes; decimals take a point; and a path takes forward slashes"
        ) from None


def read_plan(path: PathLike) -> Plan:
    text = read_text(path := Path(path), "save it as UTF-8")
    with _within(path.name):
        plan = _table(_parsed(text), [*_SECTIONS, *_LOOSE])
        limits = []
        for number, each in enumerate(_listed(plan.get("limits", [])), start=1):
            with _within(f"limit {number}"):
                each = _table(each, ["sum", "low", "high"], ["sum"])
                limits.append(Limit(each["sum"], each.get("low"), each.get("high")))
        factors = [
            each for section in plan for each in _factors(section, plan[section], path.parent)
        ]
        if "catalogue" not in plan:
            design = Design(*factors, limits=limits)
        elif factors or limits:
            raise ValueError("a [catalogue] lists every setting, so it takes no factors or limits")
        else:
            with _within("[catalogue]"):
                design = _catalogue(plan["catalogue"], path.parent)
        goals = {}
        with _within("[goals]"):
            for name, each in _table(plan.get("goals", {})).items():
                with _within(name):
                    goals[name] = _goal(each)
        with _within("[computed]"):
            computed = _table(plan.get("computed", {}))
        outputs = _outputs(plan["outputs"]) if "outputs" in plan else None
        return Plan(design, goals, computed, outputs, plan.get("seed"))


def _outputs(given: Any) -> list[Output]:
    """Read a list of names and of tables that have one, or an [outputs] section."""
    keys = ["low", "high", "scale", "error"]
    outputs = []
    if isinstance(given, dict):
        for name, each in given.items():
            with _within(f"[outputs]: {name}"):
                outputs.append(Output(name, **_table(each, keys)))
    elif isinstance(given, list):
        for number, each in enumerate(given, start=1):
            with _within(f"output {number}"):
                fields = {"name": each} if isinstance(each, str) else each
                outputs.append(Output(**_table(fields, ["name", *keys], ["name"])))
    else:
        raise ValueError('outputs must be a list, as in ["gloss", { name = "haze", low = 0 }]')
    return outputs


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _factors(section: str, content: Any, folder: Path) -> Iterator[Factor]:
    with _within(f"[{section}]"):
        if section == "mixture":
            for each in _listed(content):
                each = dict(_table(each, ["parts", "total", "step", "max_parts"], ["parts"]))
                parts = each.pop("parts")
                yield Mixture(parts, parts if isinstance(parts, dict) else None, **each)
        for name, each in _table(content).items() if section in ("ranges", "choices") else ():
            with _within(name):
                if section == "ranges":
                    yield (
                        made := Range(
                            name, **_table(each, ["low", "high", "step", "log", "values"])
                        )
                    )
                    if made.values and len(made.values) < len(each["values"]):
                        raise ValueError("a value is there twice; decimals take a point, as in 0.5")
                else:
                    yield Choice(name, _options(each, folder))


def _options(given: Any, folder: Path) -> Any:
    """A list, or descriptors: a table for each option, or a file with the options in column one."""
    import pandas

    if not isinstance(given, dict):
        return given
    if not isinstance(given.get("file"), str):
        return pandas.DataFrame.from_dict({k: _table(v) for k, v in given.items()}, orient="index")
    options = dict(_table(given, ["file", "sheet", "decimal"]))
    table = _settings(folder / options.pop("file"), (), options, labelled=True)
    return pandas.DataFrame(
        dict(zip(table.names[1:], table.columns[1:], strict=True)), table.columns[0]
    )


def _catalogue(given: Any, folder: Path) -> Design:
    options = dict(
        _table(given, ["file", "mixture", "choices", "drop", "sheet", "decimal"], ["file"])
    )
    parts, choices, dropped = (
        options.pop("mixture", None),
        options.pop("choices", []),
        options.pop("drop", []),
    )
    table = _settings(folder / options.pop("file"), [*choices, *dropped], options).spelt_as(
        [*choices, *dropped]
    )
    table.require([*choices, *dropped])
    columns = dict(zip(table.names, table.columns, strict=True))
    for name in choices:
        columns[name] = np.array([c if c is None else str(c) for c in columns[name]], object)
    for name, cells in columns.items():
        kinds = [type(cell) for cell in cells if cell is not None]
        if name not in (*choices, *dropped) and len({kind is str for kind in kinds}) > 1:
            row = [*map(type, cells)].index(str)
            raise ValueError(
                f"{table.where(row)} has {cells[row]!r} among the numbers of {name!r}; correct it, "
                f'or make the column a choice with choices = ["{name}"]'
            )
    kept = {name: cells for name, cells in columns.items() if name not in dropped}
    return Design.from_table(replace(table, names=tuple(kept), columns=tuple(kept.values())), parts)


def _settings(
    path: Path, texts: Sequence[str], options: Mapping[str, Any], labelled: bool = False
) -> Table:
    """Read a table in which any column may be numbers. 45% is 45."""
    plain = read_table(path, (), (), MAX_ROWS, **options)
    names = plain.spelt_as(texts).names
    texts = [own for k, own in enumerate(plain.names) if names[k] in texts or (labelled and not k)]
    table = read_table(path, (), None, MAX_ROWS, texts=texts, **options)
    columns = []
    for raw, cells in zip(plain.columns, table.columns, strict=True):
        coded = any(isinstance(cell, str) and re.fullmatch(r"0\d+", cell) for cell in raw)
        if coded or all(cell is None or isinstance(cell, str) for cell in cells):
            cells = raw  # in a column of text, "NA" and "007" are options
        columns.append(
            np.array(
                [float(f"{100 * c:.14g}") if isinstance(c, Percent) else c for c in cells], object
            )
        )
    return replace(table, columns=tuple(columns))


def _goal(given: Any) -> Goal:
    table = {"goal": given} if isinstance(given, str) else given
    return goal_from_toml(_table(table, [*toml_keys(), "weight"]))
