"""The commands' arguments and help."""

import argparse
import re
import sys
from pathlib import Path
from typing import Any, NoReturn

from bsfnum import __version__
from bsfnum.cli import model_parser


class _Parser(argparse.ArgumentParser):
    def parse_args(self, args: Any = None, namespace: Any = None) -> Any:
        words = [*(sys.argv[1:] if args is None else args)]
        if words[:1] == ["predict"] and any(word.partition("=")[0] == "--model" for word in words):
            words[0] = model_parser.MODEL_PREDICT  # and not a campaign's predict
        return super().parse_args(words, namespace)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"bsfnum: error: {message}; see {self.prog} --help\n")


def pair(text: str) -> tuple[str, str | float]:
    """Split at the first "=" that follows something, since a name may begin with one."""
    if (at := text.find("=", 1)) < 0:
        raise argparse.ArgumentTypeError(f"{text!r} must be NAME=VALUE")
    name, value = text[:at], text[at + 1 :]
    if re.fullmatch(r"[+-]?\d+,\d+", value):
        raise argparse.ArgumentTypeError(f"write {text!r} with a decimal point, and no comma")
    return name, float(value) if re.fullmatch(r"[+-]?\d+\.\d+", value) else value


def _campaign(text: str) -> Path:
    if Path(text).suffix.lower() in (".toml", ".xlsx", ".csv", ".tsv"):
        raise argparse.ArgumentTypeError(f"the .campaign file comes first, not {text}")
    return Path(text)


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="bsfnum",
        description="Choose experiments and find the best recipe, or fit models and Pareto fronts.",
        epilog="Begin with: bsfnum init --example",
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, *features: str) -> argparse.ArgumentParser:
        own = commands.add_parser(name, help=summary, description=f"{summary.capitalize()}.")
        if name != "init":
            own.add_argument("campaign", type=_campaign, help="the .campaign file")
        if "where" in features:
            own.add_argument(
                "--where",
                type=pair,
                action="extend",
                nargs="+",
                default=[],
                metavar="NAME=VALUE",
                help="hold a setting fixed",
            )
        if "reads" in features:
            own.add_argument("--sheet", help="the worksheet, if several hold a table")
            own.add_argument(
                "--decimal",
                choices=[".", ","],
                metavar="MARK",
                help="'.' or ',', if the file does not show which",
            )
        if "table" in features:
            own.add_argument(
                "-o", "--output", type=Path, help="a new .xlsx, .csv, .tsv or .json file"
            )
        own.add_argument("--json", action="store_true", help="print JSON")
        return own

    init = command(
        "init", "make a campaign from a TOML file, or apply changes to that file", "reads"
    )
    init.add_argument("plan", type=Path, nargs="?", help="the TOML file")
    init.add_argument(
        "--example", action="store_true", help="write a commented TOML file, by default coat.toml"
    )
    init.add_argument("--history", type=Path, help="a sheet of earlier results")
    ask = command("ask", "choose the next runs, and write a bench sheet", "where", "table")
    ask.add_argument("-n", type=int, default=1, help="how many runs")
    ask.add_argument("--grams", type=float, help="add the weights for a batch of this many grams")
    tell = command("tell", "record a sheet of results, and print the receipt", "reads")
    tell.add_argument("results", type=Path, help="an .xlsx, .csv or .tsv file")
    tell.add_argument(
        "--dry-run", action="store_true", help="print the receipt, and record nothing"
    )
    tell.add_argument(
        "--changed",
        choices=["correct", "replicate"],
        help="what cells that differ from the record are",
    )
    status = command("status", "say where the campaign stands, and what another batch may gain")
    status.add_argument("-n", type=int, help="the size of that batch")
    best = command("best", "give the recommended recipes", "where", "table")
    best.add_argument("-n", type=int, default=1, help="how many recipes")
    best.add_argument("--made", action="store_true", help="only recipes that have been run")
    command("front", "give the runs that no other beats in every goal", "table")
    command("effects", "say which factors matter", "table")
    predict = command("predict", "predict results, with 95 percent intervals", "reads", "table")
    predict.add_argument(
        "recipes", nargs="+", metavar="FILE | NAME=VALUE", help="a sheet of settings, or one recipe"
    )
    export = command("export", "give every run", "table")
    export.add_argument(
        "--pending", action="store_true", help="give a bench sheet of the pending runs"
    )
    export.add_argument("--grams", type=float, help="add its weights")
    correct = command("correct", "replace some of a run's cells")
    correct.add_argument("point_id", type=int)
    correct.add_argument("cells", type=pair, nargs="+", metavar="NAME=VALUE")
    for name, summary in (
        ("fail", "record that a run gave no result"),
        ("exclude", "keep a run out of the model"),
    ):
        (marking := command(name, summary)).add_argument("point_id", type=int)
        marking.add_argument("reason", nargs="?", default="")
    command("undo", "take back the latest change")
    report = command("report", "write an HTML report")
    report.add_argument("-o", "--output", type=Path, help="by default, beside the campaign")
    model_parser.add_commands(commands)
    return parser
