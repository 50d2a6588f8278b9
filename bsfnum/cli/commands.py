"""Each command, as a few lines over the Python API."""

import dataclasses
import json
import re
import sys
import warnings
from argparse import Namespace
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING

from bsfnum._files.storage import creating
from bsfnum.campaign import Campaign, Receipt, SurpriseWarning, formatting
from bsfnum.cli.parser import pair
from bsfnum.tables import write_table
from bsfnum.tables.censored import side_of

if TYPE_CHECKING:
    from pandas import DataFrame


def _say(options: Namespace, text: object, data: object) -> None:
    shown = json.dumps(data, allow_nan=False) if options.json else str(text)
    print(shown.encode(encoding := sys.stdout.encoding or "utf-8", "replace").decode(encoding))


def _wrote(options: Namespace, path: Path, advice: str = "") -> None:
    _say(options, f"Wrote {path}.{advice}", {"wrote": str(path)})


def _write(path: Path, data: bytes) -> None:
    with creating(path) as temporary:
        temporary.write_bytes(data)


def _print(options: Namespace, frame: "DataFrame") -> None:
    cells = frame.astype(object).where(frame.notna(), "")
    cells = cells.map(lambda cell: f"{cell:.6g}" if isinstance(cell, float) else cell)
    # One wide row reads better down the screen.
    text = cells.iloc[0].to_string() if len(frame) == 1 else cells.to_string(index=False)
    _say(options, text if len(frame) else "No rows.", json.loads(write_table(frame, "table.json")))


def _show(options: Namespace, frame: "DataFrame") -> None:
    if options.output is None:
        return _print(options, frame)
    _write(options.output, write_table(frame, options.output))
    return _wrote(options, options.output)


def _receipt(options: Namespace, receipt: Receipt, heading: str = "") -> None:
    fields = {
        name: getattr(receipt, name)
        for name in ("added", "skipped", "changed", "ignored", "surprises")
    }
    _say(
        options,
        f"{heading}{receipt}",
        fields | {"lines": [each._asdict() for each in receipt.lines]},
    )


def init(options: Namespace) -> None:
    if options.example:
        _write(
            plan := options.plan or Path("coat.toml"),
            files("bsfnum.campaign").joinpath("example.toml").read_bytes(),
        )
        return _wrote(options, plan, f" Edit it, then run: bsfnum init {plan}")
    if options.plan is None:
        raise ValueError(
            "init needs a TOML file; for one to start from, run: bsfnum init --example"
        )
    known = (path := options.plan.with_suffix(".campaign")).exists()
    campaign, receipt = Campaign.init(
        options.plan, history=options.history, sheet=options.sheet, decimal=options.decimal
    )
    if known:
        return _receipt(options, receipt, f"{path}: ")
    understood = [f"  {name}: {text}" for name, text in formatting.factors(campaign.design)]
    understood += [
        f"  output: {', '.join([each.name, *each.declarations])}"
        for each in campaign.outputs
        if each.declarations
    ]
    understood += [f"  goal: {goal.full_wording(name)}" for name, goal in campaign.goals.items()]
    heading = "\n".join([f"Wrote {path}, for", *understood, ""])
    if options.history is not None:
        return _receipt(options, receipt, f"{heading}History: ")
    return _say(
        options, f"{heading}Next, run: bsfnum ask {path} -n 8 -o week1.xlsx", {"wrote": str(path)}
    )


def ask(options: Namespace) -> None:
    campaign = Campaign.load(options.campaign)
    batch = campaign.ask(options.n, dict(options.where), path=options.output, grams=options.grams)
    if options.output is None or options.json:
        return _print(options, campaign.bench_sheet(batch, options.grams))
    advice = f" Fill it in, then run: bsfnum tell {options.campaign} {options.output}"
    return _wrote(options, options.output, advice)


def tell(options: Namespace) -> None:
    given = {name: getattr(options, name) for name in ("changed", "sheet", "decimal", "dry_run")}
    receipt = Campaign.load(options.campaign).tell(options.results, **given)
    _receipt(options, receipt, "Dry run; nothing was recorded.\n" * options.dry_run)


def status(options: Namespace) -> None:
    found = Campaign.load(options.campaign).status(options.n)
    _say(options, found, dataclasses.asdict(found))


def _answer(options: Namespace, question: Callable[[Campaign], "DataFrame"]) -> None:
    campaign = Campaign.load(options.campaign)
    with warnings.catch_warnings(record=True, action="always", category=SurpriseWarning) as doubts:
        frame = question(campaign)
    for doubt in doubts or ():
        for line in str(doubt.message).splitlines():
            print(f"bsfnum: warning: {line}", file=sys.stderr)
    _show(options, frame)


def best(options: Namespace) -> None:
    _answer(options, lambda each: each.best(options.n, dict(options.where), made=options.made))


def front(options: Namespace) -> None:
    _answer(options, Campaign.front)


def effects(options: Namespace) -> None:
    _answer(options, Campaign.effects)


def predict(options: Namespace) -> None:
    typed = (
        all("=" in each[1:] for each in options.recipes) and not Path(options.recipes[0]).is_file()
    )
    if not typed and len(options.recipes) > 1:
        raise ValueError("predict takes one file, or NAME=VALUE for each setting")
    recipes = dict(map(pair, options.recipes)) if typed else options.recipes[0]
    campaign = Campaign.load(options.campaign)
    _show(options, campaign.predictions(recipes, sheet=options.sheet, decimal=options.decimal))


def export(options: Namespace) -> None:
    campaign = Campaign.load(options.campaign)
    _show(
        options,
        campaign.bench_sheet(campaign.pending, options.grams) if options.pending else campaign.runs,
    )


def correct(options: Namespace) -> None:
    cells = {name: _with_decimal_point(cell) for name, cell in options.cells}
    _receipt(options, Campaign.load(options.campaign).correct(options.point_id, cells))


def _with_decimal_point(cell: str | float) -> str | float:
    """On the command line a point is always decimal, in a limit such as >1.250 too."""
    if side_of(cell) and re.search(r"\.\d{3}$", str(cell)):
        return f"{cell}0"
    return cell


def fail(options: Namespace) -> None:
    _receipt(options, Campaign.load(options.campaign).fail(options.point_id, options.reason))


def exclude(options: Namespace) -> None:
    _receipt(options, Campaign.load(options.campaign).exclude(options.point_id, options.reason))


def undo(options: Namespace) -> None:
    _receipt(options, Campaign.load(options.campaign).undo())


def report(options: Namespace) -> None:
    path = options.output or options.campaign.with_suffix(".html")
    _wrote(options, Campaign.load(options.campaign).report(path))
