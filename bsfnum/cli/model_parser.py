"""The arguments of the commands for Bézier models, most of which are pytorch-bsf's."""

import argparse
from pathlib import Path
from typing import Any

COMMANDS = "fit", "cross-validate", "select-degree", "minimize", "fit-front", "optimum"
MODEL_PREDICT = "predict --model"


def dimensions(text: str) -> list[int]:
    return [int(each) for each in text.split(",")]


def add_commands(commands: "argparse._SubParsersAction[Any]") -> None:
    def command(name: str, summary: str, *files: tuple[str, str]) -> argparse.ArgumentParser:
        own: argparse.ArgumentParser = commands.add_parser(
            name, help=summary, description=f"{summary}.", prog=f"bsfnum {name.split()[0]}"
        )
        for flag, text in files:
            own.add_argument(flag, type=Path, required=True, help=text)
        if name not in ("minimize", "optimum"):
            own.add_argument("--header", type=int, default=0, help="lines to skip in each file")
        return own

    params, model = ("--params", "a file of coordinates"), ("--model", "a model file")
    data, save = (params, ("--values", "a file of values")), ("--save", "the model file to write")
    for name, summary in (
        ("fit", "fit a Bézier model by least squares"),
        ("cross-validate", "measure a degree's error on held-out rows"),
        ("select-degree", "choose a degree by cross-validation"),
    ):
        own = command(name, summary, *data, *[save] * (name == "fit"))
        own.add_argument("--weights", type=Path, help="a file with a weight for each row")
        own.add_argument(
            "--dimensions", type=dimensions, help="of a product's simplices, as in 2,1"
        )
        own.add_argument("--degree", type=int, required=name != "select-degree")
        own.add_argument("--solver", choices=["dense", "sparse"])
        own.add_argument("--diagnostics", choices=["basic", "full"], help="both give the rank")
        for penalty in "--ridge", "--smoothness":
            own.add_argument(penalty, type=float, default=0.0)
        if name != "fit":
            own.add_argument("--folds", type=int, default=5)
            own.add_argument("--seed", type=int, default=0)
    own.add_argument("--degrees", type=int, nargs="+", required=True)

    own = command(
        MODEL_PREDICT, "predict from a model file", model, params, ("--save", "a CSV file")
    )
    own.add_argument(
        "--cell-ids", type=Path, help="a file with each row's cell, if there are several"
    )

    own = command("minimize", "train a model on objectives", ("--init", "the first model"), save)
    own.add_argument("--objective", required=True, help="a torch function, as module:function")
    own.add_argument("--max-iter", type=int)
    own.add_argument("--step-size", type=float, help="use gradient steps, in place of L-BFGS")
    own.add_argument("--n-samples", type=int)
    own.add_argument("--seed", type=int, default=0)

    own = command("fit-front", "fit a Pareto front that has no weights", data[1], save)
    own.add_argument("--columns", nargs="+", metavar="NAME", help="the objectives; by default all")
    directions = own.add_mutually_exclusive_group()
    directions.add_argument("--maximize", nargs="+", metavar="NAME", help="objectives to maximise")
    directions.add_argument("--minimize", action="store_true", help="minimise every objective")
    own.add_argument("--degree", type=int, help="by default it is chosen")
    own.add_argument("--plot", type=Path, help="a picture to write, of the first three objectives")

    own = command("optimum", "find a model's best point; name outputs, or count them from 0", model)
    wish = own.add_mutually_exclusive_group(required=True)
    for flag in "--minimize", "--maximize":
        wish.add_argument(flag, metavar="OUTPUT")
    wish.add_argument(
        "--wish", type=float, nargs="+", help="a value for each output, or nan for any"
    )
    own.add_argument("--limit", nargs="+", action="extend", default=[], metavar="OUTPUT=LOW:HIGH")
